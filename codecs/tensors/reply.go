package tensors

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	v2 "github.com/ortserve/ortserve/v2"
)

// replyWriter writes the reply to one request, whole or in parts.
type replyWriter struct {
	task    string
	outputs []output
	// unnested takes one level off a generator's "output".
	unnested bool
	// parts counts those that have been written.
	parts int
	// chat is nil unless an output needs it.
	chat *chatWriter
}

// whole has a handler's value in place of the pipeline's output. A model that
// generates keeps its other outputs, which the handler has rewritten.
func (w *replyWriter) whole(result *codecs.Result) (*v2.InferResponse, error) {
	if w.chat != nil {
		if err := w.chat.readWhole(result); err != nil {
			return nil, err
		}
	}
	return w.write(result, result.Generations, replyParameters(result))
}

// part leaves the finish reason empty and the counts 0 until a sequence's last
// chunk. Only the first has the reply's parameters.
func (w *replyWriter) part(result *codecs.Result, chunk codecs.Chunk) (*v2.InferResponse, error) {
	if w.chat != nil {
		if err := w.chat.readPart(result, chunk); err != nil {
			return nil, err
		}
	}
	var piece codecs.Generation
	if chunk.Finished != nil {
		piece = *chunk.Finished
	}
	piece.Text, piece.Tokens, piece.Prompt = chunk.Text, []codecs.Token{chunk.Token}, chunk.Prompt
	parameters := v2.Parameters{}
	if w.parts++; w.parts == 1 {
		parameters = replyParameters(result)
	}
	parameters["index"] = int64(chunk.Index)
	return w.write(result, []codecs.Generation{piece}, parameters)
}

func (w *replyWriter) write(result *codecs.Result, sequences []codecs.Generation, parameters v2.Parameters) (*v2.InferResponse, error) {
	if result.Options.Details && !hasOutput(w.outputs, detailsOutput.name) {
		w.outputs = append(w.outputs, detailsOutput)
	}
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(w.outputs))}
	for i, o := range w.outputs {
		var tensor v2.Tensor
		var err error
		if sequences != nil {
			tensor, err = w.generationTensor(o.name, result, sequences)
		} else {
			tensor, err = encoderTensor(o.name, result)
		}
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", o.name, err)
		}
		tensor.Name, tensor.Parameters = o.name, o.parameters()
		reply.Outputs[i] = tensor
	}
	// The generate extension selects text_output alone, since a model may have no other.
	if len(sequences) == 1 && sequences[0].FinishReason != "" && hasOutput(w.outputs, "text_output") && !hasOutput(w.outputs, "finish_reason") {
		parameters["finish_reason"] = string(sequences[0].FinishReason)
	}
	if len(parameters) > 0 {
		reply.Parameters = parameters
	}
	return reply, nil
}

func (w *replyWriter) generationTensor(name string, result *codecs.Result, sequences []codecs.Generation) (v2.Tensor, error) {
	shape := []int64{int64(len(sequences))}
	switch name {
	case pipelineOutput.name:
		if result.Value != nil {
			return ValueOutput(result.Value)
		}
		items := convertAll(sequences, func(g codecs.Generation) map[string]string { return map[string]string{codecs.TextKey(w.task): g.Text} })
		// An encoder-decoder's pipeline unwraps lists of one result.
		if n := result.Options.NumReturnSequences; !w.unnested && (w.task == codecs.TaskTextGeneration || n > 1) {
			return jsonList(slices.Collect(slices.Chunk(items, n)))
		}
		return jsonList(items)
	case detailsOutput.name:
		elements, err := encodeDetails(sequences, w.parts > 0)
		return v2.NewBytesTensor("", shape, elements), err
	case messageOutput.name:
		return v2.NewBytesTensor("", shape, w.chat.messages), nil
	case contentOutput.name:
		return v2.NewBytesTensor("", shape, w.chat.contents), nil
	case "finish_reason":
		return v2.NewBytesTensor("", shape, convertAll(sequences, func(g codecs.Generation) string { return string(g.FinishReason) })), nil
	case promptTokensOutput.name:
		return v2.NewTensor("", shape, convertAll(sequences, func(g codecs.Generation) int64 { return int64(g.PromptTokens) })), nil
	case "generated_tokens":
		return v2.NewTensor("", shape, convertAll(sequences, func(g codecs.Generation) int64 { return int64(g.GeneratedTokens) })), nil
	default:
		return v2.NewBytesTensor("", shape, convertAll(sequences, func(g codecs.Generation) string { return g.Text })), nil
	}
}

func encoderTensor(name string, result *codecs.Result) (v2.Tensor, error) {
	inputs := []int64{int64(len(result.Readings))}
	switch name {
	case pipelineOutput.name:
		return jsonList(result.Output)
	case promptTokensOutput.name:
		return v2.NewTensor("", inputs, convertAll(result.Readings, func(r codecs.Reading) int64 { return int64(r.PromptTokens) })), nil
	case truncatedOutput.name:
		return v2.NewTensor("", inputs, convertAll(result.Readings, func(r codecs.Reading) bool { return r.TruncatedTo > 0 })), nil
	case "embedding":
		return v2.NewTensor("", append(inputs, int64(len(result.Embeddings[0]))), slices.Concat(result.Embeddings...)), nil
	}
	tensor, found := result.Columns[name]
	if !found {
		return tensor, v2.Errorf(v2.Internal, "the model gave no %s", name)
	}
	return tensor, nil
}

// replyParameters are strings, because not every client can read a list parameter.
func replyParameters(r *codecs.Result) v2.Parameters {
	parameters := v2.Parameters{}
	if len(r.Ignored) > 0 {
		parameters["ignored_parameters"] = strings.Join(r.Ignored, ",")
	}
	if len(r.Warnings) > 0 {
		parameters["warnings"] = strings.Join(r.Warnings, "; ")
	}
	if r.Options.DoSample {
		parameters["seed"] = convention.Unsigned(r.Options.Seed)
	}
	return parameters
}
