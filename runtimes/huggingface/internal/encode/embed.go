package encode

import (
	"cmp"
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// maxFeatureValues is lower than maxCallValues, since these all go into the reply.
const maxFeatureValues = 1 << 24

type featureExtractor struct{ *Model }

// ExtractFeatures implements [tasks.FeatureExtractor].
func (m *featureExtractor) ExtractFeatures(ctx context.Context, call tasks.FeaturesCall) ([]tasks.Features, error) {
	sequences, features := make([]encoder.Sequence, len(call.Texts)), make([]tasks.Features, len(call.Texts))
	err := m.each(ctx, len(sequences), func(i int) (err error) {
		sequences[i], features[i].Reading, err = m.encodeSequence(call.Truncation, tokenizer.LongestFirst, call.Texts[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	reply := replyCost{advice: "send fewer or shorter texts"}
	for _, s := range sequences {
		reply.bytes += int64(s.Rows()*m.shape.Width) * featureValueCost
	}
	states, err := m.run(ctx, sequences, maxFeatureValues, reply)
	if err != nil {
		return nil, err
	}
	for i, rows := range states {
		features[i].States = slices.Collect(slices.Chunk(rows, m.shape.Width))
	}
	return features, nil
}

type embedder struct {
	sentenceEncoder
	// width is that of the modules' vectors, and dimensions how much of it the model's files keep.
	width, dimensions int
}

func newEmbedder(ctx context.Context, base *Model, l *pipeline.Loader, modules *sentenceModel) (*embedder, error) {
	width, err := modules.outputWidth(base.shape.Width)
	if err != nil {
		return nil, err
	}
	sentences, err := newSentenceEncoder(ctx, base, l, modules, 1)
	return &embedder{sentences, width, min(*cmp.Or(modules.Dimensions, &width), width)}, err
}

// Embed implements [tasks.Embedder].
func (m *embedder) Embed(ctx context.Context, call tasks.EmbedCall) ([]tasks.Embedding, error) {
	if call.Dimensions < 0 || call.Dimensions > m.width {
		return nil, codecs.Refuse("dimensions", "must be from 1 to this model's %d, not %d", m.width, call.Dimensions)
	}
	prompt, err := m.prompt(call.Prompt)
	if err != nil {
		return nil, err
	}
	if call.TokenIDs != nil && m.template != nil {
		return nil, codecs.Refuse("inputs", "token ids are not supported, since this model puts each text through its chat template; %s", sendTextAdvice)
	}
	if call.TokenIDs != nil && prompt != "" {
		return nil, codecs.Refuse("inputs", `token ids are not supported with the prompt %.60q, since nothing is added to them; %s, or set prompt to ""`,
			prompt, sendTextAdvice)
	}
	results := make([]tasks.Embedding, len(call.Texts)+len(call.TokenIDs))
	reply := replyCost{bytes: int64(len(results)*cmp.Or(call.Dimensions, m.dimensions)) * vectorValueCost}
	read := m.reader(ctx, call.Truncation, prompt)
	vectors, err := m.vectors(ctx, len(results), prompt, reply, func(i int) (s encoder.Sequence, err error) {
		if call.TokenIDs != nil {
			s, results[i].Reading, err = m.takeTokenIDs(call.Truncation, call.TokenIDs[i])
		} else {
			s, results[i].Reading, err = read(call.Texts[i])
		}
		return s, err
	})
	if err != nil {
		return nil, err
	}
	for i, vector := range vectors {
		results[i].Vector = m.finish(vector, call)
	}
	return results, nil
}

func (m *embedder) reader(ctx context.Context, cut tasks.Truncation, prompt string) textReader {
	if m.template != nil {
		return m.template.reader(ctx, m.Model, cut, prompt, 1)
	}
	return func(texts ...string) (encoder.Sequence, tasks.Reading, error) {
		return m.encodeSequence(cut, tokenizer.LongestFirst, prompt+texts[0])
	}
}

// finish cuts a vector and normalizes it. The model's own truncate_dim comes
// after its Normalize module, and so leaves less than unit length.
func (m *embedder) finish(vector []float32, call tasks.EmbedCall) []float32 {
	kept := vector[:cmp.Or(call.Dimensions, m.dimensions)]
	switch {
	case !*cmp.Or(call.Normalize, &m.modules.normalizes):
	case call.Normalize == nil && call.Dimensions == 0:
		tasks.Normalize(vector)
	default:
		tasks.Normalize(kept)
	}
	return kept
}

// Compare implements [tasks.Comparer].
func (m *embedder) Compare(a, b []float32) float32 {
	return float32(tasks.Similarities[m.modules.Similarity](a, b))
}
