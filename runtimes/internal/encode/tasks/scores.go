// Package tasks turns an encoder's logits and hidden states into each task's
// results, as transformers' pipelines and sentence-transformers do.
package tasks

import (
	"cmp"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

// Apply turns logits into scores, in place.
func Apply(function ScoreFunction, logits []float32) []float32 {
	switch function {
	case ScoreSoftmax:
		Softmax(logits)
	case ScoreSigmoid:
		for i, logit := range logits {
			logits[i] = sigmoid(logit)
		}
	}
	return logits
}

func sigmoid(logit float32) float32 { return float32(1 / (1 + math.Exp(-float64(logit)))) }

// Softmax works in place.
func Softmax(logits []float32) []float32 {
	largest, sum := slices.Max(logits), 0.0
	for i, logit := range logits {
		power := math.Exp(float64(logit - largest))
		logits[i], sum = float32(power), sum+power
	}
	for i := range logits {
		logits[i] = float32(float64(logits[i]) / sum)
	}
	return logits
}

// Entailment scores a text's candidate labels, given the logits of each one's hypothesis.
func Entailment(logits [][]float32, entailment int, multiLabel bool) []float32 {
	scores := make([]float32, len(logits))
	if !multiLabel && len(logits) > 1 {
		for i, row := range logits {
			scores[i] = row[entailment]
		}
		return Softmax(scores)
	}
	for i, row := range logits {
		contradiction := 0
		if entailment == 0 {
			contradiction = len(row) - 1
		}
		scores[i] = sigmoid(row[entailment] - row[contradiction])
	}
	return scores
}

// Top returns the k candidates with the highest scores, best first. With nil
// candidates, every index is one.
func Top(scores []float32, candidates []int32, k int) []int32 {
	top := newLeaders[int32](k)
	if candidates == nil {
		for i, score := range scores {
			top.offer(int32(i), score)
		}
	}
	for _, i := range candidates {
		top.offer(i, scores[i])
	}
	var indexes []int32
	for _, leader := range top.sorted() {
		indexes = append(indexes, leader.item)
	}
	return indexes
}

type scored[T any] struct {
	item  T
	score float32
}

// leaders keeps the k best of the items that it is offered. Ties go to the earlier.
type leaders[T any] struct {
	k     int
	kept  []scored[T]
	floor float32
}

func newLeaders[T any](k int) *leaders[T] { return &leaders[T]{k: k, floor: float32(math.Inf(-1))} }

func (l *leaders[T]) offer(item T, score float32) {
	if score <= l.floor {
		return
	}
	if l.kept = append(l.kept, scored[T]{item, score}); len(l.kept)/2 >= l.k {
		l.floor = l.sorted()[l.k-1].score
	}
}

func (l *leaders[T]) sorted() []scored[T] {
	slices.SortStableFunc(l.kept, func(a, b scored[T]) int { return cmp.Compare(b.score, a.score) })
	l.kept = l.kept[:min(l.k, len(l.kept))]
	return l.kept
}

// argmax is 0 if a score is NaN.
func argmax(scores []float32) int { return max(slices.Index(scores, slices.Max(scores)), 0) }

// Best gives so many labels with their scores, highest first.
func Best(scores []float32, labels []string, count int) (best []codecs.LabelScore) {
	for _, i := range Top(scores, nil, count) {
		best = append(best, codecs.LabelScore{Label: labels[i], Score: scores[i]})
	}
	return best
}

// DefaultFunction is what transformers' pipelines apply to a classifier's logits, given its problem_type.
func DefaultFunction(problem string, labels int) ScoreFunction {
	switch {
	case problem == "regression":
		return ScoreRaw
	case problem == "multi_label_classification" || labels == 1:
		return ScoreSigmoid
	default:
		return ScoreSoftmax
	}
}
