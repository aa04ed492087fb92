package generate

import (
	"context"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

func (g *Model) constrainBatch(ctx context.Context, requests []engine.Request, r *reply, o *codecs.GenerateOptions) error {
	if r.switchesGrammars() {
		return g.guide(ctx, requests, r)
	}
	return g.constrain(ctx, requests, o)
}

// guide finds the first masks on the caller's goroutine, and has each request follow the reply's rules.
func (g *Model) guide(ctx context.Context, requests []engine.Request, r *reply) (err error) {
	start := &guidedText{guidance: &guidance{reply: r, tokenizer: g.Tokenizer, anyToken: g.endings.anyToken}, reader: r.NewReader()}
	if r.calls != nil {
		if start.calls, err = r.calls.Start(ctx, false); err != nil {
			return err
		}
	}
	if r.lead != nil {
		if start.lead, err = r.lead.Start(ctx, false); err != nil {
			return err
		}
		if start.endings = g.endings.of(r.Reasoning.End); !r.InReasoning {
			start.held = start.lead
		}
	}
	for i := range requests {
		requests[i].Sampling.Constraint = start
	}
	return nil
}

// guidance is what the sequences of a reply share.
type guidance struct {
	*reply
	tokenizer *tokenizer.Tokenizer
	// lead and calls are the starts of the reply's grammars.
	lead, calls sample.Constraint
	// endings is [endings.of] the reasoning's end.
	endings  [][]uint64
	anyToken []uint64
}

// guidedText is a reply so far. It implements [sample.Constraint] with the
// grammar of the part that it is in, which the reply's own parser tells.
type guidedText struct {
	*guidance
	reader parse.Reader
	// held is nil where the model is free.
	held sample.Constraint
}

func (t *guidedText) Ready() bool { return t.held == nil || t.held.Ready() }

func (t *guidedText) Allowed() (tokens []uint64, complete bool, err error) {
	switch {
	case t.held != nil:
		return t.held.Allowed()
	case t.lead != nil && t.reader.Phase() == parse.Reasoning:
		begun := len(t.endings) - 1
		for !strings.HasSuffix(t.reader.Unread(), t.Reasoning.End[:begun]) {
			begun--
		}
		return t.endings[begun], false, nil
	default:
		return t.anyToken, true, nil
	}
}

func (t *guidedText) After(token int32) sample.Constraint {
	next, before := *t, t.reader.Phase()
	text := t.spell(token, &next.reader)
	if !t.tokenizer.IsSpecial(token) {
		text, _ = t.tokenizer.TokenBytes(token)
	}
	next.reader.Parse(text, false)
	switch phase := next.reader.Phase(); {
	case phase == parse.Calling && before != parse.Calling:
		next.held = grammar.AfterText(t.calls, t.marked(next.reader.Opening()))
	case phase == parse.Reasoning || phase > parse.Calling:
		next.held = nil
	case before == parse.Reasoning && t.lead != nil:
		next.held = grammar.AfterText(t.lead, t.marked(t.Reasoning.Start+t.Reasoning.End))
	case t.held != nil:
		next.held = t.held.After(token)
	}
	return &next
}
