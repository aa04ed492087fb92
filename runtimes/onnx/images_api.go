package onnx

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	logitsOutput = "logits"
	// labelCost is the bytes that a label and its score take, in their tensors and as JSON.
	labelCost = 256
)

var errNoTokenizer = v2.Errorf(v2.Invalid, "this model reads only images, and has no tokenizer")

func (in *images) TextInfo() codecs.TextInfo {
	if in.labels != nil {
		return codecs.TextInfo{Task: codecs.TaskImageClassification, Limits: in.limits}
	}
	return codecs.TextInfo{Task: codecs.TaskImageFeatureExtraction, Limits: in.limits}
}

func (*images) Tokenize(context.Context, string, bool) ([]codecs.TokenSpan, error) {
	return nil, errNoTokenizer
}

func (*images) Detokenize(context.Context, []int32) (string, []string, error) {
	return "", nil, errNoTokenizer
}

// Perceive implements [resolve.Perceiver].
func (in *images) Perceive(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	if in.labels != nil {
		return in.classify(ctx, call)
	}
	for _, name := range []string{"pool", "normalize"} {
		if params.ValueOf[bool](call.Parameters, name) {
			return nil, codecs.Refuse(name, "an ONNX graph's outputs are returned as they are")
		}
	}
	reply, err := in.run(ctx, call.Inputs, v2.InferRequest{}, nil)
	if err != nil {
		return nil, err
	}
	if err := v2.ChargeReply(ctx, arrays.NestedCost(reply.Outputs), "send fewer images, or ask for binary tensors over V2"); err != nil {
		return nil, err
	}
	outputs := map[string]any{}
	for _, output := range reply.Outputs {
		if outputs[output.Name], err = arrays.Nested(output); err != nil {
			return nil, err
		}
	}
	value, err := json.Marshal(outputs)
	return &codecs.Result{Value: value}, err
}

func (in *images) classify(ctx context.Context, call resolve.MediaCall) (*codecs.Result, error) {
	count := min(params.ValueOf[int](call.Parameters, "top_k"), len(in.labels))
	if err := v2.ChargeReply(ctx, int64(len(call.Inputs)*count)*labelCost, "send fewer images, or lower top_k"); err != nil {
		return nil, err
	}
	reply, err := in.run(ctx, call.Inputs, v2.InferRequest{Outputs: []v2.RequestedOutput{{Name: logitsOutput}}}, nil)
	if err != nil {
		return nil, err
	}
	output, err := arrays.Convert(reply.Outputs[0], v2.FP32)
	if err != nil {
		return nil, err
	}
	logits, err := v2.Values[float32](output)
	if err != nil || len(logits) != len(call.Inputs)*len(in.labels) {
		return nil, v2.Errorf(v2.Internal, "%s names %d labels, but the graph's logits have shape %v", modelConfigFile, len(in.labels), output.Shape)
	}
	function := cmp.Or(tasks.ScoreFunction(params.ValueOf[string](call.Parameters, "function_to_apply")), tasks.DefaultFunction(in.config.Problem, len(in.labels)))
	result := &codecs.Result{Readings: make([]codecs.Reading, len(call.Inputs))}
	for i := range call.Inputs {
		result.Output = append(result.Output, tasks.Best(tasks.Apply(function, logits[i*len(in.labels):][:len(in.labels)]), in.labels, count))
	}
	return result, nil
}
