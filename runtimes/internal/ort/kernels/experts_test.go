package kernels_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	v2 "github.com/ortserve/ortserve/v2"
)

// mixture is a layer of experts, with what makes its scores and its shared expert's.
type mixture struct {
	graph.Mixture
	router, sharedRouter weights.Tensor
}

func (r random) mixture(experts, picks, width, inner int) mixture {
	m := mixture{Mixture: graph.Mixture{Activation: "silu", Picks: picks}, router: r.linear(width, experts).Weight}
	for range experts {
		m.Gate, m.Up = append(m.Gate, r.linear(width, inner).Weight), append(m.Up, r.linear(width, inner).Weight)
		m.Down = append(m.Down, r.linear(inner, width).Weight)
	}
	return m
}

func (m mixture) width() int { return m.router.Shape()[1] }

// forward has x itself stand for the shared expert's result.
func (m mixture) forward(b *graph.Builder) {
	x := b.Input("x", b.Float, "rows", m.width())
	if m.Scores = b.Scores(x, m.router); m.sharedRouter != nil {
		m.Shared, m.SharedScore = x, b.Scores(x, m.sharedRouter)
	}
	b.Output("y", b.Mix(x, m.Mixture), b.Float, "rows", m.width())
}

var exactActivations = map[string]func(float64) float64{
	"silu": func(x float64) float64 { return x / (1 + math.Exp(-x)) },
	"relu": func(x float64) float64 { return max(x, 0) },
	"gelu_pytorch_tanh": func(x float64) float64 {
		return x * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) / 2
	},
}

// exact follows the definition, a row at a time.
func (m mixture) exact(t *testing.T, x []float32) (y []float64) {
	times := func(matrix weights.Tensor, x []float64) (y []float64) {
		values, err := weights.ReadAll(matrix)
		require.NoError(t, err)
		for row := range slices.Chunk(values, len(x)) {
			var sum float64
			for i, weight := range row {
				sum += float64(weight) * x[i]
			}
			y = append(y, sum)
		}
		return y
	}
	for values := range slices.Chunk(x, m.width()) {
		row, sums, order := make([]float64, m.width()), make([]float64, m.width()), make([]int, len(m.Gate))
		for i, value := range values {
			row[i] = float64(value)
		}
		scores, total := times(m.router, row), 0.0
		for i := range order {
			order[i] = i
		}
		slices.SortFunc(order, func(i, j int) int { return cmp.Compare(scores[j], scores[i]) })
		for rank, expert := range order {
			if rank < m.Picks || !m.Normalizes {
				total += math.Exp(scores[expert])
			}
		}
		for _, expert := range order[:m.Picks] {
			inner, share := times(m.Up[expert], row), math.Exp(scores[expert])/total
			for i, gate := range times(m.Gate[expert], row) {
				inner[i] *= exactActivations[m.Activation](gate)
			}
			if m.Scales != nil {
				share = times(m.Scales, []float64{share})[expert]
			}
			for i, result := range times(m.Down[expert], inner) {
				sums[i] += share * result
			}
		}
		if m.sharedRouter != nil {
			share := 1 / (1 + math.Exp(-times(m.sharedRouter, row)[0]))
			for i := range sums {
				sums[i] += share * row[i]
			}
		}
		y = append(y, sums...)
	}
	return y
}

// mixtures has one of each kind.
func mixtures() map[string]mixture {
	r := newRandom()
	plain, shared, scaled, rectified := r.mixture(5, 2, 70, 37), r.mixture(9, 3, 64, 128), r.mixture(6, 2, 96, 48), r.mixture(3, 3, 33, 40)
	shared.Normalizes, shared.sharedRouter = true, r.linear(64, 1).Weight
	scaled.Normalizes, scaled.Activation, scaled.Scales = true, "gelu_pytorch_tanh", r.tensor(1, 6)
	rectified.Activation = "relu"
	return map[string]mixture{"plain": plain, "shared": shared, "scaled": scaled, "rectified": rectified}
}

// ONNX Runtime's operators are those of a CUDA graph, so this checks its arithmetic too.
func TestAMixtureFollowsItsDefinition(t *testing.T) {
	for name, m := range mixtures() {
		x := newRandom().floats(130*m.width(), 1)
		want := m.exact(t, x)
		// Three products in a row each add the error of one.
		for bits, tolerance := range map[int]float64{0: 1e-5, 8: 0.03, 4: 0.17} {
			check := func(t *testing.T, ours bool) {
				s := newSubject(t, ours, bits)
				session := s.open(m.forward)
				assert.Less(t, relativeError(want, s.apply(session, x, m.width())), tolerance)
				if ours {
					assert.Empty(t, s.apply(session, nil, m.width()))
				}
			}
			t.Run(fmt.Sprint(name, bits, "/library"), func(t *testing.T) { check(t, false) })
			eachInstructionSet(t, fmt.Sprint(name, bits), func(t *testing.T) { check(t, true) })
		}
	}
}

