package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
)

// sentenceEncoder runs a transformer and the modules that sentence-transformers puts after it.
type sentenceEncoder struct {
	*Model
	modules *sentenceModel
	// template is nil if texts go to the tokenizer as they are.
	template *templated
}

// newSentenceEncoder is for sequences of so many texts.
func newSentenceEncoder(ctx context.Context, base *Model, l *pipeline.Loader, modules *sentenceModel, texts int) (sentenceEncoder, error) {
	template, err := modules.messages.open(ctx, l.Source.Chat, texts)
	switch dropsPair := errors.Is(err, errDropsPair); {
	case dropsPair && modules.messages.isDefault && modules.answers == nil:
		// A classifier that was made of a chat model keeps its template, which transformers does not apply.
		l.Logger.Info("a query and a document are read as a plain pair, so callers must add any wording that the model was trained with", "reason", err)
		err = nil
	case dropsPair:
		err = fmt.Errorf("%w, so it cannot rank; put one that does in the model's folder, as chat_template.jinja", err)
	case template != nil:
		l.Logger.Info("texts go through the model's chat template, as in sentence-transformers")
	}
	return sentenceEncoder{base, modules, template}, err
}

func (m sentenceEncoder) prompt(asked tasks.Prompt) (string, error) {
	if asked.Text != nil {
		return *asked.Text, nil
	}
	name := cmp.Or(asked.Name, m.modules.DefaultPrompt)
	prompt, found := m.modules.Prompts[name]
	if name != "" && !found {
		return "", codecs.Refuse("prompt_name", "%.60q is not among this model's prompts, %q; send the text itself as prompt",
			name, slices.Sorted(maps.Keys(m.modules.Prompts)))
	}
	return prompt, nil
}

// vectors gives the modules' output for each of the sequences that encode makes,
// which start with prompt.
func (m sentenceEncoder) vectors(ctx context.Context, count int, prompt string, reply replyCost, encode func(i int) (encoder.Sequence, error)) ([][]float32, error) {
	promptTokens, err := m.unpooledTokens(prompt)
	if err != nil {
		return nil, codecs.Refuse("prompt", "%w", err)
	}
	skipped := func(s encoder.Sequence) int { return min(promptTokens, len(s.IDs)-1) }
	firstOnly, lastOnly := m.modules.poolsOnly(tasks.PoolFirst), m.modules.poolsOnly(tasks.PoolLast)

	sequences := make([]encoder.Sequence, count)
	err = m.each(ctx, count, func(i int) (err error) {
		s := &sequences[i]
		if *s, err = encode(i); err != nil {
			return err
		}
		switch {
		case m.modules.pooling == nil:
			s.Wanted = m.headRows(s.IDs)
		case firstOnly:
			s.Wanted = []int32{int32(skipped(*s))}
		case lastOnly:
			s.Wanted = []int32{int32(len(s.IDs) - 1)}
		case m.shape.Mean && promptTokens > 0:
			for position := skipped(*s); position < len(s.IDs); position++ {
				s.Wanted = append(s.Wanted, int32(position))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	vectors, err := m.run(ctx, sequences, maxCallValues, reply)
	if err != nil {
		return nil, err
	}
	for i := range vectors {
		if m.modules.pooling != nil && !firstOnly && !lastOnly && !m.shape.Mean {
			vectors[i] = tasks.Pool(m.modules.pooling, vectors[i], m.shape.Width, skipped(sequences[i]))
		}
		for _, layer := range m.modules.layers {
			vectors[i] = layer.apply(vectors[i])
		}
	}
	return vectors, nil
}

// unpooledTokens is how many tokens the pooling leaves out for a prompt.
func (m sentenceEncoder) unpooledTokens(prompt string) (int, error) {
	if err := m.CheckTextSize(prompt); err != nil || prompt == "" || m.modules.poolsPrompt || m.template != nil {
		return 0, err
	}
	ids, err := m.Tokenizer.IDs(prompt, true)
	if len(ids) > 0 && m.Tokenizer.IsSpecial(ids[len(ids)-1]) {
		return len(ids) - 1, nil
	}
	return len(ids), err
}
