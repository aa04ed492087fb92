package pipeline

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// Base is what a loaded model has, whichever its pipeline.
type Base struct {
	*resources
	Tokenizer *tokenizer.Tokenizer
	Task      string
	// Source is the Hub id or the path.
	Source       string
	MaxTextBytes int64
	device       ort.Device
}

// Base hands the load's resources to a model, whose Close then closes them.
func (l *Loader) Base(task string) Base {
	s := l.Source
	return Base{l.resources, s.Tokenizer, task, s.Files.String(), s.Settings.MaxTextBytes, l.Device}
}

// Describe is the Info of a model that has these tensors.
func (b *Base) Describe(inputs, outputs []v2.TensorMetadata) runtimes.Info {
	return runtimes.Info{Platform: "huggingface", Task: b.Task, Device: b.device.String(), Inputs: inputs, Outputs: outputs}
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

// Tokenize implements [codecs.TextModel].
func (b *Base) Tokenize(_ context.Context, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error) {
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
