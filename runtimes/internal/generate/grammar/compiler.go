package grammar

import (
	"cmp"
	"context"
	"crypto/sha256"
	"maps"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/turns/heavy"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	maxCached      = 256
	maxCachedBytes = 64 << 20
	// A short constraint can take much memory, so these bound those in use: their
	// programs, and the states and masks that they have found.
	maxHeldBytes  = 64 << 20
	maxFoundBytes = 128 << 20
	// A program this small, or a caller who holds this little, is never refused.
	smallProgramBytes = maxHeldBytes / maxCached
	callerShareBytes  = maxHeldBytes / 8
)

// errBusy refuses a large constraint while other requests hold too much.
var errBusy = v2.Errorf(v2.Overloaded, "the constraints in use exceed the limit of %d MiB; retry shortly", maxHeldBytes>>20)

// Compiler compiles constraints for one model, and keeps those that were used
// last. It is safe for concurrent use.
type Compiler struct {
	vocabulary func() *vocabulary

	mu sync.Mutex
	// held has the matchers that sequences use, cached or not.
	held map[*matcher]holder
	// cached has the most recent first.
	cached []cached
}

type holder struct {
	caller    string
	sequences int
}

type cached struct {
	key     [sha256.Size]byte
	matcher *matcher
}

// NewCompiler calls tokens, which lists them by id, when it first needs them.
func NewCompiler(tokens func() []Token) *Compiler {
	return &Compiler{vocabulary: sync.OnceValue(func() *vocabulary { return newVocabulary(tokens()) }), held: map[*matcher]holder{}}
}

// Grammar is a compiled constraint.
type Grammar struct {
	name, salt string
	form       Form
	matcher    *matcher
	compiler   *Compiler
}

// Warnings say what the constraint holds that is not enforced.
func (g Grammar) Warnings() []string { return g.matcher.report.warnings() }

// Compile is [Compiler.CompileForm] for a request's constraint.
func (c *Compiler) Compile(ctx context.Context, spec codecs.Constraint, salt string) (Grammar, error) {
	field, form := formOf(spec)
	return c.CompileForm(ctx, field, form, salt)
}

// CompileForm works on the calling goroutine, and its errors blame field. What it
// keeps serves only the same caller with the same salt, or its speed would show
// what others had sent.
func (c *Compiler) CompileForm(ctx context.Context, field string, form Form, salt string) (Grammar, error) {
	key := identityOf(Sequence{Text(runtimes.Caller(ctx)), Text(salt), form})
	g := Grammar{field, salt, form, c.remember(key, nil), c}
	if g.matcher != nil {
		return g, nil
	}
	err := heavy.Do(ctx, func(ctx context.Context) error {
		if g.matcher = c.remember(key, nil); g.matcher != nil { // A burst often shares one.
			return nil
		}
		p, err := build(ctx, form)
		if err == nil {
			g.matcher = c.remember(key, newMatcher(p, c.vocabulary(), c.trim))
		}
		return err
	})
	return g, blame(ctx, g.name, err)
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
	c.trimCache()
	return m
}

func (c *Compiler) trimCache() {
	var total int64
	for i, entry := range c.cached {
		if total += int64(entry.matcher.size) + entry.matcher.found.Load(); i == maxCached || i > 0 && total > maxCachedBytes {
			c.cached = slices.Delete(c.cached, i, len(c.cached))
			return
		}
	}
}

// trim follows a matcher's growth. Those in use that have found the most forget it.
func (c *Compiler) trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.trimCache()
	excess := int64(-maxFoundBytes)
	for m := range c.held {
		excess += m.found.Load()
	}
	if excess <= 0 {
		return
	}
	for _, m := range slices.SortedFunc(maps.Keys(c.held), func(a, b *matcher) int { return cmp.Compare(b.found.Load(), a.found.Load()) }) {
		if excess -= m.forgetIfIdle(); excess <= 0 {
			return
		}
	}
}

// hold counts m as in use until ctx ends, unless there is no room for it.
func (c *Compiler) hold(ctx context.Context, m *matcher) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller, sequences := runtimes.Caller(ctx), c.held[m].sequences
	if sequences == 0 && !c.hasRoom(caller, m.size) {
		return errBusy
	}
	c.held[m] = holder{caller, sequences + 1}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.held[m] = (holder{caller, c.held[m].sequences - 1}); c.held[m].sequences == 0 {
			delete(c.held, m)
		}
	})
	return nil
}

func (c *Compiler) hasRoom(caller string, size int) bool {
	total, own := size, size
	for m, holder := range c.held {
		if total += m.size; holder.caller == caller {
			own += m.size
		}
	}
	return total <= maxHeldBytes || size <= smallProgramBytes || own <= callerShareBytes
}

// Start returns the constraint on a sequence's first token, which any number of
// sequences may share. With opening, the prompt has no text that the token
// follows. End ctx with the request: that stops the work on masks, and gives up
// the constraint's share of memory.
func (g Grammar) Start(ctx context.Context, opening bool) (_ sample.Constraint, err error) {
	m := g.matcher
	if err := g.compiler.hold(ctx, m); err != nil {
		return nil, err
	}
	p := &position{run: &run{ctx, g}, matcher: m, opening: opening && m.vocabulary.opening != nil}
	if p.cursor, err = m.begin(ctx, p.opening); err != nil {
		return nil, blame(ctx, g.name, err)
	}
	return p, nil
}
