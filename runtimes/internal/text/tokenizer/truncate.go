package tokenizer

import (
	"errors"
	"fmt"
	"iter"
)

// Strategy says which text of a pair gives up tokens.
type Strategy int

// The strategies are transformers' longest_first, only_first and only_second.
const (
	LongestFirst Strategy = iota
	OnlyFirst
	OnlySecond
)

// Truncation fits one text, or two, into a number of tokens.
type Truncation struct {
	MaxLength int // special tokens included
	Strategy  Strategy
	Stride    int  // the tokens that each window repeats from the one before
	KeepEnd   bool // cut the start of a text rather than its end
}

// EncodeWindows tokenizes one text or a pair, and gives what fits and then windows
// over the rest, in the order of transformers' return_overflowing_tokens. It says how
// many there are, and builds each only when it is reached.
func (t *Tokenizer) EncodeWindows(limit Truncation, addSpecialTokens bool, texts ...string) (windows iter.Seq[Encoding], count int, err error) {
	cuts, err := t.cut(limit, addSpecialTokens, texts)
	if err != nil {
		return nil, 0, err
	}
	firsts, seconds := cuts[0].count(), 1
	if len(cuts) == 2 {
		seconds = cuts[1].count()
	}
	count = firsts * seconds
	return func(yield func(Encoding) bool) {
		for n := range count {
			// After the first window come those with a later part of the first text, then the rest.
			var i, j int
			if later := (firsts - 1) * seconds; n > later {
				j = n - later
			} else if n > 0 {
				i, j = 1+(n-1)/seconds, (n-1)%seconds
			}
			if !yield(t.window(cuts, addSpecialTokens, i, j)) {
				return
			}
		}
	}, count, nil
}

func (t *Tokenizer) window(cuts []cutSequence, addSpecialTokens bool, first, second int) Encoding {
	if len(cuts) == 1 {
		return t.post.assemble(addSpecialTokens, cuts[0].window(first))
	}
	return t.post.assemble(addSpecialTokens, cuts[0].window(first), cuts[1].window(second))
}

// cutSequence is a sequence seen through windows of size tokens, step apart.
type cutSequence struct {
	sequence
	size, step int
	fromEnd    bool
}

func (c cutSequence) count() int {
	if len(c.ids) <= c.size {
		return 1
	}
	return 1 + (len(c.ids)-c.size+c.step-1)/c.step
}

func (c cutSequence) window(i int) sequence {
	start, end := i*c.step, min(i*c.step+c.size, len(c.ids))
	if c.fromEnd {
		start, end = len(c.ids)-end, len(c.ids)-start
	}
	return c.slice(Span{start, end})
}

func (t *Tokenizer) cut(limit Truncation, addSpecialTokens bool, texts []string) (_ []cutSequence, err error) {
	defer recoverRefusal(&err)
	switch {
	case len(texts) != 1 && len(texts) != 2:
		return nil, fmt.Errorf("got %d texts; an input is one text or a pair", len(texts))
	case limit.Stride < 0:
		return nil, fmt.Errorf("stride %d is negative", limit.Stride)
	}
	room := limit.MaxLength
	if addSpecialTokens {
		room -= t.post.specialCount(len(texts))
	}
	if room <= 0 {
		return nil, fmt.Errorf("a limit of %d tokens leaves no room for text beside %d special tokens", limit.MaxLength, limit.MaxLength-room)
	}
	cuts := make([]cutSequence, len(texts))
	var lengths [2]int
	for i, text := range texts {
		cuts[i].sequence = t.tokenize(text, true)
		lengths[i] = len(cuts[i].ids)
	}
	if limit.Strategy == OnlySecond && len(texts) == 1 && lengths[0] > room {
		return nil, errors.New("only the second text may be truncated, and there is none")
	}
	sizes := limit.Strategy.share(lengths, room)
	for i := range cuts {
		switch cut := sizes[i] < lengths[i]; {
		case cut && sizes[i] <= 0:
			return nil, fmt.Errorf("a limit of %d tokens leaves no room for text %d beside the other text's %d", limit.MaxLength, i+1, sizes[1-i])
		case cut && sizes[i] <= limit.Stride:
			return nil, fmt.Errorf("stride %d must be less than the %d tokens that a limit of %d leaves for text %d", limit.Stride, sizes[i], limit.MaxLength, i+1)
		}
		cuts[i].size, cuts[i].step, cuts[i].fromEnd = sizes[i], sizes[i]-limit.Stride, limit.KeepEnd
	}
	return cuts, nil
}

// share divides room between two texts.
func (s Strategy) share(lengths [2]int, room int) [2]int {
	if lengths[0]+lengths[1] <= room {
		return lengths
	}
	switch s {
	case OnlyFirst:
		return [2]int{room - lengths[1], lengths[1]}
	case OnlySecond:
		return [2]int{lengths[0], room - lengths[0]}
	default:
		shorter := min(lengths[0], lengths[1], room/2)
		if lengths[0] > lengths[1] {
			return [2]int{room - shorter, shorter}
		}
		return [2]int{shorter, room - shorter}
	}
}
