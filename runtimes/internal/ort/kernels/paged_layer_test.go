package kernels_test

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

// pagedShape describes one layer's attention.
type pagedShape struct {
	kvHeads, group, headSize, window, distances, blockSize int
	packed, rotary, source, narrow                         bool
	// still counts the last pairs of a head, which the rotary tables leave out.
	still int
}

func (s pagedShape) width() int   { return s.kvHeads * s.group * s.headSize }
func (s pagedShape) kvWidth() int { return s.kvHeads * s.headSize }
func (s pagedShape) scale() float32 {
	return float32(2 / math.Sqrt(float64(s.headSize)))
}

// history is the queries, keys and values of each token of a sequence, and its blocks.
type history struct {
	queries, keys, values [][]float32
	blocks                []int32
}

// chunk is a row of a step: a history's tokens from past up to end.
type chunk struct {
	*history
	past, end int
}

// boundNode is a graph of one operator, whose tensors stay bound.
type boundNode struct {
	testing.TB
	*ort.Binding
}

// pagedLayer runs the operators on a cache of its own, which starts as NaN.
type pagedLayer struct {
	testing.TB
	pagedShape
	allocator      *ort.Allocator
	attention      boundNode
	threads        int
	caches         [2]ort.Region
	cos, sin, bias []float32
	tables         [3]ort.Region
	// blockTable is the memory of the last step's table.
	blockTable []int32
	freeBlocks []int32
}

func regionOf[T int32 | float32](l *pagedLayer, values []T, shape ...int) ort.Region {
	buffer, err := l.allocator.Allocate(4 * len(values))
	require.NoError(l, err)
	l.Cleanup(buffer.Free)
	copy(ort.Elements[T](buffer), values)
	region := ort.Region{Buffer: buffer, Element: onnxpb.DataType_FLOAT}
	if _, integers := any(values).([]int32); integers {
		region.Element = onnxpb.DataType_INT32
	}
	for _, size := range shape {
		region.Shape = append(region.Shape, int64(size))
	}
	return region
}

func newPagedLayer(t testing.TB, shape pagedShape, blocks, threads int) *pagedLayer {
	device, err := ort.Start(t.Context(), orttest.Source(t), "cpu")
	require.NoError(t, err)
	allocator, err := ort.NewAllocator(device)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, allocator.Close()) })
	l, r := &pagedLayer{TB: t, pagedShape: shape, allocator: allocator, threads: threads}, newRandom()
	l.blockSize = max(l.blockSize, 32)
	words := l.headSize
	if l.narrow {
		words = l.headSize/2 + 1
	}
	for i := range l.caches {
		l.caches[i] = regionOf(l, slices.Repeat([]float32{float32(math.NaN())}, blocks*l.blockSize*l.kvHeads*words), blocks, l.blockSize, l.kvHeads, words)
	}
	for _, block := range newRandom().Perm(blocks) {
		l.freeBlocks = append(l.freeBlocks, int32(block))
	}
	if pairs, positions := l.headSize/2-l.still, min(4096, blocks*l.blockSize); l.rotary {
		for range positions * pairs {
			sin, cos := math.Sincos(2 * math.Pi * r.Float64())
			l.cos, l.sin = append(l.cos, float32(cos)), append(l.sin, float32(sin))
		}
		l.tables[0], l.tables[1] = regionOf(l, l.cos, positions, pairs), regionOf(l, l.sin, positions, pairs)
	}
	if l.distances > 0 {
		l.bias = newRandom().floats(l.kvHeads*l.group*l.distances, 2)
		l.tables[2] = regionOf(l, l.bias, l.kvHeads*l.group, l.distances)
	}
	return l
}

// newHistory takes blocks for so many random tokens.
func (l *pagedLayer) newHistory(r random, tokens int) *history {
	h := &history{}
	for range tokens {
		h.queries = append(h.queries, r.floats(l.width(), 1))
		h.keys, h.values = append(h.keys, r.floats(l.kvWidth(), 1)), append(h.values, r.floats(l.kvWidth(), 1))
	}
	count := (tokens + l.blockSize - 1) / l.blockSize
	h.blocks, l.freeBlocks = slices.Clone(l.freeBlocks[:count]), l.freeBlocks[count:]
	return h
}

