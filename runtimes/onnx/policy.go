package onnx

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/setting"
)

// batchPolicy says whether and how calls share a run.
type batchPolicy struct {
	// maxSize counts calls, or rows under byRows. It is 0 without batching.
	maxSize int
	byRows  bool
	delay   time.Duration
	// shared is false where only a caller's own rows may run together.
	shared bool
	// inputs counts the required ones. A call with more runs alone.
	inputs int
	// hasRows says that every tensor leads with the batch dimension.
	hasRows bool
}

func (g *graph) batchPolicy(s *arrays.Signature, spec runtimes.Spec, settings settings, logger *slog.Logger) batchPolicy {
	obstacle := batchObstacle(s)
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
		setting.Report(logger, "max_batch_size", "calls run one by one, because "+obstacle.Error())
		return policy
	}
	policy.maxSize, policy.byRows, policy.delay = spec.MaxBatchSize, spec.BatchByRows, spec.MaxBatchTime
	policy.shared = policy.maxSize > 1
	operator := g.FindOperator("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
	if policy.shared && operator != "" && !settings.batchQuantized {
		setting.Report(logger, "max_batch_size", "calls run one by one, because "+operator+
			" takes its scale from the whole batch, so callers would change each other's answers; set batch_quantized to accept that")
		policy.shared = false
	}
	return policy
}

// batchObstacle is nil if the required inputs and all outputs lead with one
// variable dimension.
func batchObstacle(s *arrays.Signature) error {
	inputs := requiredInputs(s)
	if len(inputs) == 0 {
		return errors.New("the graph has no required input")
	}
	var batchName string
	for _, port := range slices.Concat(inputs, s.Outputs) {
		if port.AnyRank || port.Optional {
			return fmt.Errorf("the shape of %q is not known", port.Name)
		}
		if len(port.Shape) == 0 || port.Shape[0] != -1 {
			return fmt.Errorf("%q has shape %v, with no variable first dimension", port.Name, port.Shape)
		}
		if len(port.DimNames) == 0 || port.DimNames[0] == "" {
			continue
		}
		if name := port.DimNames[0]; batchName != "" && name != batchName {
			return fmt.Errorf("%q leads with the dimension %q, not %q", port.Name, name, batchName)
		}
		batchName = port.DimNames[0]
	}
	return nil
}
