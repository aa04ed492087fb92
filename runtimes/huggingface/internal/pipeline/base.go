package pipeline

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// Base is what a loaded model has, whichever its pipeline.
type Base struct {
	*Resources
	// Model takes a request of any API as far as the pipeline's own Generate or Encode.
	tensors.Model
	Tokenizer *tokenizer.Tokenizer
	Task      string
	// Source is the Hub id or the path.
	Source       string
	MaxTextBytes int64
	// Width is that of an encoder's vectors.
	Width       int
	limits      codecs.Limits
	predictions codecs.PredictionForm
	device      ort.Device
	dtype       string
	fastPaths   *fastpath.Set
}

// Base hands the load's resources to a model, whose Close then closes them.
func (l *Loader) Base(task string) Base {
	s := l.Source
	return Base{
		Resources: l.Resources, Tokenizer: s.Tokenizer, Task: task, Source: s.Files.String(),
		MaxTextBytes: s.Settings.MaxTextBytes, limits: s.Settings.Limits, predictions: s.Settings.KServe.Predictions,
		device: l.Device, dtype: l.DType(), fastPaths: l.FastPaths,
	}
}

// Config is what the settings add to the table of parameters.
func (l *Loader) Config(task string) resolve.Config {
	s := l.Source.Settings
	return resolve.Config{Task: task, Settings: s.Generation, Strict: s.Strict, Limits: s.Limits}
}

// TextInfo leaves the counts of tokens to the pipeline.
func (b *Base) TextInfo() codecs.TextInfo {
	info := codecs.TextInfo{Source: b.Source, Task: b.Task, Limits: b.limits, Predictions: b.predictions}
	if resolved, ok := b.TextModel.(interface{ Defaults() v2.Parameters }); ok {
		info.Defaults = resolved.Defaults()
	}
	return info
}

// Info implements [runtimes.Model].
func (b *Base) Info() runtimes.Info {
	inputs, outputs := tensors.Metadata(b.Task, b.Width)
	if predicted := tensors.PredictionMetadata(b.TextInfo(), b.Width); predicted != nil {
		outputs = predicted
	}
	return runtimes.Info{
		Platform: "huggingface", Task: b.Task, Device: b.device.String(), DType: b.dtype, WeightBytes: b.WeightBytes,
		Inputs: inputs, Outputs: outputs, NamedOutputs: tensors.NamedOutputs(b.TextInfo(), b.Width),
	}
}

// Fault implements [runtimes.Fallible].
func (b *Base) Fault() error { return runtimes.Fatal(b.device.Lost()) }

// WithFastPaths adds the state of the model's fast paths to its counts.
func (b *Base) WithFastPaths(counts runtimes.Counts) runtimes.Counts {
	counts.FastPaths = b.fastPaths.Enabled()
	return counts
}

// CheckTextSize comes before tokenizing, which cannot be interrupted and takes
// many times a text's size in memory.
func (b *Base) CheckTextSize(texts ...string) error {
	for _, text := range texts {
		if int64(len(text)) > b.MaxTextBytes {
			return v2.Errorf(v2.Invalid, "a text of %d bytes exceeds the limit of %d (--max-text-bytes); shorten it", len(text), b.MaxTextBytes)
		}
	}
	return nil
}

var errNoTokenizer = v2.Errorf(v2.Invalid, "this model reads only images, and has no tokenizer")

// Tokenize implements [codecs.TextModel].
func (b *Base) Tokenize(_ context.Context, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error) {
	if b.Tokenizer == nil {
		return nil, errNoTokenizer
	}
	if err := b.CheckTextSize(text); err != nil {
		return nil, err
	}
	encoding, err := b.Tokenizer.Encode(text, addSpecialTokens)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	spans := make([]codecs.TokenSpan, len(encoding.IDs))
	for i, id := range encoding.IDs {
		at := encoding.Offsets[i]
		spans[i] = codecs.TokenSpan{ID: id, Text: text[at.Start:at.End], Start: at.Start, End: at.End, Special: encoding.SpecialMask[i]}
		if encoding.SpecialMask[i] {
			spans[i].Text = b.Tokenizer.Token(id)
		}
	}
	return spans, nil
}

// Detokenize implements [codecs.TextModel].
func (b *Base) Detokenize(ctx context.Context, ids []int32) (string, []string, error) {
	if b.Tokenizer == nil {
		return "", nil, errNoTokenizer
	}
	spellings, size, cost := make([]string, len(ids)), int64(0), int64(0)
	for i, id := range ids {
		if spellings[i] = b.Tokenizer.Token(id); spellings[i] == "" {
			return "", nil, codecs.Invalid("%d is not one of this tokenizer's ids, which run from 0 to %d", id, b.Tokenizer.VocabSize()-1)
		}
		if size += int64(len(spellings[i])); size > spellingGrowth*b.MaxTextBytes {
			return "", nil, codecs.Invalid("the tokens spell more than %d bytes (--max-text-bytes); send fewer", b.MaxTextBytes)
		}
		cost += memory.TextCost(spellings[i])
	}
	if err := v2.ChargeReply(ctx, cost, "send fewer tokens"); err != nil {
		return "", nil, err
	}
	return b.Tokenizer.Decode(ids, false), spellings, nil
}

// spellingGrowth is the most that a vocabulary spells one byte with, as in <0x0A>.
const spellingGrowth = 6
