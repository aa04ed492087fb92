package onnx

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOnlyWhatACallerCanBreakIsGuarded(t *testing.T) {
	for name, guarded := range map[string]bool{
		"add": false, "conv": false, "multi-output": false, "fill": false, "apart/folded-across": false,
		"loop": true, "lstm": true, "gru-in-a-branch": true, "fill-sum": true,
	} {
		g, err := readGraph(t.Context(), folder("testdata"), name+".onnx")
		require.NoError(t, err)
		written := proto.Clone(g.Model)
		g.guard()
		assert.Equal(t, guarded, !proto.Equal(written, g.Model), name)
	}
}

func TestAGraphCannotMakeAVastEmptyTensor(t *testing.T) {
	m := load(t, fixture("empty-rows"))
	for _, size := range [][]int64{{1 << 50, 0}, {0, maxEmptySpan * 2}} {
		_, err := m.Infer(t.Context(), request(vector("size", size...)))
		require.ErrorContains(t, err, `ConstantOfShape would make "zeros" empty`)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
	assert.Equal(t, []int64{0}, valuesOf[int64](t, infer(t, m, vector[int64]("size", 1000, 0))[0]))
	assert.Equal(t, []int64{6}, valuesOf[int64](t, infer(t, m, vector[int64]("size", 2, 3))[0]))
}

// BenchmarkGuards runs the smallest inputs, beside which a guard costs the most.
func BenchmarkGuards(b *testing.B) {
	host := orttest.Host(b)
	device, err := ort.Start(b.Context(), orttest.Source(b), "cpu")
	require.NoError(b, err)
	for _, c := range []struct {
		name, output string
		inputs       []v2.Tensor
	}{
		{"lstm", "h", []v2.Tensor{v2.NewTensor("x", []int64{1, 1, 1}, []float32{1}), vector[int32]("lengths", 1)}},
		{"top", "y", []v2.Tensor{v2.NewTensor("x", []int64{1, 3}, []float32{1, 3, 2}), vector[int64]("k", 2)}},
		{"fill-sum", "y", []v2.Tensor{vector[int64]("size", 4)}},
	} {
		for _, guarded := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/guarded=%t", c.name, guarded), func(b *testing.B) {
				g, err := readGraph(b.Context(), folder("testdata"), c.name+".onnx")
				require.NoError(b, err)
				if guarded {
					g.guard()
				}
				options := ort.SessionOptions{Device: device, Budget: (*memory.Budget)(host.Memory), MaxBytes: math.MaxInt64}
				session, err := ort.OpenFile(g.Graph, options, host.Logger)
				require.NoError(b, err)
				defer session.Close()
				for b.Loop() {
					_, err = session.Run(b.Context(), c.inputs, []string{c.output})
				}
				require.NoError(b, err)
			})
		}
	}
}
