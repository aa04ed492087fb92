package grammar

import (
	"context"
	"fmt"
	"time"

	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// grace is how long after a token the engine may wait for the next mask. The
// mask is found while the model runs, so there is rarely anything left to wait for.
const grace = 2 * time.Millisecond

// position is a text so far. It implements [sample.Constraint].
type position struct {
	*run
	// opening says that no token has added to the text, or to the prompt.
	opening bool
	// written is kept only while there is a looser grammar to move to.
	written *trail

	// found, unless nil, is closed once the fields after deadline are set.
	found    chan struct{}
	deadline time.Time
	matcher  *matcher
	cursor
	err error
}

// run is what the positions of one request share.
type run struct {
	ctx     context.Context
	grammar Grammar
}

func (p *position) After(token int32) sample.Constraint {
	tokens := p.matcher.vocabulary.tokens
	if int(token) >= len(tokens) {
		return p
	}
	text := tokens[token].text(p.opening)
	if !tokens[token].Usable && !p.matcher.specials[text] {
		return p
	}
	return p.afterText(text)
}

// AfterText is the constraint on what follows a text that was written before the
// grammar switched on. start is from [Grammar.Start].
func AfterText(start sample.Constraint, text string) sample.Constraint {
	return start.(*position).afterText(text)
}

func (p *position) afterText(text string) *position {
	next := &position{run: p.run, matcher: p.matcher}
	if p.matcher.hasLenientSchemas {
		next.written = &trail{text, p.written}
	}
	if next.state, next.mask = p.matcher.known(p.state, text); next.mask != nil {
		return next
	}
	next.found, next.deadline = make(chan struct{}), time.Now().Add(grace)
	go func() {
		defer close(next.found)
		defer func() {
			if cause := recover(); cause != nil {
				next.err = fmt.Errorf("%s: finding the next tokens failed: %v", p.grammar.name, cause)
			}
		}()
		var err error
		if next.cursor, err = p.matcher.advance(p.ctx, p.cursor, text); err != nil && p.matcher.hasLenientSchemas {
			next.err = next.loosen()
		} else {
			next.err = blame(p.ctx, p.grammar.name, err)
		}
	}()
	return next
}

// loosen reads the text again with the schemas of strict tools alone, since no other may fail a request.
func (p *position) loosen() error {
	g, err := p.grammar.compiler.CompileForm(p.ctx, p.grammar.name, loose{p.grammar.form}, p.grammar.salt)
	if err != nil {
		return err
	}
	start, err := g.Start(p.ctx, false)
	if err != nil {
		return err
	}
	p.matcher = g.matcher
	p.cursor, err = p.matcher.advance(p.ctx, start.(*position).cursor, p.written.joined())
	return blame(p.ctx, g.name, err)
}

func (p *position) Ready() bool {
	if p.found == nil {
		return true
	}
	select {
	case <-p.found:
		return true
	default:
	}
	select {
	case <-p.found:
		return true
	case <-time.After(time.Until(p.deadline)):
		return false
	}
}

func (p *position) Allowed() (tokens []uint64, complete bool, err error) {
	if p.found != nil {
		<-p.found
	}
	if p.err != nil {
		return nil, false, p.err
	}
	return p.mask.tokens, p.mask.complete, nil
}
