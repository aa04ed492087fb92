package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// Infer is the infer command.
type Infer struct {
	URL, APIKey string
	// Parameters are written NAME=VALUE.
	Parameters []string
	Chat       bool
	System     string
}

// Run sends text, or all of in for "-", and prints the answer as it arrives.
func (c *Infer) Run(ctx context.Context, model, text string, in io.Reader, out, notes io.Writer) error {
	input, err := c.input(text, in)
	if err != nil {
		return err
	}
	parameters, err := parseAssignments(c.Parameters)
	if err != nil {
		return err
	}
	request := &v2.InferRequest{ModelName: model, Parameters: parameters, Inputs: []v2.Tensor{input}}
	return explainRefusal(printAnswer(ctx, rest.NewClient(c.URL, withAPIKey(c.APIKey)...), request, out, notes))
}

func (c *Infer) input(text string, in io.Reader) (v2.Tensor, error) {
	if text == "-" {
		data, err := io.ReadAll(in)
		if err != nil {
			return v2.Tensor{}, err
		}
		text = string(data)
	}
	if !c.Chat && c.System == "" {
		return v2.NewBytesTensor("text_inputs", []int64{1}, []string{text}), nil
	}
	if !utf8.ValidString(text) {
		return v2.Tensor{}, errors.New("the text is not valid UTF-8")
	}
	var messages []map[string]any
	if json.Unmarshal([]byte(text), &messages) != nil || len(messages) == 0 || messages[0]["role"] == nil {
		messages = []map[string]any{{"role": "user", "content": text}}
	}
	if c.System != "" {
		messages = append([]map[string]any{{"role": "system", "content": c.System}}, messages...)
	}
	chat, err := json.Marshal(messages)
	return v2.NewBytesTensor("messages", []int64{1}, [][]byte{chat}), err
}

func printAnswer(ctx context.Context, client *rest.Client, request *v2.InferRequest, out, notes io.Writer) error {
	model, err := client.ModelMetadata(ctx, request.ModelName, "")
	if err != nil {
		return err
	}
	if slices.ContainsFunc(model.Outputs, func(output v2.TensorMetadata) bool { return output.Name == "generated_text" }) {
		request.Outputs = []v2.RequestedOutput{{Name: "generated_text"}}
		printer := &textPrinter{out: out, notes: notes}
		defer printer.finish()
		return client.InferStream(ctx, request, printer.print)
	}
	reply, err := inferOnce(ctx, client, model, request)
	if err != nil {
		return err
	}
	printNotes(notes, reply)
	return printOutputs(out, reply.Outputs)
}

// inferOnce sends the request's text to a model that generates none.
func inferOnce(ctx context.Context, client v2.Service, model *v2.ModelMetadata, request *v2.InferRequest) (*v2.InferResponse, error) {
	at := slices.IndexFunc(model.Inputs, func(input v2.TensorMetadata) bool { return input.Datatype == v2.Bytes })
	// An ONNX graph may take a file in place of a batch of images. If it does not, the server says why.
	if at < 0 && slices.ContainsFunc(model.Inputs, func(input v2.TensorMetadata) bool { return len(input.Shape) == 4 }) {
		if err := readFile(&request.Inputs[0]); err != nil {
			return nil, fmt.Errorf("model %q takes no text, only tensors or perhaps an image file: %w", model.Name, err)
		}
		request.Inputs[0].Name = "images"
		return client.Infer(ctx, request)
	}
	if at < 0 {
		return nil, fmt.Errorf("model %q takes no text: POST its tensors to /v2/models/%[1]s/infer; GET /v2/models/%[1]s lists them", model.Name)
	}
	input := &request.Inputs[0]
	if wanted := fileKind(model.Inputs[at]); wanted != "" {
		if err := readFile(input); err != nil {
			return nil, fmt.Errorf("model %q takes %s file: %w", model.Name, wanted, err)
		}
	}
	input.Name, input.Shape = model.Inputs[at].Name, slices.Repeat([]int64{1}, len(model.Inputs[at].Shape))
	return client.Infer(ctx, request)
}

// fileKind is empty for an input that takes a text.
func fileKind(input v2.TensorMetadata) string {
	switch contentType := input.Parameters["content_type"]; {
	case contentType == "pillow_image":
		return "an image"
	case contentType == "base64" && input.Name == "inputs":
		return "an audio"
	default:
		return ""
	}
}

// readFile replaces a path with its file, in base64. Only a file that came on standard input has a NUL.
func readFile(input *v2.Tensor) error {
	texts, err := input.Strings()
	if err != nil {
		return err
	}
	file := []byte(texts[0])
	if !slices.Contains(file, 0) {
		file, err = os.ReadFile(texts[0])
	}
	*input = v2.NewBytesTensor(input.Name, input.Shape, []string{base64.StdEncoding.EncodeToString(file)})
	return err
}
