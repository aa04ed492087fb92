package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/onnx/internal/rowflow"
	"github.com/ortserve/ortserve/runtimes/setting"
)

// batchPolicy says whether and how calls share a run.
type batchPolicy struct {
	// maxSize counts calls, or rows under byRows. It is 0 without batching.
	maxSize int
	byRows  bool
	delay   time.Duration
	// A batch of one of the preferred sizes does not wait.
	preferred []int
	// shared is false where only a caller's own rows may run together.
	shared bool
	// imagesOnly has a call of plain tensors run alone.
	imagesOnly bool
	// sharedScales says that the settings accept answers that depend on a batch's quantization.
	sharedScales bool
	// inputs counts the required ones. A call with more runs alone.
	inputs int
	// hasRows says that every tensor leads with a variable dimension.
	hasRows bool
}

func (g *graph) batchPolicy(s *arrays.Signature, spec runtimes.Spec, settings settings, logger *slog.Logger) batchPolicy {
	obstacle := shapeObstacle(s)
	policy := batchPolicy{inputs: len(requiredInputs(s)), hasRows: obstacle == nil}
	switch {
	case spec.MaxBatchSize <= 0 || spec.MaxBatchSize == 1 && !spec.BatchByRows:
		if spec.MaxBatchTime > 0 {
			setting.Report(logger, "max_batch_time", "batching also needs max_batch_size above 1")
		}
		return policy
	case spec.MaxBatchTime <= 0 && !spec.BatchByRows:
		setting.Report(logger, "max_batch_size", "batching also needs max_batch_time above 0")
		return policy
	case obstacle != nil:
		reportUnbatched(logger, obstacle)
		return policy
	}
	policy.maxSize, policy.byRows, policy.delay, policy.preferred = spec.MaxBatchSize, spec.BatchByRows, spec.MaxBatchTime, spec.PreferredBatchSizes
	if policy.maxSize == 1 || spec.RunAlone {
		return policy
	}
	policy.sharedScales = settings.batchQuantized && g.Uses("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
	if obstacle = g.flowObstacle(s, policy.sharedScales); obstacle != nil {
		reportUnbatched(logger, obstacle)
	}
	policy.shared = obstacle == nil
	return policy
}

// imagePolicy lets the images that wait share a run, though the settings ask for no batching. None waits for another.
func (g *graph) imagePolicy(s *arrays.Signature, unbatched batchPolicy, logger *slog.Logger) batchPolicy {
	obstacle := shapeObstacle(s)
	if obstacle == nil {
		obstacle = g.flowObstacle(s, false)
	}
	if obstacle != nil {
		logger.Info("images run one by one", "reason", obstacle)
		return unbatched
	}
	return batchPolicy{maxSize: imageBatch, shared: true, imagesOnly: true, inputs: unbatched.inputs, hasRows: true}
}

func reportUnbatched(logger *slog.Logger, cause error) {
	setting.Report(logger, "max_batch_size", "calls run one by one, because "+cause.Error())
}

// shapeObstacle is nil if the required inputs and all outputs lead with a variable dimension.
func shapeObstacle(s *arrays.Signature) error {
	inputs := requiredInputs(s)
	if len(inputs) == 0 {
		return errors.New("the graph has no required input")
	}
	for _, port := range slices.Concat(inputs, s.Outputs) {
		if port.AnyRank || port.Optional {
			return fmt.Errorf("the shape of %q is not known", port.Name)
		}
		if shape := port.GraphShape(); len(shape) == 0 || shape[0] != -1 {
			return fmt.Errorf("%q has shape %v, with no variable first dimension", port.Name, shape)
		}
	}
	return nil
}

// anyLength stands for each variable dimension but the first. It is prime, so
// that a reshape keeps the rows apart only if it would at every length.
const anyLength = 251

// flowObstacle is nil if the graph makes each output row from one input row.
func (g *graph) flowObstacle(s *arrays.Signature, sharedScales bool) error {
	options := rowflow.Options{Inputs: map[string][]int64{}, SharedScales: sharedScales}
	for _, port := range requiredInputs(s) {
		options.Inputs[port.Name] = filledShape(port.GraphShape(), -1, anyLength)
	}
	flow := rowflow.Follow(g.Model, options)
	for _, port := range s.Outputs {
		if err := flow.Obstacle(port.Name); err != nil {
			return err
		}
	}
	return nil
}

// reportedSize is the max_batch_size of Triton's configuration, from which its
// tools learn that the first dimension counts rows. Triton too works that out
// for a model whose settings list no tensors, but here no limit comes with it.
// Those tools could not call a vector input that is left with no dims.
func (p batchPolicy) reportedSize(s *arrays.Signature, spec runtimes.Spec) int {
	if p.hasRows && !spec.ExactInputs && !spec.ExactOutputs && !slices.ContainsFunc(s.Inputs, isRequiredVector) {
		return cmp.Or(p.maxSize, math.MaxInt32)
	}
	return p.maxSize
}

func isRequiredVector(port arrays.Port) bool { return !port.Optional && len(port.Shape) == 1 }

// take says how many of the waiting calls, of these sizes, run together now. It
// is 0 while they wait for more. overdue says that the first has waited out the delay.
//
// As in Triton, that is the largest preferred batch, unless the delay has
// passed: then it is all that fit.
func (p batchPolicy) take(sizes []int, overdue bool) int {
	largest := p.maxSize
	if len(p.preferred) > 0 {
		largest = slices.Max(p.preferred)
	}
	fit, best, total := 0, 0, 0
	for _, size := range sizes {
		if best == 0 && total+size > largest {
			best = fit
		}
		if total+size > p.maxSize {
			break
		}
		if fit, total = fit+1, total+size; slices.Contains(p.preferred, total) {
			best = fit
		}
	}
	switch {
	case overdue && p.delay > 0:
		return fit
	case best > 0:
		return best
	case total >= largest || p.delay == 0:
		return fit
	}
	return 0
}
