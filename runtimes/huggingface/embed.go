package huggingface

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// maxFeatureValues is lower than maxCallValues, since these all go into the reply.
const maxFeatureValues = 1 << 24

type featureExtractor struct{ *encoderModel }

// ExtractFeatures implements [tasks.FeatureExtractor].
func (m *featureExtractor) ExtractFeatures(ctx context.Context, call tasks.FeaturesCall) ([]tasks.Features, error) {
	sequences := make([]encoder.Sequence, len(call.Texts))
	err := m.each(ctx, len(sequences), func(i int) (err error) {
		sequences[i], err = m.encodeSequence(call.Truncation, tokenizer.LongestFirst, call.Texts[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	states, err := m.run(ctx, sequences, maxFeatureValues)
	if err != nil {
		return nil, err
	}
	features := make([]tasks.Features, len(states))
	for i, rows := range states {
		features[i] = slices.Collect(slices.Chunk(rows, m.shape.Width))
	}
	return features, nil
}

type embedder struct {
	*encoderModel
	modules *sentenceModules
	width   int
}

// Embed implements [tasks.Embedder].
func (m *embedder) Embed(ctx context.Context, call tasks.EmbedCall) ([]codecs.Embedding, error) {
	if call.Dimensions < 0 || call.Dimensions > m.width {
		return nil, v2.Errorf(v2.Invalid, "dimensions: must be from 1 to this model's %d, not %d", m.width, call.Dimensions)
	}
	prompt, err := m.prompt(call)
	if err != nil {
		return nil, err
	}
	promptTokens, err := m.unpooledTokens(prompt)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "prompt: %w", err)
	}
	skipped := func(s encoder.Sequence) int { return min(promptTokens, len(s.IDs)-1) }
	firstOnly := slices.Equal(m.modules.pooling, []tasks.Pooling{tasks.PoolFirst})

	sequences := make([]encoder.Sequence, len(call.Texts))
	err = m.each(ctx, len(sequences), func(i int) (err error) {
		s := &sequences[i]
		if *s, err = m.encodeSequence(call.Truncation, tokenizer.LongestFirst, m.clean(prompt+call.Texts[i])); err != nil {
			return err
		}
		if firstOnly {
			s.Wanted = []int32{0}
		} else if m.shape.Mean && promptTokens > 0 {
			for position := skipped(*s); position < len(s.IDs); position++ {
				s.Wanted = append(s.Wanted, int32(position))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	vectors, err := m.run(ctx, sequences, maxCallValues)
	if err != nil {
		return nil, err
	}

	embeddings := make([]codecs.Embedding, len(vectors))
	for i, vector := range vectors {
		if !firstOnly && !m.shape.Mean {
			vector = tasks.Pool(m.modules.pooling, vector, m.shape.Width, skipped(sequences[i]))
		}
		for _, layer := range m.modules.dense {
			vector = layer.Apply(vector)
		}
		vector = vector[:cmp.Or(call.Dimensions, m.width)]
		if *cmp.Or(call.Normalize, &m.modules.normalize) {
			tasks.Normalize(vector)
		}
		embeddings[i] = codecs.Embedding{Vector: vector, PromptTokens: len(sequences[i].IDs)}
	}
	return embeddings, nil
}

func (m *embedder) prompt(call tasks.EmbedCall) (string, error) {
	if call.Prompt != nil {
		return *call.Prompt, nil
	}
	name := cmp.Or(call.PromptName, m.modules.defaultPrompt)
	prompt, found := m.modules.prompts[name]
	if name != "" && !found {
		return "", v2.Errorf(v2.Invalid, "prompt_name: %.60q is not among this model's prompts, %q; send the text itself as prompt",
			name, slices.Sorted(maps.Keys(m.modules.prompts)))
	}
	return prompt, nil
}

// unpooledTokens is how many tokens the pooling leaves out for a prompt.
func (m *embedder) unpooledTokens(prompt string) (int, error) {
	if err := checkTextSize(m.maxTextBytes, prompt); err != nil || prompt == "" || m.modules.poolsPrompt {
		return 0, err
	}
	ids, err := m.tokenizer.IDs(m.clean(prompt), true)
	if len(ids) > 0 && m.tokenizer.IsSpecial(ids[len(ids)-1]) {
		return len(ids) - 1, nil
	}
	return len(ids), err
}

// clean is Python's strip and lower, which sentence-transformers applies first.
func (m *embedder) clean(text string) string {
	text = strings.TrimFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r >= '\x1c' && r <= '\x1f' })
	if m.modules.lowerCase {
		return cases.Lower(language.Und).String(text)
	}
	return text
}
