package huggingface

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

const defaultHypothesis = "This example is {}."

// classifier answers every call that a head over whole sequences can, whichever
// of them is its task.
type classifier struct {
	*encoderModel
	labels                         []string
	classifyFunction, rankFunction tasks.ScoreFunction
	entailment                     int
}

func newClassifier(base *encoderModel, l *loader, labels []string) (_ *classifier, err error) {
	m := &classifier{
		encoderModel: base, labels: labels,
		classifyFunction: l.source.classifyFunction(len(labels)), entailment: l.source.entailmentLabel(labels),
	}
	if m.rankFunction, err = l.source.rankFunction(); err != nil && len(labels) == 1 {
		return nil, err
	}
	if m.entailment < 0 {
		m.entailment = len(labels) - 1
		if base.task == codecs.TaskZeroShotClassification {
			l.logger.Warn("no label in config.json is named entailment, so the last is taken for it", "label", labels[m.entailment])
		}
	}
	return m, nil
}

// readout wants the one row that the head reads.
func (m *classifier) readout(cut tasks.Truncation, strategy tokenizer.Strategy, texts ...string) (encoder.Sequence, error) {
	s, err := m.encodeSequence(cut, strategy, texts...)
	if s.Wanted = []int32{0}; m.shape.ReadsLast {
		s.Wanted[0] = int32(len(s.IDs) - 1)
	}
	return s, err
}

// score takes a pair with no second text for a lone text, if mayBeLone.
func (m *classifier) score(ctx context.Context, pairs []codecs.Pair, cut tasks.Truncation, mayBeLone bool) ([]encoder.Sequence, [][]float32, error) {
	if err := checkPairs(pairs); err != nil {
		return nil, nil, err
	}
	sequences := make([]encoder.Sequence, len(pairs))
	err := m.each(ctx, len(pairs), func(i int) (err error) {
		texts := []string{pairs[i].First, pairs[i].Second}
		if mayBeLone && pairs[i].Second == "" {
			texts = texts[:1]
		}
		sequences[i], err = m.readout(cut, tokenizer.LongestFirst, texts...)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues)
	return sequences, logits, err
}

// Classify implements [tasks.Classifier].
func (m *classifier) Classify(ctx context.Context, call tasks.ClassifyCall) ([]tasks.Classification, error) {
	sequences, logits, err := m.score(ctx, call.Texts, call.Truncation, true)
	if err != nil {
		return nil, err
	}
	results := make([]tasks.Classification, len(logits))
	for i, row := range logits {
		scores := tasks.Apply(cmp.Or(call.Function, m.classifyFunction), row)
		results[i] = tasks.Classification{Scores: labelScores(m.labels, scores), PromptTokens: len(sequences[i].IDs)}
	}
	return results, nil
}

func labelScores(labels []string, scores []float32) []tasks.LabelScore {
	labelled := make([]tasks.LabelScore, len(labels))
	for i, label := range labels {
		labelled[i] = tasks.LabelScore{Label: label, Score: scores[i]}
	}
	return labelled
}

// Rank implements [tasks.Ranker].
func (m *classifier) Rank(ctx context.Context, call tasks.RankCall) ([]tasks.Relevance, error) {
	if len(m.labels) != 1 {
		return nil, v2.Errorf(v2.Invalid, "ranking needs a model with one label, and this one has %d", len(m.labels))
	}
	sequences, logits, err := m.score(ctx, call.Pairs, call.Truncation, false)
	if err != nil {
		return nil, err
	}
	results := make([]tasks.Relevance, len(logits))
	for i, row := range logits {
		results[i] = tasks.Relevance{Score: tasks.Apply(cmp.Or(call.Function, m.rankFunction), row)[0], PromptTokens: len(sequences[i].IDs)}
	}
	return results, nil
}

// ClassifyZeroShot implements [tasks.ZeroShotClassifier].
func (m *classifier) ClassifyZeroShot(ctx context.Context, call tasks.ZeroShotCall) ([]tasks.Classification, error) {
	made := &tally{model: m.encoderModel}
	defer made.end()
	if err := made.add(len(call.Texts) * len(call.Labels)); err != nil {
		return nil, err
	}
	pairs, err := m.hypotheses(call)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	perText := len(call.Labels)
	sequences := make([]encoder.Sequence, len(pairs))
	results := make([]tasks.Classification, len(call.Texts))
	err = m.each(ctx, len(call.Texts), func(i int) (err error) {
		for n := i * perText; n < (i+1)*perText; n++ {
			// A long text is tokenized again for each label, which can take minutes.
			if err := ctx.Err(); err != nil {
				return err
			}
			if sequences[n], err = m.readout(call.Truncation, tokenizer.OnlyFirst, pairs[n].First, pairs[n].Second); err != nil {
				return err
			}
			results[i].PromptTokens += len(sequences[n].IDs)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues)
	if err != nil {
		return nil, err
	}
	for i := range results {
		results[i].Scores = labelScores(call.Labels, tasks.Entailment(logits[i*perText:][:perText], m.entailment, call.MultiLabel))
	}
	return results, nil
}

// hypotheses pairs each text with each label's sentence.
func (m *classifier) hypotheses(call tasks.ZeroShotCall) (pairs []codecs.Pair, err error) {
	before, after, found := strings.Cut(cmp.Or(call.Template, defaultHypothesis), "{}")
	switch {
	case len(m.labels) < 2:
		return nil, errors.New("zero-shot classification needs an entailment model, and this one has a single label")
	case len(call.Labels) == 0:
		return nil, errors.New(`candidate_labels: give at least one, such as ["sport", "politics"]`)
	case !found || strings.Contains(after, "{}"):
		return nil, fmt.Errorf("hypothesis_template: %.60q must have one {} to put the label in", call.Template)
	}
	// Python's format reads doubled braces as single ones.
	braces := strings.NewReplacer("{{", "{", "}}", "}")
	sentences := make([]string, len(call.Labels))
	for i, label := range call.Labels {
		sentences[i] = braces.Replace(before) + label + braces.Replace(after)
	}
	for _, text := range call.Texts {
		for _, sentence := range sentences {
			pairs = append(pairs, codecs.Pair{First: text, Second: sentence})
		}
	}
	return pairs, checkPairs(pairs)
}
