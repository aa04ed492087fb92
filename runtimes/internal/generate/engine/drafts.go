package engine

import "github.com/ortserve/ortserve/runtimes/internal/generate/plan"

const (
	// A shorter match than this is too often followed by something else.
	shortestMatch = 3
	// A longer one says no more.
	longestMatch = 32
	mostCaution  = 12
)

// drafter guesses that a text goes on as it did where its last tokens came before.
// A guess is kept only if the sequence picks it anyway, so it can save time and change nothing.
type drafter struct {
	// caution rises with each miss, and asks for so many more tokens to match.
	caution int
}

// guess appends up to so many tokens, and fewer after a short match. The source may be nil.
func (d *drafter) guess(drafts, text, source []int32, most int) []int32 {
	matched, following := continuationIn(text, text)
	if length, rest := continuationIn(source, text); length > matched {
		matched, following, most = length, rest, min(most, len(rest))
	}
	// A match near the text's end says that it repeats.
	for i := range min(most, matched-shortestMatch-d.caution+1) {
		drafts = append(drafts, following[i%len(following)])
	}
	return drafts
}

// continuationIn finds the longest end of text in earlier, and what follows it there. The latest wins a tie.
func continuationIn(earlier, text []int32) (matched int, following []int32) {
	for end := len(earlier) - 1; end > matched && matched < longestMatch; end-- {
		length := 0
		for length < min(end, len(text), longestMatch) && earlier[end-1-length] == text[len(text)-1-length] {
			length++
		}
		if length > matched {
			matched, following = length, earlier[end:]
		}
	}
	return matched, following
}

func (d *drafter) learn(accepted int) {
	if accepted == 0 {
		d.caution = min(d.caution+1, mostCaution)
	} else {
		d.caution = max(d.caution-accepted, 0)
	}
}

// offerDrafts tells the plan of each decoding sequence's guesses.
func (b *batch) offerDrafts(running []plan.Sequence) {
	for i, s := range b.running {
		b.draft(s)
		running[i].Drafts = len(s.step.drafts)
	}
}

func (b *batch) draft(s *sequence) {
	room, generated := b.limits.Drafts-len(b.running), len(s.tokens)-len(s.Prompt)
	if s.step.drafts = s.step.drafts[:0]; room > 0 && generated > 0 && s.length()-s.cached == 1 && !s.Private {
		s.step.drafts = s.drafter.guess(s.step.drafts, s.tokens, s.Source, min(room, b.shortRoom(s), s.Sampling.MaxNewTokens-generated-1))
	}
}

// placeDrafts keeps so many of a sequence's, or as many as its blocks hold if there are no more.
func (b *batch) placeDrafts(s *sequence, count int) error {
	if count > 0 {
		end := len(s.tokens) + count
		fits, err := b.cache.makeRoom(b.cache.Missing(s.tables, s.cached, end))
		if err != nil {
			return err
		} else if fits {
			b.cache.Extend(&s.tables[0], s.cached, end, nil)
		}
		count = min(count, len(s.tables[0].Blocks)*b.options.BlockSize-len(s.tokens))
	}
	s.step.drafts, s.step.accepted = s.step.drafts[:count], 0
	return nil
}

func (b *batch) countDrafts(s *sequence) {
	if len(s.step.drafts) > 0 {
		s.drafter.learn(s.step.accepted)
		b.counts.DraftTokens += uint64(len(s.step.drafts))
		b.counts.AcceptedTokens += uint64(s.step.accepted)
	}
}
