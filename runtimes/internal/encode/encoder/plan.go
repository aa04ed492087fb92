package encoder

import (
	"cmp"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/turns"
)

// plan takes the next batch out of the calls.
//
// The longest sequence of the call whose turn it is leads, and the sequences
// nearest to it in length join, whoever sent them. A call that could fill
// batches by itself stays out of a small one's, which it would only slow.
func plan(calls *turns.Queue[*call], o Options) (batch []item) {
	first := calls.First()
	leading := first.length(first.waiting[len(first.waiting)-1])
	most := max(o.BatchTokens/leading, 1)
	if o.MaxSequences > 0 {
		most = min(most, o.MaxSequences)
	}

	var candidates []item
	for c := range calls.All() {
		if len(first.waiting) < most && len(c.waiting) > most {
			continue
		}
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
	calls.Serve(first, len(first.waiting))
	for _, i := range batch {
		calls.SetLeft(i.call, len(i.waiting))
	}
	return batch
}
