package kernels_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// BenchmarkPagedAttention runs one layer on GOMAXPROCS threads.
// Decoding is limited by GB/s, and prompts by GFLOP/s.
func BenchmarkPagedAttention(b *testing.B) {
	type step struct{ rows, tokens, past int }
	for _, model := range []struct {
		name  string
		shape pagedShape
	}{
		{"SmolLM2", pagedShape{kvHeads: 3, group: 3, headSize: 64, rotary: true, packed: true}},
		{"GPT-2", pagedShape{kvHeads: 12, group: 1, headSize: 64, packed: true}},
		{"Llama-8B", pagedShape{kvHeads: 8, group: 4, headSize: 128, rotary: true, packed: true}},
	} {
		for _, s := range []step{{1, 1, 0}, {1, 1, 160}, {1, 1, 2000}, {16, 1, 160}, {1, 5, 500}, {1, 128, 0}, {1, 256, 2560}} {
			for _, bits := range []int{32, 16} {
				model.shape.narrow = bits == 16
				b.Run(fmt.Sprintf("%s/rows=%d/tokens=%d/past=%d/bits=%d", model.name, s.rows, s.tokens, s.past, bits), func(b *testing.B) {
					benchmarkStep(b, model.shape, s.rows, s.tokens, s.past)
				})
			}
		}
	}
}

// benchmarkStep moves through a cache too large for the processor's own, as a model's layers do.
func benchmarkStep(b *testing.B, shape pagedShape, rows, tokens, past int) {
	blocks := 256 << 20 / (2 * 4 * 32 * shape.kvWidth())
	l, r := newPagedLayer(b, shape, blocks, runtime.GOMAXPROCS(0)), newRandom()
	for _, cache := range l.caches {
		words := ort.Elements[float32](cache.Buffer)
		copy(words, slices.Repeat([]float32{0.1}, len(words)))
	}
	var step []chunk
	for range rows {
		step = append(step, chunk{l.newHistory(r, past+tokens), past, past + tokens})
	}
	l.prepare(step...)
	order, next := r.Perm(blocks), 0
	for b.Loop() {
		for i := range l.blockTable {
			l.blockTable[i], next = int32(order[next]), (next+1)%blocks
		}
		require.NoError(b, l.attention.Run())
	}
	billions := float64(b.N*rows) / float64(b.Elapsed().Nanoseconds())
	tokenBytes := 2 * l.caches[0].Buffer.Size() / (blocks * l.blockSize)
	b.ReportMetric(billions*float64((past+tokens)*tokenBytes), "GB/s")
	b.ReportMetric(billions*float64(2*tokens*(2*past+tokens+1)*l.width()), "GFLOP/s")
}
