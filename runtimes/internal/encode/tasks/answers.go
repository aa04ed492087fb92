package tasks

import (
	"math"
	"strings"
)

// Window is a question and one part of its context, with the model's logits.
type Window struct {
	// Logits has each token's score as an answer's start, and then as its end.
	Logits []float32
	// Spans has each token's characters in the context, and Words its word's number.
	Spans []Span
	Words []int32
	// The context's tokens are those from First up to Past. The model points at
	// token 0 to say that there is no answer.
	First, Past int
}

// Span is a half-open range of characters.
type Span struct{ Start, End int }

// Candidates is how many spans of each window are considered.
func (c AnswerCall) Candidates() int {
	if c.SplitWords {
		return c.TopK
	}
	return 2*c.TopK + 10 // Several may widen to the same words.
}

// FindAnswers picks the best spans of a context. With merge, spans with the same
// text, in any case, count as one and add their scores.
func FindAnswers(context []rune, windows []Window, call AnswerCall, merge bool) []Answer {
	var answers []Answer
	places := map[string]int{}
	noAnswer := float32(1)
	for _, w := range windows {
		starts, ends := w.probabilities(0), w.probabilities(1)
		noAnswer = min(noAnswer, starts[0]*ends[0])
		top := newLeaders[[2]int](call.Candidates())
		for first := w.First; first < w.Past; first++ {
			for last := first; last < w.Past && last-first < call.MaxAnswerTokens; last++ {
				top.offer([2]int{first, last}, starts[first]*ends[last])
			}
		}
		for _, candidate := range top.sorted() {
			span := w.characters(candidate.item[0], candidate.item[1], !call.SplitWords)
			text := string(context[span.Start:max(span.Start, span.End)])
			if place, seen := places[strings.ToLower(text)]; seen && merge {
				answers[place].Score += candidate.score
				continue
			}
			places[strings.ToLower(text)] = len(answers)
			answers = append(answers, Answer{Score: candidate.score, Start: span.Start, End: span.End, Text: text})
		}
	}
	if call.AllowNoAnswer {
		answers = append(answers, Answer{Score: noAnswer})
	}
	top := newLeaders[Answer](call.TopK)
	for _, answer := range answers {
		top.offer(answer, answer.Score)
	}
	answers = answers[:0]
	for _, leader := range top.sorted() {
		answers = append(answers, leader.item)
	}
	return answers
}

// probabilities is the softmax of one column over token 0 and the context.
func (w Window) probabilities(column int) []float32 {
	logits := make([]float32, len(w.Spans))
	for i := range logits {
		if logits[i] = w.Logits[2*i+column]; i > 0 && (i < w.First || i >= w.Past) {
			logits[i] = float32(math.Inf(-1))
		}
	}
	return Softmax(logits)
}

func (w Window) characters(first, last int, wholeWords bool) Span {
	for wholeWords && first > w.First && w.Words[first-1] == w.Words[first] {
		first--
	}
	for wholeWords && last+1 < w.Past && w.Words[last+1] == w.Words[last] {
		last++
	}
	return Span{w.Spans[first].Start, w.Spans[last].End}
}
