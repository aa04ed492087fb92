package responses

import (
	"crypto/rand"
	"maps"
	"net/http"
	"time"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	v2 "github.com/ortserve/ortserve/v2"
)

type object = map[string]any

// writer is an [apicall.BlockWriter].
type writer struct {
	request
	response object
	// output has the items that are done, and open is the one after them.
	output    []object
	open      object
	reasoning string
	events    int
}

func (w *writer) send(kind string, event apicall.Event) {
	event["type"], event["sequence_number"] = kind, w.events
	w.events++
	w.Send(event)
}

// sendOfItem is for an event about the open item.
func (w *writer) sendOfItem(kind string, event apicall.Event) {
	if event["item_id"], event["output_index"] = w.open["id"], len(w.output); w.open["type"] != "function_call" {
		event["content_index"] = 0
	}
	w.send(kind, event)
}

func (w *writer) Begin(_, _ int) {
	w.output = []object{}
	w.response = object{
		"id": "resp_" + rand.Text(), "object": "response", "created_at": time.Now().Unix(), "completed_at": nil, "model": w.Info.Name,
		"status": "in_progress", "output": w.output, "error": nil, "incomplete_details": nil, "usage": nil,
	}
	if maps.Copy(w.response, w.settings); w.Info.Version != "" {
		w.response["model_version"] = w.Info.Version
	}
	w.send("response.created", apicall.Event{"response": w.response})
	w.send("response.in_progress", apicall.Event{"response": w.response})
}

func partOf(b *apicall.Block) object {
	if b.Kind == codecs.DeltaReasoning {
		return object{"type": "reasoning_text", "text": b.Text()}
	}
	return object{"type": "output_text", "text": b.Text(), "annotations": []any{}, "logprobs": []any{}}
}

func (w *writer) Open(b *apicall.Block) {
	switch b.Kind {
	case codecs.DeltaReasoning:
		w.open = object{"type": "reasoning", "id": "rs_" + rand.Text(), "summary": []any{}, "content": []any{}}
	case codecs.DeltaContent:
		w.open = object{"type": "message", "id": "msg_" + rand.Text(), "role": "assistant", "content": []any{}}
	default:
		w.open = object{"type": "function_call", "id": "fc_" + rand.Text(), "call_id": "call_" + rand.Text(), "name": b.Name, "arguments": ""}
		if nested, isNested := w.tools.nested[b.Name]; isNested {
			w.open["namespace"], w.open["name"] = nested.namespace, nested.name
		}
	}
	w.open["status"] = "in_progress"
	w.send("response.output_item.added", apicall.Event{"output_index": len(w.output), "item": w.open})
	if b.Kind != codecs.DeltaCallArguments {
		w.sendOfItem("response.content_part.added", apicall.Event{"part": partOf(b)})
	}
}

func (w *writer) Add(b *apicall.Block, piece string) {
	switch b.Kind {
	case codecs.DeltaReasoning:
		w.sendOfItem("response.reasoning_text.delta", apicall.Event{"delta": piece})
	case codecs.DeltaContent:
		w.sendOfItem("response.output_text.delta", apicall.Event{"delta": piece, "logprobs": []any{}})
	default:
		w.sendOfItem("response.function_call_arguments.delta", apicall.Event{"delta": piece})
	}
}

func (w *writer) Close(b *apicall.Block) {
	switch b.Kind {
	case codecs.DeltaReasoning:
		w.reasoning += b.Text()
		w.sendOfItem("response.reasoning_text.done", apicall.Event{"text": b.Text()})
	case codecs.DeltaContent:
		w.sendOfItem("response.output_text.done", apicall.Event{"text": b.Text(), "logprobs": []any{}})
	default:
		w.open["arguments"] = b.Text()
		w.sendOfItem("response.function_call_arguments.done", apicall.Event{"name": w.open["name"], "arguments": b.Text()})
	}
	if b.Kind != codecs.DeltaCallArguments {
		w.open["content"] = []any{partOf(b)}
		w.sendOfItem("response.content_part.done", apicall.Event{"part": partOf(b)})
	}
	w.open["status"] = statusOf(b.IsCut)
	w.send("response.output_item.done", apicall.Event{"output_index": len(w.output), "item": w.open})
	w.output = append(w.output, w.open)
}

func statusOf(isCut bool) string {
	if isCut {
		return "incomplete"
	}
	return "completed"
}

func (w *writer) end(result *codecs.Result) error {
	isCut := apicall.RanOut(&result.Generations[0]) && !w.Request.EchoOnly
	// Agents ask again, for ever, until a reply has a message or a call.
	if !isCut && !w.Request.EchoOnly && (w.open == nil || w.open["type"] == "reasoning") {
		empty := &apicall.Block{Kind: codecs.DeltaContent}
		w.Open(empty)
		w.Close(empty)
	}
	if isCut {
		w.response["incomplete_details"] = object{"reason": "max_output_tokens"}
	} else {
		w.response["completed_at"] = time.Now().Unix()
	}
	w.response["status"], w.response["output"], w.response["usage"] = statusOf(isCut), w.output, w.usageOf(result)
	w.send("response."+statusOf(isCut), apicall.Event{"response": w.response})
	return w.Finish(w.response)
}

func (w *writer) usageOf(result *codecs.Result) object {
	input, output, reasoning := result.PromptTokens(), result.GeneratedTokens(), 0
	if w.reasoning != "" {
		// It is counted as the hooks left it. A text too long to split is no reason to lose the reply.
		spans, _ := w.Model.Tokenize(w.Ctx, w.reasoning, false)
		reasoning = min(len(spans), output)
	}
	return object{
		"input_tokens": input, "input_tokens_details": object{"cached_tokens": result.CachedTokens(), "cache_write_tokens": 0},
		"output_tokens": output, "output_tokens_details": object{"reasoning_tokens": reasoning},
		"total_tokens": input + output,
	}
}

// fail ends a stream in both of the ways that clients look for.
func (w *writer) fail(err error, problem any) {
	code := "invalid_prompt"
	if status := v2.KindOf(err).HTTPStatus(); status == http.StatusTooManyRequests {
		code = "rate_limit_exceeded"
	} else if status >= http.StatusInternalServerError {
		code = "server_error"
	}
	// OpenAI's own client raises an exception only for the member named error.
	w.send("error", apicall.Event{"code": code, "message": err.Error(), "param": nil, "error": problem})
	w.response["status"], w.response["output"], w.response["error"] = "failed", w.output, object{"code": code, "message": err.Error()}
	w.send("response.failed", apicall.Event{"response": w.response})
}
