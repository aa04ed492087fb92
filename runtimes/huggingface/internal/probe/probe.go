// Package probe compares each of CUDA's fast operators with the plain way to the same
// result, on the small graphs that come with a model's own.
package probe

import (
	"errors"
	"fmt"
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// tolerances are shares of a row's largest value. Rounding moves a probe by up to 0.005
// in fp16 and 0.035 in bf16, and one wrong key or a wrong layout by more than 1.
var tolerances = map[onnxpb.DataType]float64{
	onnxpb.DataType_FLOAT: 0.005, onnxpb.DataType_FLOAT16: 0.025, onnxpb.DataType_BFLOAT16: 0.15,
}

// Check is how one model's probes run and are judged.
type Check struct {
	// Float is the type of the probes' caches.
	Float     onnxpb.DataType
	Tolerance float64
	Options   ort.SessionOptions
}

// For is the check of a model that computes in this type.
func For(float onnxpb.DataType, options ort.SessionOptions) Check {
	options.RefuseFallback = true
	return Check{float, tolerances[float], options}
}

// compare runs both ways, which give rows of so many values.
func (c Check) compare(width int, plain, fast func() ([]float32, error)) error {
	want, err := plain()
	if err != nil {
		return fmt.Errorf("the plain path, which it is checked against, failed: %w", err)
	}
	got, err := fast()
	if err != nil {
		return err
	}
	return agree(want, got, width, c.Tolerance)
}

func agree(want, got []float32, width int, tolerance float64) error {
	if len(got) != len(want) || len(want) == 0 {
		return fmt.Errorf("it gave %d values, and the plain path %d", len(got), len(want))
	}
	for start := 0; start < len(want); start += width {
		var largest, worst float64
		for i := start; i < start+width; i++ {
			largest, worst = max(largest, math.Abs(float64(want[i]))), max(worst, math.Abs(float64(got[i])-float64(want[i])))
		}
		switch {
		case math.IsNaN(worst) || math.IsInf(worst, 0):
			return errors.New("it or the plain path gave a value that is NaN or infinite")
		case worst > tolerance*largest:
			return fmt.Errorf("it differs from the plain path by %.3g in row %d, whose largest value is %.3g; rounding explains %.3g",
				worst, start/width, largest, tolerance*largest)
		}
	}
	return nil
}