func TestARowsExpertsGiveTheSameInAnyCompany(t *testing.T) {
	const rows = 130
	m := mixtures()["shared"]
	width := m.width()
	for _, target := range []graph.Target{{}, {Weights: onnxpb.DataType_BFLOAT16}, {Weights: onnxpb.DataType_FLOAT16}, {Bits: 8}, {Bits: 4}} {
		eachInstructionSet(t, fmt.Sprint(target.Weights, target.Bits), func(t *testing.T) {
			s := newSubject(t, true, target.Bits)
			s.target.Weights = target.Weights
			session, x := s.open(m.forward), newRandom().floats(rows*width, 1)
			x[3], x[2*width-1] = float32(math.NaN()), float32(math.Inf(1))
			clear(x[2*width:][:width])
			together := s.apply(session, x, width)
			assert.False(t, slices.ContainsFunc(together[:2*width], func(y float32) bool { return !encoder.IsNotFinite(y) }), "a fault is hidden")
			for row, count := 2, 1; row < rows; row, count = row+count, count%9+1 {
				end := min(row+count, rows) * width
				require.Equal(t, s.apply(session, x[row*width:end], width), together[row*width:end])
			}
		})
	}
}

func TestCalibrationSuitsEachExpert(t *testing.T) {
	const width, inner, rows = 64, 96, 300
	r := newRandom()
	m := r.mixture(4, 2, width, inner)
	// Each expert has loud inputs of its own to its last layer.
	for expert, up := range m.Up {
		values, err := weights.ReadAll(up)
		require.NoError(t, err)
		down, err := weights.ReadAll(m.Down[expert])
		require.NoError(t, err)
		for input := 5 * expert; input < inner; input += 24 {
			for i := range width {
				values[input*width+i] *= 30
				down[i*inner+input] /= 30
			}
		}
		m.Up[expert], m.Down[expert] = weights.Of(values, inner, width), weights.Of(down, width, inner)
	}
	sample, x := r.floats(rows*width, 1), r.floats(rows*width, 1)
	for _, activation := range []string{"silu", "relu"} {
		m.Activation = activation
		want := m.exact(t, x)
		for _, ours := range []bool{true, false} {
			errorWith := func(calibration *graph.Calibration) float64 {
				s := newSubject(t, ours, 4)
				s.target.Calibration = calibration
				return relativeError(want, s.apply(s.open(m.forward), x, width))
			}
			calibration, _ := rehearse(t, m.forward, width, sample)
			with, without := errorWith(calibration), errorWith(nil)
			assert.Less(t, with, 0.9*without, "%s, our operators: %t", activation, ours)
		}
	}
}

func TestMalformedNodesOfAMixtureFailTheRun(t *testing.T) {
	s := newSubject(t, true, 0)
	s.options.Observed = make([]float32, 2*32*32)
	table := func(columns int64, values ...int32) v2.Tensor {
		return v2.NewTensor("", []int64{int64(len(values)) / columns, columns}, values)
	}
	// It has two experts.
	product := func(rows int64, batches ...int32) node {
		with := map[string]int64{"outputs": 32, "format": int64(onnxpb.DataType_FLOAT)}
		return node{"Product", with, []v2.Tensor{zeros(rows, 8), words(2, 2, 8, 16), {}, {}, table(3, batches...)}}
	}
	require.NoError(t, product(3, 0, 0, 1, 1, 1, 2).run(s))
	for _, c := range []struct {
		node
		want string
	}{
		{product(1, 2, 0, 1), "batch.expert < experts"},
		{product(1, -1, 0, 1), "batch.expert >= 0"},
		{product(2, 0, 1, 1), "batch.first == batches->rows"},
		{product(49, 0, 0, 49), "most_batch_rows"},
		{product(1, 0, 0, 2), "batches->rows == rows"},
		{node{"Quantize", nil, []v2.Tensor{zeros(1, 32), zeros(2, 32), table(3, 2, 0, 1)}}, "batch.expert < experts"},
		{node{"Observe", nil, []v2.Tensor{zeros(1, 32), table(3, 2, 0, 1)}}, "batch.expert < experts"},
		{node{"Dispatch", nil, []v2.Tensor{zeros(1, 8), table(2, 0, 2)}}, "place[i] < places->elements"},
		{node{"Dispatch", nil, []v2.Tensor{zeros(2, 8), table(2, 0, 1)}}, "x->shape[0] == places->shape[0]"},
		{node{"Combine", nil, []v2.Tensor{zeros(2, 8), table(2, 0, 1), zeros(1)}}, "shares->elements"},
		{node{"Combine", nil, []v2.Tensor{zeros(2, 8), table(2, 0, 1), zeros(2), zeros(1, 8)}}, "scores->elements"},
	} {
		require.ErrorContains(t, c.run(s), c.want)
	}
}
