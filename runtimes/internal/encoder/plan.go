package encoder

import (
	"cmp"
	"slices"
)

// plan takes the next batch out of the calls, and returns those that still wait.
//
// The first call's longest sequence leads, and the sequences nearest to it in
// length join, whoever sent them. That call then goes to the back, so a small
// one waits for one batch of each large one, not for all of it.
func plan(calls []*call, o Options) (batch []item, rest []*call) {
	first := calls[0]
	leading := first.length(first.waiting[len(first.waiting)-1])
	most := max(o.BatchTokens/leading, 1)
	if o.MaxSequences > 0 {
		most = min(most, o.MaxSequences)
	}

	var candidates []item
	for _, c := range calls {
		// Only the neighbours of the leading length can be among the nearest.
		at, _ := slices.BinarySearchFunc(c.waiting, leading, func(index, length int) int { return c.length(index) - length })
		for _, index := range c.waiting[max(at-most, 0):min(at+most, len(c.waiting))] {
			candidates = append(candidates, item{c, index})
		}
	}
	distance := func(i item) int { return max(i.length(i.index)-leading, leading-i.length(i.index)) }
	slices.SortStableFunc(candidates, func(i, j item) int { return cmp.Compare(distance(i), distance(j)) })

	longest, tokens := 0, 0
	for _, i := range candidates {
		length := i.length(i.index)
		padded := (len(batch) + 1) * max(longest, length)
		if len(batch) > 0 && (padded > o.BatchTokens || padded-tokens-length > o.PaddingTokens) {
			continue
		}
		batch, longest, tokens = append(batch, i), max(longest, length), tokens+length
		at := slices.Index(i.waiting, i.index)
		i.waiting = slices.Delete(i.waiting, at, at+1)
		if len(batch) == most {
			break
		}
	}
	return batch, slices.DeleteFunc(append(calls[1:], first), func(c *call) bool { return len(c.waiting) == 0 })
}
