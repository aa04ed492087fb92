package turns

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	v2 "github.com/ortserve/ortserve/v2"
)

// serve gives so many places away, and says to which requests.
func serve(q *Queue[string], places int) string {
	var served []string
	for range places {
		first := q.First()
		served = append(served, first)
		q.Serve(first, q.requests[first].parts-1)
	}
	return strings.Join(served, " ")
}

// fill adds requests until one is refused, and counts them.
func fill(t *testing.T, q *Queue[string], caller string, parts int) (added int) {
	for ; q.Check(caller, parts) == nil; added++ {
		q.Add(caller, fmt.Sprint(len(q.requests)), parts)
	}
	assert.Equal(t, v2.Overloaded, v2.KindOf(q.Check(caller, parts)))
	return added
}

func TestNewcomersGoFirstAndBulkRequestsGoRound(t *testing.T) {
	q := NewQueue[string](256)
	for _, bulk := range []string{"A", "B", "C"} {
		q.Add("", bulk, 1024)
	}
	assert.Equal(t, "A B C A B", serve(q, 5))
	for _, lone := range []string{"x", "y", "z"} {
		q.Add("", lone, 1)
	}
	assert.Equal(t, "x y z C A", serve(q, 5))
}

func TestNewcomersCannotStarveABulkRequest(t *testing.T) {
	q := NewQueue[string](256)
	q.Add("", "A", 1024)
	serve(q, 1)
	var served []string
	for i := range 6 {
		q.Add("", fmt.Sprint(i), 1)
		served = append(served, serve(q, 1))
	}
	assert.Equal(t, []string{"0", "A", "1", "2", "A", "3"}, served)
}

func TestManyRequestsWinACallerNoMoreTurns(t *testing.T) {
	q := NewQueue[string](256)
	for i := range 100 {
		q.Add("a", fmt.Sprint("a", i), 1)
	}
	serve(q, 1)
	q.Add("b", "B", 3)
	assert.Equal(t, "B a1 B a2 B a3 a4", serve(q, 7))
}

func TestRoom(t *testing.T) {
	q := NewQueue[string](256)
	assert.Equal(t, 14, fill(t, q, "", 1024), "each bulk request holds 16 places")
	assert.Equal(t, 32, fill(t, q, "", 1), "which leaves an eighth for lone ones")
	assert.Equal(t, 14*1024+32, q.Waiting())
	assert.Equal(t, 128, fill(t, q, "second", 1))
	assert.Equal(t, 85, fill(t, q, "third", 1))
	assert.Equal(t, 43, fill(t, q, "fourth", 1), "twice the limit is the end")
	assert.Zero(t, fill(t, q, "fifth", 1))

	assert.Equal(t, 1, fill(t, NewQueue[string](1), "", 1024))
}

func TestEveryPartIsServedOnceAndNothingIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 40).Draw(t, "limit")
		q, left := NewQueue[string](limit), map[string]int{}
		for i := range 100 {
			caller, parts := fmt.Sprint(rapid.IntRange(0, 3).Draw(t, "caller")), rapid.IntRange(1, 5).Draw(t, "parts")
			switch action := rapid.IntRange(0, 3).Draw(t, "action"); {
			case action < 2 && q.Check(caller, parts) == nil:
				q.Add(caller, fmt.Sprint(i), parts)
				left[fmt.Sprint(i)] = parts
			case action == 2 && q.Waiting() > 0:
				require.Equal(t, q.First(), slices.Collect(q.All())[0])
				left[serve(q, 1)]--
			default:
				gone := fmt.Sprint(rapid.IntRange(0, i).Draw(t, "gone"))
				q.SetLeft(gone, 0)
				delete(left, gone)
			}
			require.LessOrEqual(t, q.places, 2*limit)
		}
		for q.Waiting() > 0 {
			left[serve(q, 1)]--
		}
		for _, parts := range left {
			require.Zero(t, parts)
		}
		require.Equal(t, []int{0, 0, 0, 0}, []int{q.places, len(q.callers), len(q.order.members), q.order.front})
	})
}

func TestAGateLetsCallersInByTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, entered := NewGate(1), make(chan string, 9)
		require.True(t, gate.TryEnter())
		gone, leave := context.WithCancel(t.Context())
		for _, caller := range []string{"a", "a", "a", "gone", "b", "b"} {
			ctx := t.Context()
			if caller == "gone" {
				ctx = gone
			}
			go func() {
				if gate.Enter(ctx, caller) == nil {
					entered <- caller
				}
			}()
			synctest.Wait()
		}
		leave()
		synctest.Wait()
		for _, want := range []string{"a", "b", "a", "b", "a"} {
			require.False(t, gate.TryEnter())
			gate.Leave()
			assert.Equal(t, want, <-entered)
		}
		gate.Leave()
		assert.True(t, gate.TryEnter())
	})
}
