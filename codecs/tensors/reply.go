package tensors

import (
	"maps"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	v2 "github.com/ortserve/ortserve/v2"
)

// replyWriter writes the reply to one request, whole or in parts.
type replyWriter struct {
	key     string
	outputs []output
	perText int
	// wantsReason is set when no output says why the text ended.
	wantsReason bool
	// parameters go out once, with the reply or its first part.
	parameters v2.Parameters
}

func newReplyWriter(task string, unnested bool, result *codecs.Result, requested []v2.RequestedOutput) (*replyWriter, error) {
	outputs, err := selectOutputs(requested, result.Options.Details)
	if err != nil {
		return nil, err
	}
	e := &replyWriter{key: codecs.TextKey(task), outputs: outputs, parameters: v2.Parameters{}}
	e.wantsReason = hasOutput(outputs, "text_output") && !hasOutput(outputs, "finish_reason")
	// An encoder-decoder's pipeline unwraps lists of one result.
	if n := result.Options.NumReturnSequences; !unnested && (task == codecs.TaskTextGeneration || n > 1) {
		e.perText = n
	}
	maps.Copy(e.parameters, replyParameters(result))
	return e, nil
}

func (e *replyWriter) reply(generations []codecs.Generation) (*v2.InferResponse, error) {
	return e.encode(batch{key: e.key, sequences: generations, perText: e.perText})
}

// part leaves the finish reason empty and the counts 0 until a sequence's last chunk.
func (e *replyWriter) part(chunk codecs.Chunk) (*v2.InferResponse, error) {
	var piece codecs.Generation
	if chunk.Finished != nil {
		piece = *chunk.Finished
	}
	piece.Text, piece.Tokens, piece.Prompt = chunk.Text, []codecs.Token{chunk.Token}, chunk.Prompt
	e.parameters["index"] = int64(chunk.Index)
	return e.encode(batch{key: e.key, sequences: []codecs.Generation{piece}, perText: e.perText, streamed: true})
}

func (e *replyWriter) encode(b batch) (*v2.InferResponse, error) {
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(e.outputs))}
	for i, o := range e.outputs {
		tensor, err := o.encode(b)
		if err != nil {
			return nil, err
		}
		tensor.Name, tensor.Parameters = o.name, v2.Parameters{"content_type": o.contentType}
		reply.Outputs[i] = tensor
	}
	// The generate extension selects text_output alone, since a model may have no other.
	if e.wantsReason && len(b.sequences) == 1 && b.sequences[0].FinishReason != "" {
		e.parameters["finish_reason"] = string(b.sequences[0].FinishReason)
	}
	if len(e.parameters) > 0 {
		reply.Parameters, e.parameters = e.parameters, v2.Parameters{}
	}
	return reply, nil
}

// replyParameters are strings, because not every client can read a list
// parameter. They are nil when there is nothing to say.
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
	if len(parameters) == 0 {
		return nil
	}
	return parameters
}
