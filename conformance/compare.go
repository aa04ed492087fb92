package conformance

import (
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

// modelTolerance is the relative difference allowed between two runs of a real
// model, whose sums may be ordered by the batch it lands in. Echo models get none.
const modelTolerance = 1e-3

// sameOutputs compares names and datatypes and, if asked, shapes and values.
func sameOutputs(want, got *wire.Reply, values bool) error {
	if len(got.Outputs) != len(want.Outputs) {
		return fmt.Errorf("%d outputs, not %d", len(got.Outputs), len(want.Outputs))
	}
	for _, expected := range want.Outputs {
		output, ok := got.Output(expected.Name)
		if !ok {
			return fmt.Errorf("output %q is missing", expected.Name)
		}
		if !values {
			expected.Shape, expected.Values = output.Shape, output.Values
		}
		if err := sameTensor(expected, output, modelTolerance); err != nil {
			return err
		}
	}
	return nil
}

func sameTensor(want, got wire.Tensor, tolerance float64) error {
	switch {
	case got.Datatype != want.Datatype:
		return fmt.Errorf("%q has datatype %q, not %s", got.Name, got.Datatype, want.Datatype)
	case !slices.Equal(got.Shape, want.Shape):
		return fmt.Errorf("%q has shape %v, not %v", got.Name, got.Shape, want.Shape)
	case len(got.Values) != len(want.Values):
		return fmt.Errorf("%q has %d elements, not %d", got.Name, len(got.Values), len(want.Values))
	}
	for i, value := range got.Values {
		if !sameElement(want.Values[i], value, tolerance) {
			return fmt.Errorf("element %d of %q is %s, not %s", i, got.Name, show(value), show(want.Values[i]))
		}
	}
	return nil
}

func sameElement(want, got any, tolerance float64) bool {
	a, wantFloat := want.(float64)
	b, gotFloat := got.(float64)
	switch {
	case !wantFloat || !gotFloat:
		return show(want) == show(got)
	case a == b, math.IsNaN(a) && math.IsNaN(b):
		return true
	default:
		return !math.IsInf(a, 0) && math.Abs(a-b) <= tolerance*max(1e-2, math.Abs(a))
	}
}

func show(value any) string {
	if text, ok := value.(string); ok {
		return fmt.Sprintf("%q", text)
	}
	return fmt.Sprint(value)
}

// checkElements fails on the first element that is not of the tensor's datatype.
func checkElements(t wire.Tensor) error {
	for i, value := range t.Values {
		if !wire.Fits(t.Datatype, value) {
			return fmt.Errorf("%q is %s, but its element %d is %s", t.Name, t.Datatype, i, show(value))
		}
	}
	return nil
}

// fitsShape compares a shape with a declared one, in which -1 is any size.
func fitsShape(declared, shape []int64) bool {
	return slices.EqualFunc(declared, shape, func(want, got int64) bool { return want == -1 || want == got })
}
