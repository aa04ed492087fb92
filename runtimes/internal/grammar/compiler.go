package grammar

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/sample"
)

const (
	maxCached      = 256
	maxCachedBytes = 128 << 20
	// A short constraint can take much memory, so these bound many at once.
	maxHeldBytes = 512 << 20
	maxPreparing = 4
)

// ErrBusy refuses a large constraint while other requests hold too much.
var ErrBusy = fmt.Errorf("the constraints in use exceed the limit of %d MiB; retry shortly", maxHeldBytes>>20)

// Compiler compiles constraints for one model, and keeps those that were used
// last. It is safe for concurrent use.
type Compiler struct {
	vocabulary func() *vocabulary
	// preparing has an element for each compilation or first mask in progress.
	preparing chan struct{}

	mu sync.Mutex
	// held counts the sequences that use each matcher, cached or not.
	held map[*matcher]int
	// cached has the most recent first.
	cached []cached
}

type cached struct {
	key     [sha256.Size]byte
	matcher *matcher
}

// NewCompiler calls tokens, which lists them by id, when it first needs them.
func NewCompiler(tokens func() []Token) *Compiler {
	return &Compiler{
		vocabulary: sync.OnceValue(func() *vocabulary { return newVocabulary(tokens()) }),
		preparing:  make(chan struct{}, maxPreparing), held: map[*matcher]int{},
	}
}

// Grammar is a compiled constraint.
type Grammar struct {
	name     string
	matcher  *matcher
	compiler *Compiler
}

// Compile works on the calling goroutine.
func (c *Compiler) Compile(ctx context.Context, spec Spec) (Grammar, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q", spec))
	g := Grammar{spec.name(), c.remember(key, nil), c}
	if g.matcher != nil {
		return g, nil
	}
	err := c.inTurn(ctx, func() error {
		if g.matcher = c.remember(key, nil); g.matcher != nil { // A burst often shares one.
			return nil
		}
		p, err := spec.compile(ctx)
		if err == nil {
			g.matcher = c.remember(key, newMatcher(p, c.vocabulary()))
		}
		return err
	})
	return g, blame(ctx, g.name, err)
}

func (c *Compiler) inTurn(ctx context.Context, work func() error) error {
	select {
	case c.preparing <- struct{}{}:
		defer func() { <-c.preparing }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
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

// hold counts m as in use until ctx ends.
func (c *Compiler) hold(ctx context.Context, m *matcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held[m]++
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.held[m]--; c.held[m] == 0 {
			delete(c.held, m)
		}
	})
}

// crowds reports whether too much is held, and m has more than a small share of it.
func (c *Compiler) crowds(m *matcher) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	var total int64
	for other := range c.held {
		total += other.bytes.Load()
	}
	return total > maxHeldBytes && m.bytes.Load() > maxHeldBytes/maxCached
}

// Start returns the constraint on a sequence's first token, which any number of
// sequences may share. With opening, the prompt has no text that the token
// follows. End ctx with the request: that stops the work on masks, and gives up
// the constraint's share of memory.
func (g Grammar) Start(ctx context.Context, opening bool) (_ sample.Constraint, err error) {
	c, m := g.compiler, g.matcher
	if c.hold(ctx, m); c.crowds(m) {
		return nil, ErrBusy
	}
	p := &position{run: &run{ctx, g.name, m}, opening: opening && m.vocabulary.opening != nil}
	begin := func() (err error) {
		p.state, p.mask, err = m.begin(ctx, p.opening)
		return err
	}
	if m.begun.Load() {
		err = begin()
	} else if err = c.inTurn(ctx, begin); err == nil && c.crowds(m) {
		return nil, ErrBusy
	}
	if err != nil {
		return nil, blame(ctx, g.name, err)
	}
	m.begun.Store(true)
	return p, nil
}
