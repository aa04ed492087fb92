package arch

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// Head is what an encoder makes of its last hidden states.
type Head string

// The heads. All but HeadMean give one row for each wanted token.
const (
	HeadStates     Head = "states"
	HeadMean       Head = "mean"
	HeadSequence   Head = "sequence-labels"
	HeadTokens     Head = "token-labels"
	HeadSpans      Head = "spans"
	HeadVocabulary Head = "vocabulary"
	// HeadAnswers is a decoder's logits for a few chosen tokens.
	HeadAnswers Head = "answers"
)

// encoderFamily is one model_type.
type encoderFamily struct {
	read func(*config, *Encoder)
	keys keys.Table
}

var encoderFamilies = map[string]encoderFamily{
	"bart":        {readBARTClassifier, seq2seqKeys.With(classifierKeys).With(bartKeys)},
	"bert":        {readBERT, bertKeys},
	"camembert":   {readRoBERTa, bertKeys},
	"deberta-v2":  {readDeBERTa, debertaKeys},
	"modernbert":  {readModernBERT, modernBERTKeys},
	"mpnet":       {readMPNet, mpnetKeys},
	"nomic_bert":  {readNomicBERT, nomicBERTKeys},
	"distilbert":  {readDistilBERT, distilBERTKeys},
	"roberta":     {readRoBERTa, bertKeys},
	"xlm-roberta": {readRoBERTa, bertKeys},

	"gemma3_text": headed("gemma3_text", HeadSequence),
	"granite":     headed("granite"),
	"llama":       headed("llama", HeadSequence, HeadTokens),
	"ministral":   headed("ministral", HeadSequence, HeadTokens),
	"mistral":     headed("mistral", HeadSequence, HeadTokens),
	"phi3":        headed("phi3", HeadSequence, HeadTokens),
	"qwen2":       headed("qwen2", HeadSequence, HeadTokens),
	"qwen3":       headed("qwen3", HeadSequence, HeadTokens),
	"smollm3":     headed("smollm3", HeadSequence, HeadTokens),
}

// EncoderTypes lists the model types that [ReadEncoder] builds.
func EncoderTypes() []string { return slices.Sorted(maps.Keys(encoderFamilies)) }

// Generates reports whether [Read] builds a model type.
func Generates(modelType string) bool {
	_, known := generators()[modelType]
	return known
}

// Encoder is an encoder architecture with the sizes of one config.json, and one head.
type Encoder struct {
	Shape graph.EncoderShape

	head       Head
	labels     int
	answers    []int32
	basePrefix string
	// spare starts the names of weights that some head or other has. Those
	// that this head does not take are passed over.
	spare   []string
	forward func(*graph.Encoder, *checkpoint)
}

// ReadEncoder is [Read] for an encoder. labels sizes the heads that have any,
// and answers are the tokens of [HeadAnswers].
func ReadEncoder(values map[string]any, head Head, labels int, answers ...int32) (*Encoder, error) {
	c := &config{values: values}
	modelType := c.text("model_type", "")
	family, known := encoderFamilies[modelType]
	if !known {
		return nil, unbuiltType(modelType, "as an encoder")
	}
	e := &Encoder{head: head, labels: labels, answers: answers}
	family.read(c, e)
	e.Shape.Mean = e.Shape.Mean || head == HeadMean
	switch head {
	case HeadSequence, HeadTokens:
		e.Shape.Width = labels
	case HeadSpans:
		e.Shape.Width = 2
	case HeadVocabulary:
		e.Shape.Width = e.Shape.Vocabulary
	case HeadAnswers:
		if e.Shape.Width = len(answers); !Generates(modelType) {
			c.refuse("model_type", "%s gives no logits for a next token", modelType)
		} else if id := slices.Max(answers); int(id) >= e.Shape.Vocabulary {
			c.refuse("vocab_size", "the token %d, whose logit is to be a score, is not among these %d", id, e.Shape.Vocabulary)
		}
	}
	return e, c.check(family.keys)
}

func (e *Encoder) isHeadless() bool { return e.head == HeadStates || e.head == HeadMean }

// Convert writes the model's graph and weights into dir.
func (e *Encoder) Convert(ctx context.Context, source *weights.Checkpoint, target graph.Target, dir string) error {
	return graph.Write(ctx, dir, target, func(b *graph.Builder) {
		w := &checkpoint{source: source, prefixes: []string{e.basePrefix}, fail: b.Fail, failed: b.Failed, used: map[string]bool{}}
		e.forward(graph.NewEncoder(b, e.Shape), w)
		w.refuseUnused(e.spare)
	})
}
