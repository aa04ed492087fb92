package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

func textInput(name, text string) v2.Tensor {
	input := v2.NewBytesTensor(name, []int64{1}, []string{text})
	input.Parameters = v2.Parameters{"content_type": "str"}
	return input
}

// Stream generates over V2's streaming call.
func Stream(client v2.Streamer, model string) Call {
	return func(ctx context.Context, prompt Prompt, arrived func()) (reply Reply, err error) {
		request := &v2.InferRequest{
			ModelName: model, Parameters: prompt.Parameters, Inputs: []v2.Tensor{textInput("text_inputs", prompt.Text)},
			Outputs: []v2.RequestedOutput{{Name: "generated_text"}, {Name: "generated_tokens"}},
		}
		err = client.InferStream(ctx, request, func(part *v2.InferResponse) error {
			if arrived(); len(part.Outputs) != 2 {
				return errors.New("the reply lacks generated_text and generated_tokens; try another --api")
			}
			texts, textErr := part.Outputs[0].Strings()
			counts, countErr := v2.Values[int64](part.Outputs[1])
			reply.Text += strings.Join(texts, "")
			for _, count := range counts {
				reply.Tokens += int(count)
			}
			return errors.Join(textErr, countErr)
		})
		return reply, err
	}
}

// Pipeline generates as MLServer's Hugging Face runtime needs: with one input
// for each parameter, and no stream.
func Pipeline(client v2.Service, model string) Call {
	return func(ctx context.Context, prompt Prompt, _ func()) (Reply, error) {
		request := &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{textInput("args", prompt.Text)}}
		for name, value := range prompt.Parameters {
			text, err := json.Marshal(value)
			if err != nil {
				return Reply{}, err
			}
			input := textInput(name, string(text))
			input.Parameters["content_type"] = "hg_json"
			request.Inputs = append(request.Inputs, input)
		}
		response, err := client.Infer(ctx, request)
		if err != nil {
			return Reply{}, err
		}
		var result struct {
			Text string `json:"generated_text"`
		}
		for _, output := range response.Outputs {
			if elements, _ := output.Strings(); len(elements) > 0 && json.Unmarshal([]byte(elements[0]), &result) == nil {
				return Reply{Text: result.Text}, nil
			}
		}
		return Reply{}, errors.New("the reply holds no pipeline's result; try another --api")
	}
}

// Tensors calls any model, with inputs made from its metadata: the prompt for
// text, zeros for numbers, and 1 for a size that varies.
func Tensors(ctx context.Context, client v2.Service, model string) (Call, error) {
	metadata, err := client.ModelMetadata(ctx, model, "")
	if err != nil {
		return nil, err
	}
	if len(metadata.Inputs) == 0 {
		return nil, fmt.Errorf("the metadata of %q lists no inputs to make a request from", model)
	}
	return func(ctx context.Context, prompt Prompt, _ func()) (Reply, error) {
		request := &v2.InferRequest{ModelName: model, Parameters: prompt.Parameters}
		for _, input := range metadata.Inputs {
			request.Inputs = append(request.Inputs, fill(input, prompt.Text))
		}
		_, err := client.Infer(ctx, request)
		return Reply{}, err
	}, nil
}

func fill(input v2.TensorMetadata, text string) v2.Tensor {
	shape, elements := make([]int64, len(input.Shape)), 1
	for axis, size := range input.Shape {
		shape[axis] = max(size, 1)
		elements *= int(shape[axis])
	}
	if input.Datatype == v2.Bytes {
		return v2.NewBytesTensor(input.Name, shape, slices.Repeat([]string{text}, elements))
	}
	return v2.Tensor{Name: input.Name, Datatype: input.Datatype, Shape: shape, Data: make([]byte, elements*input.Datatype.Size())}
}
