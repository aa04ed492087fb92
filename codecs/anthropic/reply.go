package anthropic

import (
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	v2 "github.com/ortserve/ortserve/v2"
)

type object = map[string]any

type message struct {
	ID      string   `json:"id"`
	Type    string   `json:"type"`
	Role    string   `json:"role"`
	Model   string   `json:"model"`
	Version string   `json:"model_version,omitempty"`
	Content []object `json:"content"`
	ending
	Usage usage `json:"usage"`
}

type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

// usage has three counts of input, which add up to the prompt.
type usage struct {
	InputTokens   int `json:"input_tokens"`
	CacheCreation int `json:"cache_creation_input_tokens"`
	CacheRead     int `json:"cache_read_input_tokens"`
	OutputTokens  int `json:"output_tokens"`
}

// writer is an [apicall.BlockWriter]. The last block of its message is the one that is open.
type writer struct {
	request
	message message
	// hasCalls says that there are some, and hasBadCall that one's arguments are not an object.
	hasCalls, hasBadCall bool
}

func (w *writer) Begin(promptTokens, cachedTokens int) {
	w.message = message{
		ID: "msg_" + rand.Text(), Type: "message", Role: "assistant", Model: w.Info.Name, Version: w.Info.Version, Content: []object{},
		Usage: usage{InputTokens: promptTokens - cachedTokens, CacheRead: cachedTokens},
	}
	w.Send(apicall.Event{"type": "message_start", "message": w.message})
}

func (w *writer) Open(b *apicall.Block) {
	block := object{"type": "text", "text": ""}
	switch b.Kind {
	case codecs.DeltaReasoning:
		block = object{"type": "thinking", "thinking": "", "signature": ""}
	case codecs.DeltaCallArguments:
		block, w.hasCalls = object{"type": "tool_use", "id": "toolu_" + rand.Text(), "name": b.Name, "input": object{}}, true
	}
	w.Send(apicall.Event{"type": "content_block_start", "index": len(w.message.Content), "content_block": block})
	w.message.Content = append(w.message.Content, block)
}

func (w *writer) Add(b *apicall.Block, piece string) {
	switch {
	case b.Kind == codecs.DeltaContent:
		w.sendDelta("text_delta", "text", piece)
	case b.Kind == codecs.DeltaCallArguments:
		w.sendDelta("input_json_delta", "partial_json", piece)
	case w.omitsThinking: // A client would take a long silence for a stall.
		w.Send(apicall.Event{"type": "ping"})
	default:
		w.sendDelta("thinking_delta", "thinking", piece)
	}
}

func (w *writer) sendDelta(kind, key, piece string) {
	w.Send(apicall.Event{"type": "content_block_delta", "index": len(w.message.Content) - 1, "delta": object{"type": kind, key: piece}})
}

func (w *writer) Close(b *apicall.Block) {
	index, text := len(w.message.Content)-1, b.Text()
	switch block := w.message.Content[index]; {
	case b.Kind == codecs.DeltaContent:
		block["text"] = text
	case b.Kind == codecs.DeltaReasoning:
		signature := unsigned
		if w.omitsThinking {
			signature, text = signatureWith(text), ""
		}
		block["thinking"], block["signature"] = text, signature
		w.sendDelta("signature_delta", "signature", signature)
	case json.Valid([]byte(text)) && strings.HasPrefix(strings.TrimSpace(text), "{"):
		block["input"] = json.RawMessage(text)
	default:
		w.hasBadCall = w.hasBadCall || text != "" && !b.IsCut
	}
	w.Send(apicall.Event{"type": "content_block_stop", "index": index})
}

func (w *writer) end(result *codecs.Result) error {
	// An empty input would pass for the model's own.
	if w.hasBadCall {
		return v2.Errorf(v2.Internal, "a call's arguments are not a JSON object; a handler that rewrites a reply must keep them one")
	}
	w.message.ending, w.message.Usage.OutputTokens = w.endingOf(&result.Generations[0]), result.GeneratedTokens()
	w.Send(apicall.Event{"type": "message_delta", "delta": w.message.ending, "usage": w.message.Usage})
	w.Send(apicall.Event{"type": "message_stop"})
	return w.Finish(w.message)
}

func (w *writer) endingOf(g *codecs.Generation) ending {
	switch {
	case g.FinishReason == codecs.FinishLength && g.GeneratedTokens < w.maxTokens && g.PromptTokens+g.GeneratedTokens >= w.Info.MaxTotalTokens:
		return ending{StopReason: new("model_context_window_exceeded")}
	case apicall.RanOut(g):
		return ending{StopReason: new("max_tokens")}
	case w.hasCalls:
		return ending{StopReason: new("tool_use")}
	case g.Stop != "" && slices.Contains(w.stops, any(g.Stop)): // Any other is a handler's or the model's own.
		return ending{new("stop_sequence"), &g.Stop}
	default:
		return ending{StopReason: new("end_turn")}
	}
}
