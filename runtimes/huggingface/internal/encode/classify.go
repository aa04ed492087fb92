package encode

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

const defaultHypothesis = "This example is {}."

// classifier answers the calls of a head that scores labels for whole sequences.
type classifier struct {
	*Model
	labels     []string
	function   tasks.ScoreFunction
	entailment int
}

func newClassifier(base *Model, s *source.Model, labels []string) (*classifier, error) {
	m := &classifier{Model: base, labels: labels, function: ClassifyFunction(s, len(labels)), entailment: entailmentLabel(s, labels)}
	if m.entailment < 0 && base.Task == codecs.TaskZeroShotClassification {
		return nil, fmt.Errorf("zero-shot classification needs the label that means entailment, and none of this model's, %.40q, is named %.60q; "+
			"set entailment_label under parameters.extra in model-settings.json to the right one",
			labels[:min(len(labels), 8)], cmp.Or(s.Settings.EntailmentLabel, "entailment"))
	}
	return m, nil
}

// readout is encodeSequence for a head over whole sequences.
func (m *Model) readout(cut tasks.Truncation, strategy tokenizer.Strategy, texts ...string) (encoder.Sequence, tasks.Reading, error) {
	s, read, err := m.encodeSequence(cut, strategy, texts...)
	s.Wanted = m.headRows(s.IDs)
	return s, read, err
}

// headRows are those that a head over whole sequences reads. They are nil for all.
func (m *Model) headRows(ids []int32) []int32 {
	switch {
	case m.shape.ReadsLast:
		last := len(ids) - 1
		for last > 0 && m.shape.Padding != nil && ids[last] == *m.shape.Padding {
			last--
		}
		return []int32{int32(last)}
	case m.shape.Mean:
		return nil
	}
	return []int32{0}
}

// Classify implements [tasks.Classifier].
func (m *classifier) Classify(ctx context.Context, call tasks.ClassifyCall) ([]tasks.Classification, error) {
	if err := checkPairs(call.Texts); err != nil {
		return nil, err
	}
	sequences, results := make([]encoder.Sequence, len(call.Texts)), make([]tasks.Classification, len(call.Texts))
	shared := m.sharing(call.Texts)
	err := m.each(ctx, len(sequences), func(i int) (err error) {
		texts := []string{call.Texts[i].First, call.Texts[i].Second}
		if texts[1] == "" {
			texts = texts[:1]
		}
		sequences[i], results[i].Reading, err = shared.readout(call.Truncation, tokenizer.LongestFirst, texts...)
		return err
	})
	if err != nil {
		return nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues, classificationCost(call, m.labels))
	if err != nil {
		return nil, err
	}
	for i, row := range logits {
		results[i].Scores = labelScores(m.labels, tasks.Apply(cmp.Or(call.Function, m.function), row))
	}
	return results, nil
}

func labelScores(labels []string, scores []float32) []codecs.LabelScore {
	labelled := make([]codecs.LabelScore, len(labels))
	for i, label := range labels {
		labelled[i] = codecs.LabelScore{Label: label, Score: scores[i]}
	}
	return labelled
}

// ClassifyZeroShot implements [tasks.ZeroShotClassifier].
func (m *classifier) ClassifyZeroShot(ctx context.Context, call tasks.ZeroShotCall) ([]tasks.Classification, error) {
	made := &tally{limit: m.maxSequences}
	if err := made.add(len(call.Texts) * len(call.Labels)); err != nil {
		return nil, err
	}
	pairs, err := m.hypotheses(call)
	if err != nil {
		return nil, codecs.Invalid("%w", err)
	}
	perText, shared := len(call.Labels), m.sharing(pairs)
	sequences := make([]encoder.Sequence, len(pairs))
	results := make([]tasks.Classification, len(call.Texts))
	err = m.each(ctx, len(call.Texts), func(i int) (err error) {
		for n := i * perText; n < (i+1)*perText; n++ {
			if err := ctx.Err(); err != nil {
				return err
			}
			var read tasks.Reading
			if sequences[n], read, err = shared.readout(call.Truncation, tokenizer.OnlyFirst, pairs[n].First, pairs[n].Second); err != nil {
				return err
			}
			if err := chargeRuns(ctx, read.PromptTokens*queuedTokenCost); err != nil {
				return err
			}
			results[i].PromptTokens += read.PromptTokens
			results[i].TruncatedTo = max(results[i].TruncatedTo, read.TruncatedTo)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues, zeroShotCost(call))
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
	case len(call.Labels) == 0:
		return nil, codecs.Refuse("candidate_labels", `give at least one, such as ["sport", "politics"]`)
	case !found || strings.Contains(after, "{}"):
		return nil, codecs.Refuse("hypothesis_template", "%.60q must have one {} to put the label in", call.Template)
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
