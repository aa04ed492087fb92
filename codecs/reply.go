package codecs

import (
	"cmp"
	"maps"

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

// resultKeys hold the text in the results of the pipelines that rename it.
var resultKeys = map[string]string{TaskSummarization: "summary_text", TaskTranslation: "translation_text"}

func resultKey(task string) string { return cmp.Or(resultKeys[task], "generated_text") }

func newReplyWriter(task string, unnested bool, result *Result, requested []v2.RequestedOutput) (*replyWriter, error) {
	outputs, err := selectOutputs(requested, result.Options.Details)
	if err != nil {
		return nil, err
	}
	e := &replyWriter{key: resultKey(task), outputs: outputs, parameters: v2.Parameters{}}
	e.wantsReason = hasOutput(outputs, "text_output") && !hasOutput(outputs, "finish_reason")
	// An encoder-decoder's pipeline unwraps lists of one result.
	if n := result.Options.NumReturnSequences; !unnested && (task == TaskTextGeneration || n > 1) {
		e.perText = n
	}
	maps.Copy(e.parameters, result.replyParameters())
	return e, nil
}

func (e *replyWriter) reply(generations []Generation) (*v2.InferResponse, error) {
	return e.encode(batch{key: e.key, sequences: generations, perText: e.perText})
}

// part leaves the finish reason empty and the counts 0 until a sequence's last chunk.
func (e *replyWriter) part(chunk Chunk) (*v2.InferResponse, error) {
	var piece Generation
	if chunk.Finished != nil {
		piece = *chunk.Finished
	}
	piece.Text, piece.Tokens, piece.Prompt = chunk.Text, []Token{chunk.Token}, chunk.Prompt
	e.parameters["index"] = int64(chunk.Index)
	return e.encode(batch{key: e.key, sequences: []Generation{piece}, perText: e.perText, streamed: true})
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
