package memory

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// ledger is a System whose blocks have sizes but no bytes.
type ledger map[unsafe.Pointer]int64

func (l ledger) Allocate(bytes int64) unsafe.Pointer {
	address := unsafe.Pointer(new(int64))
	l[address] = bytes
	return address
}

func (l ledger) Free(address unsafe.Pointer) { delete(l, address) }
func (ledger) Trim()                         {}

// blocksOf copies a heap's ledger under its lock, since a sweep may write to it.
func blocksOf(h *Heap) ledger {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.system.(ledger))
}

func (l ledger) held() (bytes int64) {
	for _, size := range l {
		bytes += size + blockOverhead
	}
	return bytes
}

func TestHeapsPayForAllThatTheyHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			const total, limit = 12 << 20, 8 << 20
			budget := New(total)
			var heaps [2]*Heap
			var blocks [2][]unsafe.Pointer
			for i := range heaps {
				heaps[i] = NewHeap(budget, limit, ledger{})
				heaps[i].StartCharging()
			}
			for range 40 {
				switch i, action := rapid.IntRange(0, 1).Draw(t, "heap"), rapid.IntRange(0, 5).Draw(t, "action"); {
				case action == 0:
					time.Sleep(IdleRelease)
				case action <= 2 && len(blocks[i]) > 0:
					heaps[i].Free(blocks[i][0])
					blocks[i] = blocks[i][1:]
				default:
					bytes := rapid.Int64Range(1, 9<<10).Draw(t, "size") << rapid.IntRange(0, 10).Draw(t, "scale")
					if address := heaps[i].Allocate(nil, bytes); address != nil {
						require.GreaterOrEqual(t, blocksOf(heaps[i])[address], bytes)
						require.False(t, slices.Contains(blocks[i], address), "a block is given out twice")
						blocks[i] = append(blocks[i], address)
					}
				}
				synctest.Wait()
				require.EqualValues(t, total, budget.Free()+borrowedFor(blocksOf(heaps[0]).held())+borrowedFor(blocksOf(heaps[1]).held()))
				require.LessOrEqual(t, max(blocksOf(heaps[0]).held(), blocksOf(heaps[1]).held()), int64(limit))
			}
			for i, heap := range heaps {
				for _, address := range blocks[i] {
					heap.Free(address)
				}
				heap.Close()
				require.Empty(t, blocksOf(heaps[i]))
			}
			require.EqualValues(t, total, budget.Free())
		})
	})
}

func TestAHeapKeepsBlocksOnlyWhileRunsUseThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heap := NewHeap(New(1<<30), 1<<30, ledger{})
		defer heap.Close()
		heap.StartCharging()
		heap.Free(heap.Allocate(nil, 64<<20))
		usual := heap.Allocate(nil, 1<<20)
		for range 10 {
			heap.Free(usual)
			time.Sleep(IdleRelease * 2 / 3)
			synctest.Wait()
			require.Equal(t, usual, heap.Allocate(nil, 1<<20-100))
		}
		assert.EqualValues(t, 1<<20+blockOverhead, blocksOf(heap).held())
		heap.Free(usual)
		time.Sleep(3 * IdleRelease)
		synctest.Wait()
		assert.Empty(t, blocksOf(heap))
	})
}

func TestAHeapHandsBackABlockThatItNeverCounted(t *testing.T) {
	system := ledger{}
	heap := NewHeap(New(1<<30), 1<<30, system)
	defer heap.Close()
	heap.StartCharging()
	heap.Free(system.Allocate(1 << 20))
	assert.Empty(t, system)
}

func TestTheRunThatFillsAHeapFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := New(64 << 20)
		heap := NewHeap(budget, 1<<30, ledger{})
		defer heap.Close()
		heap.StartCharging()
		greedy, modest := heap.Begin(), heap.Begin()
		for greedy.Charge(1 << 20) {
			require.Equal(t, NoShortage, greedy.Shortage())
		}
		assert.Equal(t, TooLarge, greedy.Shortage())
		time.AfterFunc(time.Second, greedy.End)
		address := heap.Allocate(modest, 8<<20)
		require.NotNil(t, address)
		assert.Equal(t, NoShortage, modest.Shortage())

		late := heap.Begin()
		assert.False(t, late.Charge(60<<20))
		assert.Equal(t, Crowded, late.Shortage())
		heap.Free(address)
		assert.True(t, late.Charge(60<<20))
		late.End()
		assert.EqualValues(t, 64<<20, budget.Free())
	})
}
