package engine

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Discard spoils the blocks, so that every test fails if one of them was still in use.
func (m *fakeModel) Discard(blocks []int32) {
	for _, block := range blocks {
		copy(m.cache[int(block)*m.blockSize:], slices.Repeat([]int32{-1}, m.blockSize))
	}
}

// writtenBlocks would be resident in a real cache.
func (m *fakeModel) writtenBlocks() (count int) {
	for block := range slices.Chunk(m.cache, m.blockSize) {
		if block[0] != -1 {
			count++
		}
	}
	return count
}

func TestBlocksThatStayFreeAreDiscardedWhileTheCacheKeepsItsSize(t *testing.T) {
	options := roomyOptions()
	options.PrefillTokens, options.PrefixTokens = 4096, 20
	model := newFake(options)
	b := newBatch(model, options)
	b.add(Request{Prompt: prompt(200, 0), Sampling: upTo(1)}, Request{Prompt: prompt(400, 1), Sampling: upTo(200)})
	for range discardAfter {
		b.step()
	}
	capacity := model.blocks()
	require.Greater(t, model.writtenBlocks(), b.cache.Held()+b.cache.Kept()+10, "a block that was freed just now may soon be wanted")
	for range discardAfter {
		b.step()
	}
	assert.Equal(t, 2, b.cache.Kept())
	assert.Equal(t, b.cache.Held()+b.cache.Kept(), model.writtenBlocks())
	assert.Equal(t, capacity, model.blocks())
}
