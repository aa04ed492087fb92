package grammar

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sync/semaphore"

	"github.com/ortserve/ortserve/runtimes/internal/turns/heavy"
)

// maxMatcherBytes is how much a matcher remembers before it starts afresh.
const maxMatcherBytes = 32 << 20

// mask is what may follow a text. It never changes.
type mask struct {
	tokens bitset
	// complete says that the text may end here.
	complete bool
}

// cursor is where a text has led in a matcher.
type cursor struct {
	state *state
	set   stringSet
	mask  *mask
}

// matcher is one compiled constraint for one vocabulary, which all the
// sequences that use it share.
type matcher struct {
	vocabulary *vocabulary
	maxBytes   int
	// found is the automaton's bytes for the compiler, which must not wait for mu.
	found atomic.Int64
	// grown is called after work, without mu.
	grown func()
	// working keeps a sequence from taking a turn only to wait for mu.
	working *semaphore.Weighted

	mu sync.Mutex
	*automaton
	// bitsets lets states with the same tokens share them.
	bitsets map[uint64]bitset
	seed    maphash.Seed
	initial *state
	opening *mask
}

func newMatcher(p *program, v *vocabulary, grown func()) *matcher {
	return &matcher{
		vocabulary: v, maxBytes: maxMatcherBytes, grown: grown, working: semaphore.NewWeighted(1),
		automaton: newAutomaton(p), bitsets: map[uint64]bitset{}, seed: maphash.MakeSeed(),
	}
}

// known returns the state after text if it and its mask are at hand. It never waits.
func (m *matcher) known(s *state, text string) (*state, *mask) {
	if m.hasSets || !m.mu.TryLock() {
		return nil, nil
	}
	defer m.mu.Unlock()
	for i := range len(text) {
		if s = s.next[m.classes[text[i]]]; s == nil || s == stuck {
			return nil, nil
		}
	}
	return s, s.mask
}

// locked runs work that may add states and masks. It may be stopped and run again.
func (m *matcher) locked(ctx context.Context, work func(*budget)) error {
	if err := m.working.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.working.Release(1)
	return heavy.Do(ctx, func(ctx context.Context) (err error) {
		defer m.grown()
		m.mu.Lock()
		defer m.mu.Unlock()
		defer func() { m.found.Store(int64(m.bytes)) }()
		defer recoverRefusal(&err)
		if m.bytes > m.maxBytes {
			m.startAfresh()
		}
		b := m.newBudget(ctx)
		m.check(b)
		work(b)
		return nil
	})
}

func (m *matcher) startAfresh() {
	m.forget()
	m.bitsets, m.initial = map[uint64]bitset{}, nil
}

// forgetIfIdle returns the bytes that it freed. It never waits.
func (m *matcher) forgetIfIdle() int64 {
	if !m.mu.TryLock() {
		return 0
	}
	defer m.mu.Unlock()
	m.startAfresh()
	return m.found.Swap(0)
}

// knownStart is [matcher.known] for the place before any text.
func (m *matcher) knownStart(opening bool) (*state, *mask) {
	if m.hasSets || !m.mu.TryLock() {
		return nil, nil
	}
	defer m.mu.Unlock()
	switch {
	case m.initial == nil:
		return nil, nil
	case opening:
		return m.initial, m.opening
	default:
		return m.initial, m.initial.mask
	}
}

// begin is the cursor before any text.
func (m *matcher) begin(ctx context.Context, opening bool) (at cursor, err error) {
	if at.state, at.mask = m.knownStart(opening); at.mask != nil {
		return at, nil
	}
	err = m.locked(ctx, func(b *budget) {
		if m.initial == nil {
			m.initial = m.settle([]thread{{node: m.start, count: uncounted}}, b)
		}
		if at.state = m.initial; !opening {
			at.mask = m.maskOf(at.state, b)
		} else if at.mask = m.opening; at.mask == nil {
			m.opening = m.newMask(at.state, nil, b, m.vocabulary.opening)
			at.mask = m.opening
		}
		at.mask = m.withoutRepeats(at, opening, b)
	})
	return at, err
}

func (m *matcher) advance(ctx context.Context, from cursor, text string) (at cursor, err error) {
	err = m.locked(ctx, func(b *budget) {
		if at.state, at.set = m.read(m.current(from.state), from.set, text, b); at.state == stuck {
			refuse("the forced token %s does not fit it", excerpt(text))
		}
		at.mask = m.maskOf(at.state, b)
		at.mask = m.withoutRepeats(at, false, b)
	})
	return at, err
}

func (m *matcher) maskOf(s *state, b *budget) *mask {
	if s.mask != nil {
		return s.mask
	}
	v := m.vocabulary
	twin := m.relax(s, v.reach)
	switch {
	case twin.mask != nil:
	case twin.plainRoom >= 0:
		twin.mask = m.newMask(twin, v.plainUpTo[min(twin.plainRoom, maxPlainCharacters)], b, v.others)
	default:
		twin.mask = m.newMask(twin, nil, b, v.others, v.plain)
	}
	s.mask = twin.mask
	return s.mask
}

// newMask adds to the given tokens those of the tries that may follow.
func (m *matcher) newMask(s *state, given bitset, b *budget, tries ...trie) *mask {
	scratch := m.vocabulary.scratch.Get().(*bitset)
	defer m.vocabulary.scratch.Put(scratch)
	tokens := *scratch
	clear(tokens[copy(tokens, given):])
	for _, t := range tries {
		t.walk(m.automaton, s, tokens, b)
	}
	if !s.complete && !slices.ContainsFunc(tokens, func(word uint64) bool { return word != 0 }) {
		refuse("this model has no token for what must come next, such as %q", []byte{m.nodes[s.threads[0].node].low})
	}
	if key := maphash.Bytes(m.seed, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(tokens))), 8*len(tokens))); slices.Equal(m.bitsets[key], tokens) {
		tokens = m.bitsets[key]
	} else {
		tokens = slices.Clone(tokens)
		m.bitsets[key] = tokens
		m.bytes += 8 * len(tokens)
	}
	return &mask{tokens, s.complete}
}
