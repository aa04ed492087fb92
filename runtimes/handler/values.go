package handler

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
)

// valuesOf is a request's inputs as a hook sees them.
func valuesOf(task string, parts []codecs.Part) []any {
	if parts == nil {
		return nil
	}
	inputs, values := params.InputsOf(task), make([]any, len(parts))
	for i, part := range parts {
		values[i] = inputs.Value(part)
	}
	return values
}

// chargeSharedTexts is for a text that was sent once for many pairs, since a
// hook is shown each pair whole.
func chargeSharedTexts(ctx context.Context, parts []codecs.Part) error {
	var shared int
	var previous codecs.Pair
	for _, part := range parts {
		pair, _ := part.(codecs.Pair)
		if pair.First == previous.First {
			shared += len(pair.First)
		}
		if pair.Second == previous.Second {
			shared += len(pair.Second)
		}
		previous = pair
	}
	return v2.ChargeReply(ctx, memory.TextCopies*int64(shared), "the model's handler gets the shared text once for each pair, so shorten it, send fewer pairs")
}

// outputsOf is what transformers' pipeline would return for so many inputs, with
// no lone input's results spread over the list.
func outputsOf(task string, result *codecs.Result, inputs int) any {
	if !codecs.Generates(task) {
		if inputs == 1 && (task == codecs.TaskFillMask || task == codecs.TaskQuestionAnswering && len(result.Output) != 1) {
			return []any{result.Output}
		}
		return result.Output
	}
	outputs := make([]map[string]string, len(result.Generations))
	for i, g := range result.Generations {
		outputs[i] = map[string]string{codecs.TextKey(task): g.Text}
	}
	if n := result.Options.NumReturnSequences; n > 1 {
		return slices.Collect(slices.Chunk(outputs, n))
	}
	return outputs
}

// setValue makes value the reply, and rewrites what the routes with a fixed shape
// read, so that none of them shows what a handler has removed. A generation whose
// text changes loses its tokens. Embeddings are dropped unless value lists them.
func setValue(task string, result *codecs.Result, value json.RawMessage) {
	result.Value, result.RunnersUp = value, nil
	if count := len(result.Generations); count > 0 {
		for i, text := range codecs.ValueTexts(value, count, codecs.TextKey(task)) {
			if g := &result.Generations[i]; text != g.Text {
				g.Text, g.Tokens = text, nil
			}
		}
	}
	if len(result.Transcripts) > 0 {
		rewriteTranscripts(result.Transcripts, value)
	}
	var vectors [][]float32
	if len(result.Embeddings) == 0 || json.Unmarshal(value, &vectors) != nil || len(vectors) != len(result.Embeddings) {
		vectors = nil
	}
	result.Embeddings = vectors
}