// open makes a session for tensors like these. One with no buffer is omitted.
func (l *pagedLayer) open(op string, inputs, outputs []ort.Region) boundNode {
	operator := &onnxpb.Node{Domain: new("ortserve"), OpType: &op}
	with := map[string]int{"heads": l.kvHeads * l.group, "window": l.window}
	if !l.source {
		with["causal"] = 1
	}
	if l.narrow {
		with["bits"] = 16
	}
	for name, value := range with {
		operator.Attribute = append(operator.Attribute, &onnxpb.Attribute{Name: &name, Type: onnxpb.Attribute_INT.Enum(), I: new(int64(value))})
	}
	operator.Attribute = append(operator.Attribute, &onnxpb.Attribute{Name: new("scale"), Type: onnxpb.Attribute_FLOAT.Enum(), F: new(l.scale())})
	graph := &onnxpb.Graph{Name: &op, Node: []*onnxpb.Node{operator}}
	for i, input := range inputs {
		name := ""
		if input.Buffer != nil {
			name = "x" + strconv.Itoa(i)
			graph.Input = append(graph.Input, declared(name, input.Element))
		}
		operator.Input = append(operator.Input, name)
	}
	for i, output := range outputs {
		name := "y" + strconv.Itoa(i)
		graph.Output, operator.Output = append(graph.Output, declared(name, output.Element)), append(operator.Output, name)
	}
	model, err := proto.Marshal(&onnxpb.Model{
		IrVersion: new(int64(10)), Graph: graph,
		OpsetImport: []*onnxpb.OperatorSet{{Version: new(int64(22))}, {Domain: new("ortserve"), Version: new(int64(1))}},
	})
	require.NoError(l, err)
	session, err := ort.OpenBytes(model, ort.SessionOptions{Threads: l.threads, Kernels: true})
	require.NoError(l, err)
	binding, err := session.NewBinding()
	require.NoError(l, err)
	l.Cleanup(func() {
		assert.NoError(l, binding.Close())
		assert.NoError(l, session.Close())
	})
	return boundNode{l, binding}
}

func (n boundNode) bind(inputs, outputs []ort.Region) boundNode {
	for i, input := range inputs {
		if input.Buffer != nil {
			require.NoError(n, n.Input("x"+strconv.Itoa(i), input))
		}
	}
	for i, output := range outputs {
		require.NoError(n, n.Binding.Output("y"+strconv.Itoa(i), output))
	}
	return n
}

// write stores a source.
func (l *pagedLayer) write(h *history) {
	rows := func(x [][]float32) ort.Region { return regionOf(l, slices.Concat(x...), len(x), l.kvWidth()) }
	inputs := []ort.Region{rows(h.keys), rows(h.values), l.caches[0], l.caches[1], regionOf(l, h.blocks, 1, len(h.blocks))}
	require.NoError(l, l.open("WriteCache", inputs, l.caches[:]).bind(inputs, l.caches[:]).Run())
}

// prepare binds a step, and returns the memory of its results.
func (l *pagedLayer) prepare(rows ...chunk) []float32 {
	var queries, keys, values []float32
	starts, pasts, table, tableWidth := []int32{0}, []int32{}, []int32{}, 0
	for _, row := range rows {
		tableWidth = max(tableWidth, len(row.blocks))
	}
	for _, row := range rows {
		for token := row.past; token < row.end; token++ {
			if queries = append(queries, row.queries[token]...); l.packed {
				queries = append(append(queries, row.keys[token]...), row.values[token]...)
			} else if !l.source {
				keys, values = append(keys, row.keys[token]...), append(values, row.values[token]...)
			}
		}
		starts, pasts = append(starts, starts[len(pasts)]+int32(row.end-row.past)), append(pasts, int32(row.past))
		if l.source {
			pasts[len(pasts)-1] = int32(len(row.keys))
		}
		table = append(append(table, row.blocks...), slices.Repeat([]int32{-1}, tableWidth-len(row.blocks))...)
	}
	tokens := int(starts[len(rows)])
	inputs := append([]ort.Region{
		regionOf(l, queries, tokens, len(queries)/tokens), {}, {}, l.caches[0], l.caches[1],
		regionOf(l, starts, len(starts)), regionOf(l, pasts, len(rows)), regionOf(l, table, len(rows), tableWidth),
	}, l.tables[:]...)
	l.blockTable = ort.Elements[int32](inputs[7].Buffer)
	if keys != nil {
		inputs[1], inputs[2] = regionOf(l, keys, tokens, l.kvWidth()), regionOf(l, values, tokens, l.kvWidth())
	}
	outputs := []ort.Region{regionOf(l, make([]float32, tokens*l.width()), tokens, l.width())}
	if !l.source {
		outputs = append(outputs, l.caches[:]...)
	}
	if l.attention.Binding == nil {
		l.attention = l.open("PagedAttention", inputs, outputs)
	}
	l.attention.bind(inputs, outputs)
	return ort.Elements[float32](outputs[0].Buffer)
}

// run returns the results of each row's tokens, one after another.
func (l *pagedLayer) run(rows ...chunk) (results [][]float32) {
	y := l.prepare(rows...)
	require.NoError(l, l.attention.Run())
	for _, row := range rows {
		size := (row.end - row.past) * l.width()
		results, y = append(results, slices.Clone(y[:size])), y[size:]
	}
	return results
}
