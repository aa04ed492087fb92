package tensors

import (
	"encoding/json"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// ValueOutput is the V2 output that carries a handler's value. It spreads a list
// over its elements, as MLServer does.
func ValueOutput(value json.RawMessage) (v2.Tensor, error) {
	var elements []json.RawMessage
	if json.Unmarshal(value, &elements) != nil || elements == nil {
		elements = []json.RawMessage{value}
	}
	tensor, err := jsonList(elements)
	if err != nil {
		return tensor, fmt.Errorf("encoding the handler's value: %w", err)
	}
	tensor.Name, tensor.Parameters = pipelineOutput.name, pipelineOutput.parameters()
	return tensor, nil
}

// onlyValue is the reply of a model that generates nothing, once a handler has given a value.
func onlyValue(result *codecs.Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	value, err := ValueOutput(result.Value)
	if err != nil {
		return nil, err
	}
	reply := &v2.InferResponse{}
	if parameters := replyParameters(result); len(parameters) > 0 {
		reply.Parameters = parameters
	}
	if len(requested) == 0 {
		reply.Outputs = []v2.Tensor{value}
	}
	for _, output := range requested {
		switch output.Name {
		case value.Name:
			reply.Outputs = append(reply.Outputs, value)
		case textOutput.name:
			reply.Outputs = append(reply.Outputs, v2.NewBytesTensor(output.Name, []int64{1}, codecs.ValueTexts(result.Value, 1, codecs.TextKey(codecs.TaskTextGeneration))))
		default:
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model's handler gives %s", quote.Value(output.Name), value.Name)
		}
	}
	return reply, nil
}

// ValueMetadata describes [ValueOutput].
func ValueMetadata() []v2.TensorMetadata { return []v2.TensorMetadata{pipelineOutput.metadata(0)} }
