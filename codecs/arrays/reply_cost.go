package arrays

import (
	"context"

	v2 "github.com/ortserve/ortserve/v2"
)

// ReplyCost is the memory that encoding and sending the results take, for [v2.ChargeReply].
func (c *Call) ReplyCost(ctx context.Context, results []v2.Tensor) (bytes int64) {
	isSent := !v2.IsInnerCall(ctx)
	for _, format := range c.formats {
		output := results[format.result]
		if isSent {
			bytes += 2 * int64(len(output.Data))
		}
		if format.topClasses > 0 && len(output.Data) > 0 {
			bytes += classificationCost(output, format.topClasses, format.port.Labels, c.hasRows(format.port))
		}
	}
	return bytes
}

func classificationCost(t v2.Tensor, k int, labels []string, byRow bool) int64 {
	// A score is widened and has a place in an order. A class is a string, then part of a tensor, then sent.
	const scoreBytes, classBytes, textCopies = 16, 128, 3
	scores, rows := int64(len(t.Data)/t.Datatype.Size()), int64(1)
	if byRow && len(t.Shape) > 0 {
		rows = t.Shape[0]
	}
	longest := 0
	for _, label := range labels {
		longest = max(longest, len(label))
	}
	return scores*scoreBytes + rows*min(int64(k), scores/rows)*int64(classBytes+textCopies*longest)
}
