package encode

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// ranker is a cross-encoder. Its score comes from the transformer's own head, or
// from the modules after it.
type ranker struct {
	sentenceEncoder
	activation tasks.Activation
}

func newRanker(ctx context.Context, base *Model, l *pipeline.Loader, modules *sentenceModel) (*ranker, error) {
	scores, err := modules.outputWidth(base.shape.Width)
	if err != nil {
		return nil, err
	}
	if scores != 1 {
		return nil, fmt.Errorf("%s: ranking needs one score for each pair, and this model gives %d", source.ModulesFile, scores)
	}
	m := &ranker{}
	if m.sentenceEncoder, err = newSentenceEncoder(ctx, base, l, modules, 2); err != nil {
		return nil, err
	}
	if m.activation, err = torchActivation(cmp.Or(modules.Activation, rankActivation(l.Source), "torch.nn.Sigmoid")); err != nil {
		return nil, fmt.Errorf("the cross-encoder's activation_fn %w", err)
	}
	return m, nil
}

// Rank implements [tasks.Ranker].
func (m *ranker) Rank(ctx context.Context, call tasks.RankCall) ([]tasks.Relevance, error) {
	if err := checkPairs(call.Pairs); err != nil {
		return nil, err
	}
	prompt, err := m.prompt(call.Prompt)
	if err != nil {
		return nil, err
	}
	pairs, read := m.reader(ctx, call, prompt)
	results := make([]tasks.Relevance, len(call.Pairs))
	logits, err := m.vectors(ctx, len(results), prompt, replyCost{}, func(i int) (s encoder.Sequence, err error) {
		s, results[i].Reading, err = read(pairs[i].First, pairs[i].Second)
		return s, err
	})
	if err != nil {
		return nil, err
	}
	for i, row := range logits {
		if results[i].Score = float32(m.activation(float64(row[0]))); call.Function != "" {
			results[i].Score = tasks.Apply(call.Function, row)[0]
		}
	}
	return results, nil
}

// reader also gives the pairs that it is to read.
func (m *ranker) reader(ctx context.Context, call tasks.RankCall, prompt string) ([]codecs.Pair, textReader) {
	if m.template != nil {
		return call.Pairs, m.template.reader(ctx, m.Model, call.Truncation, prompt, 2)
	}
	pairs := withPrompt(prompt, call.Pairs)
	shared := m.sharing(pairs)
	return pairs, func(texts ...string) (encoder.Sequence, tasks.Reading, error) {
		return shared.encodeSequence(call.Truncation, tokenizer.LongestFirst, texts...)
	}
}

// withPrompt puts prompt before each query, and makes no second copy of one that is repeated.
func withPrompt(prompt string, pairs []codecs.Pair) []codecs.Pair {
	prompted, queries := make([]codecs.Pair, len(pairs)), map[string]string{}
	for i, pair := range pairs {
		query, seen := queries[pair.First]
		if !seen {
			query = prompt + pair.First
			queries[pair.First] = query
		}
		prompted[i] = codecs.Pair{First: query, Second: pair.Second}
	}
	return prompted
}
