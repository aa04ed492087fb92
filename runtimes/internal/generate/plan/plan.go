// Package plan decides what a step of the engine does: who gives up memory,
// who joins, and how many tokens each reads. Integers go in, and integers come out.
package plan

import (
	"cmp"
	"math"
	"slices"
)

// Sequence is all that a plan knows of one. Running ones are listed from the oldest.
type Sequence struct {
	// Rows is 1, or the width of a beam search.
	Rows int
	// Unread is the tokens that come before its next one can be picked. It is 1 while decoding.
	Unread int
	// Drafts are guesses at the tokens that follow.
	Drafts int
	// Missing is the blocks that it needs in order to go on, and Held those that it has.
	Missing, Held int
	// Scored says that every token which it reads gives logits.
	Scored bool
	// Follows says that an older one is about to compute the block that it needs next.
	Follows bool
}

func (s Sequence) readsPrompt() bool { return s.Unread > 1 || s.Scored }

// Limits bound a step.
type Limits struct {
	Rows int
	// Prompt is the tokens of prompts, of which at most Scored give logits.
	Prompt, Scored int
	// Drafts fill a step up to so many tokens. Past that, a token costs as much as it could save.
	Drafts int
	// Whole is for a model whose answer depends on where a prompt is cut. It
	// takes the longest piece that the limits allow, or none.
	Whole bool
}

// Keep is how many of the running sequences can go on with so many blocks to
// spare. The others, which are the newest, must give theirs up.
func Keep(running []Sequence, spare int) int {
	for _, s := range running {
		spare -= s.Missing
	}
	kept := len(running)
	for ; spare < 0; kept-- {
		spare += running[kept-1].Missing + running[kept-1].Held
	}
	return kept
}

// IsFull reports whether a step has its fill of prompts, so that only a short one may
// join it. encoded counts the tokens of sources that it has read already.
func IsFull(running []Sequence, encoded int, limits Limits) bool {
	return encoded+unreadUpTo(math.MaxInt, running) >= limits.Prompt
}

// Admit picks a waiting sequence to join the step, or gives -1. The first is the one whose turn it is.
func Admit(running, waiting []Sequence, spare, encoded int, limits Limits) int {
	rows, longest := 0, 0
	for _, s := range running {
		rows, longest = rows+s.Rows, max(longest, s.Unread)
	}
	// Each running row is left a block to grow into, so that a newcomer is not sent straight back.
	fits := func(s Sequence) bool { return rows+s.Rows <= limits.Rows && s.Missing <= spare-rows }
	if !IsFull(running, encoded, limits) {
		if len(waiting) > 0 && fits(waiting[0]) {
			return 0
		}
		return -1
	}
	// Only a prompt of half the length may pass, so those that pass get ever shorter, and the next turn comes.
	shortest := -1
	for i, s := range waiting {
		if 2*s.Unread <= longest && fits(s) && (shortest < 0 || s.Unread < waiting[shortest].Unread) {
			shortest = i
		}
	}
	if shortest < 0 || unreadUpTo(waiting[shortest].Unread, running) >= limits.Prompt-oldestShare(limits) {
		return -1
	}
	return shortest
}

// unreadUpTo counts the tokens that [Share] would read before those of a newcomer of this length.
func unreadUpTo(length int, running []Sequence) (unread int) {
	for _, s := range running {
		if s.readsPrompt() && s.Unread <= length {
			unread += s.Unread
		}
	}
	return unread
}

// oldestShare is what the oldest prompt gets of every step, so that long ones finish.
func oldestShare(limits Limits) int { return max(limits.Prompt/4, 1) }

// Share is how many tokens each row of each running sequence reads, its drafts included.
func Share(running []Sequence, limits Limits) []int {
	tokens := make([]int, len(running))
	var prompts []int
	for i, s := range running {
		if !s.readsPrompt() {
			tokens[i] = 1
		} else if !s.Follows {
			prompts = append(prompts, i)
		}
	}
	if len(prompts) > 0 {
		sharePrompts(running, prompts, tokens, limits)
	}
	shareDrafts(running, tokens, limits.Drafts)
	return tokens
}

// sharePrompts serves the oldest prompt its share, and then the shortest first.
func sharePrompts(running []Sequence, prompts, tokens []int, limits Limits) {
	scorable := limits.Scored
	give := func(i, most int) int {
		s, piece := running[i], limits.Prompt
		if s.Scored {
			piece, most = min(piece, limits.Scored), min(most, scorable)
		}
		rest := min(s.Unread, piece) - tokens[i]
		if limits.Whole && rest > most {
			return 0
		}
		given := min(rest, most)
		if tokens[i] += given; s.Scored {
			scorable -= given
		}
		return given
	}
	first := oldestShare(limits)
	if limits.Whole {
		first = limits.Prompt
	}
	left := limits.Prompt - min(give(prompts[0], first), oldestShare(limits))

	slices.SortStableFunc(prompts, func(i, j int) int { return cmp.Compare(running[i].Unread, running[j].Unread) })
	answers := false
	for _, i := range prompts {
		// More of a long prompt would only delay a short one's first token.
		if answers && running[i].Unread > limits.Prompt {
			break
		}
		left -= give(i, left)
		answers = answers || tokens[i] == running[i].Unread
	}
}

// shareDrafts gives each sequence's first guess a place before any second, which is less likely.
func shareDrafts(running []Sequence, tokens []int, room int) {
	for i, s := range running {
		room -= tokens[i] * s.Rows
	}
	for guess := 1; room > 0 && slices.ContainsFunc(running, func(s Sequence) bool { return s.Drafts >= guess }); guess++ {
		for i, s := range running {
			if s.Drafts >= guess && room > 0 {
				tokens[i]++
				room--
			}
		}
	}
}
