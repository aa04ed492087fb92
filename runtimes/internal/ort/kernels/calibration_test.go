package kernels_test

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

// rehearse runs the batches through an int8 graph that measures its layers' inputs.
func rehearse(t *testing.T, forward func(*graph.Builder), inputs int, batches ...[]float32) (*graph.Calibration, []float32) {
	s := newSubject(t, true, 8)
	s.target.Calibration = &graph.Calibration{}
	s.write("", forward)
	s.options.Observed = s.target.Calibration.Sums()
	session, err := ort.Open(filepath.Join(s.dir, graph.ModelFile), s.options)
	require.NoError(t, err)
	defer session.Close()
	for _, x := range batches {
		s.apply(session, x, inputs)
	}
	return s.target.Calibration, s.options.Observed
}

func sumOfLayers(layers ...graph.Linear) func(*graph.Builder) {
	return func(b *graph.Builder) {
		x := b.Input("x", b.Float, "rows", layers[0].Weight.Shape()[1])
		y := b.Linear(x, layers[0])
		for _, layer := range layers[1:] {
			y = b.Add(y, b.Linear(x, layer))
		}
		b.Output("y", y, b.Float, "rows", layers[0].Weight.Shape()[0])
	}
}

func TestAnInputsProductsAreSummedOnceOverAllRuns(t *testing.T) {
	const inputs = 70
	r := newRandom()
	x := r.floats(50*inputs, 1)
	_, sums := rehearse(t, sumOfLayers(r.linear(inputs, 40), r.linear(inputs, 40)), inputs, x[:inputs], x[inputs:])
	want := make([]float32, 3*32*32)
	for row := range slices.Chunk(x, inputs) {
		for i, v := range row {
			for j := i / 32 * 32; j < min(inputs, i/32*32+32); j++ {
				want[32*i+j%32] += v * row[j]
			}
		}
	}
	assert.InDeltaSlice(t, want, sums, 1e-4)
}

func TestCalibrationHalvesTheErrorFromLoudInputs(t *testing.T) {
	const inputs, rows = 200, 100
	r := newRandom()
	layer, x := r.linear(inputs, 48), r.floats(2*rows*inputs, 1)
	for i := 0; i < len(x); i += 40 {
		x[i] *= 30
	}
	sample, x := x[:rows*inputs], x[rows*inputs:]
	for _, ours := range []bool{true, false} {
		errorWith := func(calibration *graph.Calibration) float64 {
			s := newSubject(t, ours, 4)
			s.target.Calibration = calibration
			return relativeError(exactProduct(t, x, layer), s.apply(s.open(sumOfLayers(layer)), x, inputs))
		}
		calibration, _ := rehearse(t, sumOfLayers(layer), inputs, sample)
		assert.Less(t, errorWith(calibration), errorWith(nil)/2, "our operators: %t", ours)
	}
}

func TestATiedHeadsLargestLogitsAreExact(t *testing.T) {
	const width, rows, exact = 100, 40, 16
	for _, tokens := range []int{33, 1000} {
		r := newRandom()
		table, x := r.tensor(1, tokens, width), r.floats(rows*width, 1)
		want := exactProduct(t, x, graph.Linear{Weight: table})
		eachInstructionSet(t, fmt.Sprint(tokens), func(t *testing.T) {
			s := newSubject(t, true, 4)
			session := s.open(func(b *graph.Builder) {
				d := &graph.Decoder{Builder: b}
				b.Output("y", d.TiedHead(b.Input("x", b.Float, "rows", width), d.TiedTable(table)), b.Float, "rows", tokens)
			})
			rounded, got := newSubject(t, true, 4), s.apply(session, x, width)
			rough := rounded.apply(rounded.openLinear(graph.Linear{Weight: table}), x, width)
			for first := 0; first < len(got); first += tokens {
				order := make([]int, tokens)
				for i := range order {
					order[i] = first + i
				}
				slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(rough[j], rough[i]) })
				for rank, i := range order {
					if rank < exact {
						require.InDelta(t, want[i], got[i], 1e-4)
					} else {
						require.InDelta(t, rough[i], got[i], 0)
					}
				}
			}
			assert.Equal(t, got[len(got)-tokens:], s.apply(session, x[len(x)-width:], width), "the last row alone")
			assert.Empty(t, s.apply(session, nil, width))
			x := slices.Clone(x[:2*width])
			x[0] = float32(math.NaN())
			assert.Equal(t, got[tokens:][:tokens], s.apply(session, x, width)[tokens:], "beside a NaN")
		})
	}
}

func TestMalformedObservingAndRescoringNodesFailTheRun(t *testing.T) {
	s := newSubject(t, true, 0)
	observe := func(offset, inputs int64) node {
		return node{"Observe", map[string]int64{"offset": offset}, []v2.Tensor{zeros(2, inputs)}}
	}
	require.ErrorContains(t, observe(0, 32).run(s), "c->observed->count")
	rescore := func(token int32, x, weights v2.Tensor) node {
		return node{"Rescore", nil, []v2.Tensor{zeros(1, 20), indices(slices.Repeat([]int32{token}, 16)...), x, weights}}
	}
	s.options.Observed = make([]float32, 2*32*32)
	require.NoError(t, observe(0, 64).run(s))
	require.NoError(t, rescore(19, zeros(1, 8), zeros(1, 16, 8)).run(s))
	for want, n := range map[string]node{
		"c->with.offset >= 0":              observe(-1, 32),
		"blocks <=":                        observe(1, 33),
		"job.tokens[i] >= 0":               rescore(-1, zeros(1, 8), zeros(1, 16, 8)),
		"job.tokens[i] < logits->shape[1]": rescore(20, zeros(1, 8), zeros(1, 16, 8)),
		"x->shape[0] == logits->shape[0]":  rescore(0, zeros(2, 8), zeros(2, 16, 8)),
		"weights->elements":                rescore(0, zeros(1, 8), zeros(1, 16, 7)),
	} {
		require.ErrorContains(t, n.run(s), want)
	}
}

func TestACalibrationOfOtherLayersIsRefused(t *testing.T) {
	r := newRandom()
	calibration, _ := rehearse(t, sumOfLayers(r.linear(100, 32)), 100)
	target := newSubject(t, true, 4).target
	target.Calibration = calibration
	assert.ErrorContains(t, graph.Write(t.Context(), t.TempDir(), target, sumOfLayers(r.linear(64, 32))), "other dense layers")
}
