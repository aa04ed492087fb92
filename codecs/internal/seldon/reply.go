package seldon

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/openai"
	v2 "github.com/ortserve/ortserve/v2"
)

// verbatimOutput is what the agent hands to its client as the whole reply or
// event. Without it, the agent makes one that lacks calls, usage and a finish reason.
const verbatimOutput = "output_all"

type output struct {
	send     func(*v2.InferResponse) error
	hasBegun bool
}

func (o *output) Event(result *codecs.Result, event any) error { return o.Whole(result, event) }

func (o *output) Whole(result *codecs.Result, reply any) error {
	line, err := route.Line(reply)
	if err != nil {
		return err
	}
	response := &v2.InferResponse{Outputs: chatOutputs(string(line), openai.Content(reply))}
	if vectors := result.Embeddings; len(vectors) > 0 {
		shape := []int64{int64(len(vectors)), int64(len(vectors[0]))}
		response.Outputs = []v2.Tensor{v2.NewTensor("embedding", shape, slices.Concat(vectors...)), textOutput(verbatimOutput, string(line))}
	}
	if !o.hasBegun && len(result.Ignored)+len(result.Warnings) > 0 {
		response.Parameters = v2.Parameters{"ignored_parameters": strings.Join(result.Ignored, ","), "warnings": strings.Join(result.Warnings, "; ")}
	}
	o.hasBegun = true
	return o.send(response)
}

func chatOutputs(verbatim, content string) []v2.Tensor {
	return []v2.Tensor{textOutput("role", "assistant"), textOutput("content", content), textOutput(verbatimOutput, verbatim)}
}

func textOutput(name, text string) v2.Tensor {
	return v2.NewBytesTensor(name, []int64{1}, []string{text})
}

// forAgent has OpenAI's form of an error reach the client with its status. The
// agent turns any body that has no outputs into a 500, and drops the message.
func forAgent(err error) error {
	if err == nil {
		return nil
	}
	line, _ := route.Line(openai.Failure(err)) // An error's body always encodes.
	tensor := map[string]any{"name": verbatimOutput, "datatype": string(v2.Bytes), "shape": []any{int64(1)}, "data": []any{string(line)}}
	return &v2.DetailedError{Err: err, Members: map[string]any{"outputs": []any{tensor}}}
}
