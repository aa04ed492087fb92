package onnx

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

// tryBatching holds the trial on made-up calls of these shapes, with rows of
// their own. If the graph refuses them, the first real batch is the trial.
func (m *model) tryBatching(ctx context.Context, shapes map[string][]int64) {
	ctx, cancel := context.WithTimeout(ctx, warmUpTimeout)
	defer cancel()
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Every load must reach the same verdict.
	for _, size := range m.trialSizes(shapes) {
		if members, err := m.makeUpBatch(shapes, size, random); err == nil && m.scheduler.shares() {
			m.scheduler.try(ctx, members)
		}
	}
}

// trialSizes are the lengths of the axes that shapes leaves variable. A graph may
// take another way at 1, where it can squeeze an axis. Both are the warm-up's,
// since a short input that a graph trims to nothing makes GRU abort the process.
func (m *model) trialSizes(shapes map[string][]int64) []int64 {
	for _, port := range requiredInputs(m.signature) {
		if shapes[port.Name] == nil && slices.Contains(port.Shape[1:], -1) {
			return []int64{1, roomySize}
		}
	}
	return []int64{1}
}

func (m *model) makeUpBatch(shapes map[string][]int64, size int64, random *rand.Rand) (members []*member, _ error) {
	for _, rows := range []int64{1, 2} {
		own := map[string][]int64{}
		for _, port := range requiredInputs(m.signature) {
			own[port.Name] = filledShape(port.Shape, rows, size)
			if shape, given := shapes[port.Name]; given {
				own[port.Name] = withRows(shape, rows)
			}
		}
		// The second call's numbers are larger, so that a statistic of both differs from the first's.
		call, err := m.makeUpCall(own, size, variedElements(random, float64(rows*rows)))
		if err != nil {
			return nil, err
		}
		members = append(members, &member{job: job{inputs: call.Inputs, outputs: call.Outputs, rows: rows}})
	}
	return members, nil
}

// variedElements keeps integers to 0 and 1, which suit ids and masks alike.
func variedElements(random *rand.Rand, scale float64) elementMaker {
	texts := []string{"text", "Where is my parcel?", "a b", "the old mill stood by the river"}
	return func(datatype v2.Datatype, shape []int64, count int) (v2.Tensor, error) {
		if datatype == v2.Bytes {
			elements := make([]string, count)
			for i := range elements {
				elements[i] = texts[random.IntN(len(texts))]
			}
			return v2.NewBytesTensor("", shape, elements), nil
		}
		numbers := make([]float32, count)
		for i := range numbers {
			if _, isFloat := tolerances[datatype]; isFloat {
				numbers[i] = float32(scale * random.Float64())
			} else if random.IntN(4) > 0 {
				numbers[i] = 1
			}
		}
		return arrays.Convert(v2.NewTensor("", shape, numbers), datatype)
	}
}

// try runs the calls alone and together, and reports whether they may share
// runs. Other answers end batching; a call that fails alone decides nothing.
func (s *scheduler) try(ctx context.Context, members []*member) bool {
	alone := make([][]v2.Tensor, len(members))
	for i, m := range members {
		var err error
		if alone[i], err = s.run(ctx, m.inputs, m.outputs); err != nil {
			return false
		}
	}
	inputs, outputs := mergeJobs(members)
	together, err := s.run(ctx, inputs, outputs)
	switch {
	case err != nil && v2.KindOf(blame(err)) != v2.Invalid:
		return false
	case err != nil:
		err = fmt.Errorf("calls that ran alone failed together: %s", ort.Message(err))
	default:
		err = splitResults(together, members)
	}
	for i := 0; i < len(members) && err == nil; i++ {
		err = s.compare(alone[i], members[i].results)
	}
	if err != nil {
		s.stopSharing(fmt.Errorf("in a trial, %w", err))
		return false
	}
	s.tried.Store(true)
	return true
}

func (s *scheduler) compare(alone, together []v2.Tensor) error {
	for i, want := range alone {
		switch got := together[i]; {
		case !slices.Equal(want.Shape, got.Shape):
			return fmt.Errorf("output %q had shape %v alone and %v in a batch", want.Name, want.Shape, got.Shape)
		case !s.policy.sharedScales && !sameValues(want, got):
			return fmt.Errorf("output %q had other values in a batch than alone", want.Name)
		}
	}
	return nil
}

// tolerances allow for rounding, since kernels order their sums by the number
// of rows, and CUDA's multiply FP32 with 10 bits.
var tolerances = map[v2.Datatype]float64{v2.FP64: 1e-6, v2.FP32: 2e-3, v2.FP16: 2e-2, v2.BF16: 1e-1}

// sameValues measures floats against the largest of them.
func sameValues(a, b v2.Tensor) bool {
	tolerance, isFloat := tolerances[a.Datatype]
	if equal := bytes.Equal(a.Data, b.Data); equal || !isFloat {
		return equal
	}
	want, got, largest := floatsOf(a), floatsOf(b), 0.0
	for _, x := range want {
		if math.Abs(x) > largest && !math.IsInf(x, 0) {
			largest = math.Abs(x)
		}
	}
	return slices.EqualFunc(want, got, func(x, y float64) bool {
		return x == y || math.Abs(x-y) <= tolerance*largest || math.IsNaN(x) && math.IsNaN(y)
	})
}

func floatsOf(t v2.Tensor) []float64 {
	// An FP64 holds any float, so neither can fail.
	wide, _ := arrays.Convert(t, v2.FP64)
	values, _ := v2.Values[float64](wide)
	return values
}
