package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/ortserve/ortserve/codecs/arrays"
	v2 "github.com/ortserve/ortserve/v2"
)

func generatesText(outputs []v2.TensorMetadata) bool {
	return slices.ContainsFunc(outputs, func(output v2.TensorMetadata) bool { return output.Name == "generated_text" })
}

// inferOnce sends the request's text to a model that generates none.
func inferOnce(ctx context.Context, client v2.Service, model *v2.ModelMetadata, request *v2.InferRequest) (*v2.InferResponse, error) {
	at := slices.IndexFunc(model.Inputs, func(input v2.TensorMetadata) bool { return input.Datatype == v2.Bytes })
	if at < 0 {
		return nil, fmt.Errorf("model %q takes no text: POST its tensors to /v2/models/%[1]s/infer; GET /v2/models/%[1]s lists them", model.Name)
	}
	input := &request.Inputs[0]
	input.Name, input.Shape = model.Inputs[at].Name, slices.Repeat([]int64{1}, len(model.Inputs[at].Shape))
	request.Outputs = nil
	return client.Infer(ctx, request)
}

// printOutputs prints a pipeline's JSON if there is any, since that holds the
// whole answer, and otherwise a line for each output.
func printOutputs(out io.Writer, outputs []v2.Tensor) error {
	var lines []string
	for _, output := range outputs {
		elements, err := arrays.Elements(output)
		if err != nil {
			return err
		}
		if output.Parameters["content_type"] == "hg_jsonlist" {
			lines = lines[:0]
			for _, element := range elements {
				lines = append(lines, fmt.Sprint(element))
			}
			break
		}
		line := fmt.Sprintf("%s: %v", output.Name, elements)
		if classes, found := output.Parameters["classes"]; found {
			line += fmt.Sprint(" for ", classes)
		}
		lines = append(lines, line)
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}
