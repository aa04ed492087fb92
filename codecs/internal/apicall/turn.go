package apicall

import (
	"maps"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// Turn is a call for one turn of a chat, whose reply is a list of blocks.
type Turn struct {
	*Call
	streams bool

	// result is as far as it is known, and nil until the first chunk.
	result *codecs.Result
	parser codecs.Parser
	// open is the block that is being written, if any.
	open *Block
	// unsent is the error of the first event that failed.
	unsent error
}

// Block is a stretch of reasoning or of content, or one call.
type Block struct {
	// Kind is DeltaCallArguments for a call, which has a Name.
	Kind codecs.DeltaKind
	Name string
	// IsCut is set as the last block closes, if the reply ran out of tokens or time.
	IsCut bool
	text  strings.Builder
}

// Text is all that has been added.
func (b *Block) Text() string { return b.text.String() }

// BlockWriter writes a reply in its API's shape, and sends its events with [Turn.Send].
// It gets the same calls whether or not the reply is streamed.
type BlockWriter interface {
	Begin(promptTokens, cachedTokens int)
	Open(*Block)
	Add(b *Block, piece string)
	Close(*Block)
}

// unsupportedInTurns have no place in a list of blocks.
var unsupportedInTurns = map[string]string{
	"details":               "this API has no log-probabilities; call /v1/chat/completions",
	"top_n_tokens":          "this API has no log-probabilities; call /v1/chat/completions",
	"decoder_input_details": "this API has no log-probabilities; call /v1/completions",
	"echo":                  "the reply holds only the assistant's turn",
}

// NewTurn is for a call whose API has read its own members. It takes the rest, as [Call.TakeRest] does.
func NewTurn(c *Call, unsupported map[string]string) (*Turn, error) {
	t := &Turn{Call: c, streams: c.Take("stream").Flag()}
	for _, name := range []string{"n", "num_return_sequences"} {
		if count, err := params.DecodeInteger(c.Body[name]); err == nil && count > 1 {
			c.Take(name).Refuse("this API's reply has one turn; call /v1/chat/completions for more")
		}
	}
	all := maps.Clone(unsupportedInTurns)
	maps.Copy(all, unsupported)
	return t, c.TakeRest(all)
}

// Run generates the turn, and passes it to w.
func (t *Turn) Run(w BlockWriter) (*codecs.Result, error) {
	if t.streams {
		return t.Model.Respond(t.Ctx, &t.Request, func(result *codecs.Result, chunk codecs.Chunk) error {
			if chunk.Index == 0 { // The model's settings may ask for more.
				t.write(w, result, chunk)
			}
			return t.unsent
		})
	}
	result, err := t.Model.Respond(t.Ctx, &t.Request, nil)
	if err == nil {
		t.write(w, result, codecs.Chunk{Text: result.Generations[0].Text, Finished: &result.Generations[0]})
	}
	return result, err
}

func (t *Turn) write(w BlockWriter, result *codecs.Result, chunk codecs.Chunk) {
	g := chunk.Finished
	if t.result == nil {
		p := t.Request.Parameters
		t.result, t.parser = result, result.NewParser(codecs.ParseOptions{Calls: p["tools"] != nil && p["tool_choice"] != "none", Hooked: t.Info.HasHandler})
		if g != nil {
			chunk.PromptTokens, chunk.CachedTokens = g.PromptTokens, g.CachedTokens
		}
		w.Begin(chunk.PromptTokens, chunk.CachedTokens)
	}
	for _, d := range t.parser.Parse(chunk.Text, g != nil) {
		if d.Kind == codecs.DeltaCallName {
			t.turnTo(w, &Block{Kind: codecs.DeltaCallArguments, Name: d.Text})
		} else if d.Text != "" {
			if t.open == nil || t.open.Kind != d.Kind {
				t.turnTo(w, &Block{Kind: d.Kind})
			}
			t.open.text.WriteString(d.Text)
			w.Add(t.open, d.Text)
		}
	}
	if g != nil && t.open != nil {
		t.open.IsCut = RanOut(g)
		w.Close(t.open)
	}
}

func (t *Turn) turnTo(w BlockWriter, next *Block) {
	if t.open != nil {
		w.Close(t.open)
	}
	t.open = next
	w.Open(next)
}

// RanOut reports whether a text ended for want of tokens or time.
func RanOut(g *codecs.Generation) bool {
	return g.FinishReason == codecs.FinishLength || g.FinishReason == codecs.FinishTime
}

// IsStreaming reports whether the reply is a stream that has begun.
func (t *Turn) IsStreaming() bool { return t.streams && t.result != nil }

// Send writes an event, if the reply is a stream. Its failure ends the turn.
func (t *Turn) Send(event Event) {
	if t.streams && t.unsent == nil {
		t.unsent = t.Out.Event(t.result, event)
	}
}

// Finish writes the whole reply, unless it was streamed.
func (t *Turn) Finish(reply any) error {
	if t.streams {
		return t.unsent
	}
	return t.Out.Whole(t.result, reply)
}

// Count answers with the length of the prompt, as the hooks and the template make it.
func (t *Turn) Count(reply func(tokens int) any) error {
	t.Request.PromptOnly = true
	result, err := t.Model.Respond(t.Ctx, &t.Request, nil)
	if err != nil {
		return err
	}
	return t.Out.Whole(result, reply(result.PromptTokens()))
}
