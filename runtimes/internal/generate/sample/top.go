package sample

// Scored is a token and its log-probability.
type Scored struct {
	Token   int32
	Logprob float32
}

// Top returns the n likeliest tokens, likeliest first, given the logits and
// their [LogSumExp].
func Top(logits []float32, total float32, n int) []Scored {
	if n == 0 {
		return nil
	}
	top, floor := make([]Scored, 0, n+1), negativeInfinity
	for id := nextAbove(logits, 0, floor); id < len(logits); id = nextAbove(logits, id+1, floor) {
		top = insertRanked(top, Scored{int32(id), logits[id] - total}, n, func(s Scored) float32 { return s.Logprob })
		if len(top) == n {
			floor = logits[top[n-1].Token]
		}
	}
	return top
}
