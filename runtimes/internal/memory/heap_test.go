package memory

import (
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

func (l ledger) held() (bytes int64) {
	for _, size := range l {
		bytes += size
	}
	return bytes
}

func TestHeapsPayForAllThatTheyHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			const total, limit = 12 << 20, 8 << 20
			budget := New(total)
			var systems [2]ledger
			var heaps [2]*Heap
			var blocks [2][]unsafe.Pointer
			for i := range heaps {
				systems[i] = ledger{}
				heaps[i] = NewHeap(budget, limit, systems[i])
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
					if address := heaps[i].Allocate(bytes); address != nil {
						require.GreaterOrEqual(t, systems[i][address], bytes)
						require.False(t, slices.Contains(blocks[i], address), "a block is given out twice")
						blocks[i] = append(blocks[i], address)
					}
				}
				synctest.Wait()
				require.EqualValues(t, total, budget.Free()+borrowedFor(systems[0].held())+borrowedFor(systems[1].held()))
				require.LessOrEqual(t, max(systems[0].held(), systems[1].held()), int64(limit))
			}
			for i, heap := range heaps {
				for _, address := range blocks[i] {
					heap.Free(address)
				}
				heap.Close()
				require.Empty(t, systems[i])
			}
			require.EqualValues(t, total, budget.Free())
		})
	})
}

func TestAHeapKeepsBlocksOnlyWhileRunsUseThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		system := ledger{}
		heap := NewHeap(New(1<<30), 1<<30, system)
		defer heap.Close()
		heap.StartCharging()
		heap.Free(heap.Allocate(64 << 20))
		usual := heap.Allocate(1 << 20)
		for range 10 {
			heap.Free(usual)
			time.Sleep(IdleRelease * 2 / 3)
			require.Equal(t, usual, heap.Allocate(1<<20-100))
		}
		assert.EqualValues(t, 1<<20, system.held())
		heap.Free(usual)
		time.Sleep(3 * IdleRelease)
		assert.Empty(t, system)
	})
}
