package runtimes

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheRoomHoldsAFirstLoadThatIsChargedMoreThanItsWeights(t *testing.T) {
	const gib = 1 << 30
	peak, room := Footprint([]Need{{WeightBytes: gib, FirstLoadBytes: 2 * gib}, {WeightBytes: gib, CacheBytes: gib, FirstLoadBytes: gib}}, false)
	assert.InDelta(t, 3*gib, peak, 0.1*gib)
	assert.InDelta(t, 4*gib, 0.8*float64(room), 0.1*gib)
}
