// Package grammar holds generated text to a JSON Schema, a regular expression
// or a list of choices, by saying which tokens may come next.
//
// A constraint compiles to a pushdown automaton over bytes, so tokens may split
// characters and span symbols. Its states, and the mask of tokens for each, are
// worked out when a text first reaches them, and are then shared.
package grammar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/sample"
)

// Spec is a constraint as a caller gave it. One field is set.
type Spec struct {
	JSONSchema, Regex string
	Choices           []string
}

func (s Spec) name() string {
	switch {
	case s.JSONSchema != "":
		return "json_schema"
	case len(s.Choices) > 0:
		return "choices"
	default:
		return "regex"
	}
}

func (s Spec) compile(ctx context.Context) (*program, error) {
	return build(ctx, func(b *builder) nodeID {
		if s.JSONSchema != "" {
			return b.schema(s.JSONSchema)
		} else if len(s.Choices) > 0 {
			var forks []nodeID
			for _, choice := range s.Choices {
				forks = append(forks, b.literal(choice, done))
			}
			return b.either(forks...)
		}
		l, err := b.regex(s.Regex, false)
		if err != nil {
			refuse("%w", err)
		}
		return b.text(l, uncounted, false)
	})
}

// Error says why a constraint cannot be enforced. The fault is the request's.
type Error struct{ error }

func blame(ctx context.Context, name string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return &Error{fmt.Errorf("%s: %w", name, err)}
}

const (
	maxCached      = 256
	maxCachedBytes = 128 << 20
)

// Compiler compiles constraints for one model, and keeps those that were used
// last. It is safe for concurrent use.
type Compiler struct {
	vocabulary func() *vocabulary

	mu sync.Mutex
	// cached has the most recent first.
	cached []cached
}

type cached struct {
	key     [sha256.Size]byte
	matcher *matcher
}

// NewCompiler calls tokens, which lists them by id, when it first needs them.
func NewCompiler(tokens func() []Token) *Compiler {
	return &Compiler{vocabulary: sync.OnceValue(func() *vocabulary { return newVocabulary(tokens()) })}
}

// Grammar is a compiled constraint.
type Grammar struct {
	name    string
	matcher *matcher
}

// Compile works on the calling goroutine.
func (c *Compiler) Compile(ctx context.Context, spec Spec) (Grammar, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", spec))
	m := c.remember(key, nil)
	if m == nil {
		p, err := spec.compile(ctx)
		if err != nil {
			return Grammar{}, blame(ctx, spec.name(), err)
		}
		m = c.remember(key, newMatcher(p, c.vocabulary()))
	}
	return Grammar{spec.name(), m}, nil
}

// remember returns the matcher that it has for key, or else keeps and returns m.
func (c *Compiler) remember(key [sha256.Size]byte, m *matcher) *matcher {
	c.mu.Lock()
	defer c.mu.Unlock()
	if at := slices.IndexFunc(c.cached, func(entry cached) bool { return entry.key == key }); at >= 0 {
		m = c.cached[at].matcher
		c.cached = slices.Delete(c.cached, at, at+1)
	} else if m == nil {
		return nil
	}
	c.cached = slices.Insert(c.cached, 0, cached{key, m})
	var total int64
	for i, entry := range c.cached {
		if total += entry.matcher.bytes.Load(); i == maxCached || i > 0 && total > maxCachedBytes {
			c.cached = slices.Delete(c.cached, i, len(c.cached))
			break
		}
	}
	return m
}

// Start returns the constraint on a sequence's first token, which any number of
// sequences may share. With opening, the prompt has no text that the token
// follows. Once ctx ends, so does the work on masks.
func (g Grammar) Start(ctx context.Context, opening bool) (sample.Constraint, error) {
	p := &position{run: &run{ctx, g.name, g.matcher}, opening: opening && g.matcher.vocabulary.opening != nil}
	var err error
	if p.state, p.mask, err = g.matcher.begin(ctx, p.opening); err != nil {
		return nil, blame(ctx, g.name, err)
	}
	return p, nil
}
