package tensors

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/predictions"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// PredictionMetadata replaces the outputs of [Metadata] for a model that answers
// as KServe's Hugging Face runtime does. For any other it is nil.
func PredictionMetadata(info codecs.TextInfo, width int) []v2.TensorMetadata {
	if !wantsPredictions(info, nil) {
		return nil
	}
	return predictions.Metadata(info, width)
}

// wantsPredictions lets a request choose either kind of reply by naming its outputs.
func wantsPredictions(info codecs.TextInfo, requested []v2.RequestedOutput) bool {
	return predictions.Cover(info.Task) && (len(requested) == 0 && info.Predictions.ByDefault ||
		slices.ContainsFunc(requested, func(r v2.RequestedOutput) bool { return r.Name == predictions.Output }))
}

// selectPredictions keeps the request's order.
func selectPredictions(info codecs.TextInfo, requested []v2.RequestedOutput) (selected []output, _ error) {
	if len(requested) == 0 {
		return convertAll(predictions.Metadata(info, 0), func(m v2.TensorMetadata) output { return output{name: m.Name} }), nil
	}
	for _, r := range requested {
		if r.Name != predictions.Output && (r.Name != predictions.OffsetsOutput || info.Task != codecs.TaskTokenClassification) {
			return nil, v2.Errorf(v2.Invalid, "output %s cannot come beside %s; ask for it in a request of its own", quote.Value(r.Name), predictions.Output)
		}
		if !hasOutput(selected, r.Name) {
			selected = append(selected, output{name: r.Name})
		}
	}
	return selected, nil
}

func (w *replyWriter) predictions(ctx context.Context, info codecs.TextInfo, result *codecs.Result) (*v2.InferResponse, error) {
	values, err := predictions.Of(ctx, info, result)
	if err != nil {
		return nil, err
	}
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(w.outputs))}
	for i, o := range w.outputs {
		if o.name == predictions.OffsetsOutput {
			shape, data := predictions.Offsets(result.Heads)
			reply.Outputs[i] = v2.NewTensor(o.name, shape, data)
		} else if reply.Outputs[i], err = predictions.Tensor(values); err != nil {
			return nil, err
		}
	}
	if parameters := replyParameters(result); len(parameters) > 0 {
		reply.Parameters = parameters
	}
	return reply, nil
}
