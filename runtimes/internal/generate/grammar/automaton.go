package grammar

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"unsafe"
)

// thread is one way to have read the text so far.
type thread struct {
	node  nodeID
	count count
	stack *frame
}

// frame is where a rule returns to. Equal frames are one object, and nil ends the text.
type frame struct {
	caller thread
	// others lists the further callers that began the rule at the same place. Since
	// they share its threads, ambiguity does not multiply with depth.
	others *frame
	id     uint64
	// relaxed is the frame's twin in a mask's state.
	relaxed *frame
}

type frameKey struct {
	caller thread
	others *frame
}

func (f *frame) identity() uint64 {
	if f == nil {
		return 0
	}
	return f.id
}

// state is all the threads after some text, each about to take a byte.
type state struct {
	threads  []thread
	complete bool
	// event is what the last byte did.
	event event
	// plainRoom, unless negative, says that the plain tokens that may follow are
	// exactly those of up to this many characters.
	plainRoom int32

	generation int
	// next is by byte class, and nil where it has not been worked out.
	next []*state
	mask *mask
}

// stuck follows a byte that no thread takes.
var stuck = &state{}

// automaton makes a program deterministic as far as texts lead into it, which
// for most is a small part. It is for one goroutine at a time.
type automaton struct {
	*program
	// classes groups the bytes that no node tells apart.
	classes    [256]uint8
	classCount int

	generation int
	lastFrame  uint64
	states     map[string]*state
	frames     map[frameKey]*frame
	// settled remembers where a lone thread leads, as each last byte of a class leaves the same one.
	settled map[thread]*state
	// bytes estimates what this generation holds, and work counts the threads followed.
	bytes, work int

	// These are reused, since most states are small and soon made.
	follower follower
	key      []byte
}

func newAutomaton(p *program) *automaton {
	a := &automaton{program: p}
	var starts [257]bool
	for _, n := range p.nodes {
		if n.op == opByte {
			starts[n.low], starts[int(n.high)+1] = true, true
		}
	}
	for b := 1; b < 256; b++ {
		if a.classes[b] = a.classes[b-1]; starts[b] {
			a.classes[b]++
		}
	}
	a.classCount = int(a.classes[255]) + 1
	a.forget()
	return a
}

// forget drops every state. Those that sequences still hold come back through current.
func (a *automaton) forget() {
	for _, s := range a.states {
		clear(s.next) // Or a state that is held would keep all that follow it.
	}
	a.generation++
	a.follower, a.key = follower{seen: map[thread]bool{}}, nil
	a.states, a.frames, a.settled, a.bytes = map[string]*state{}, map[frameKey]*frame{}, map[thread]*state{}, 0
}

func (a *automaton) current(s *state) *state {
	if s.generation == a.generation {
		return s
	}
	return a.intern(slices.Clone(s.threads), s.complete, s.event, s.plainRoom)
}

// budget bounds the work of reading one token and finding the mask that follows.
type budget struct {
	ctx context.Context
	// work and bytes are the automaton's at the start.
	work, bytes int
}

const (
	maxStepWork  = 10_000_000
	maxStepBytes = 32 << 20
	// Past either of these, the step is heavy work.
	lightStepWork  = 100_000
	lightStepBytes = 2 << 20
)

func (a *automaton) newBudget(ctx context.Context) *budget {
	return &budget{ctx, a.work, a.bytes}
}

func (a *automaton) check(b *budget) {
	work, bytes := a.work-b.work, a.bytes-b.bytes
	stopIfEnded(b.ctx, work > lightStepWork || bytes > lightStepBytes)
	switch {
	case work > maxStepWork:
		refuse("finding the next tokens exceeds the limit of %d steps; make it less ambiguous", maxStepWork)
	case bytes > maxStepBytes:
		refuse("finding the next tokens exceeds the limit of %d MiB; make it less ambiguous", maxStepBytes>>20)
	}
}

func (a *automaton) step(s *state, char byte, b *budget) *state {
	if next := s.next[a.classes[char]]; next != nil {
		return next
	}
	var moved []thread
	for _, t := range s.threads {
		if n := &a.nodes[t.node]; n.low <= char && char <= n.high {
			t.node = n.next
			moved = append(moved, t)
		}
	}
	a.work += len(s.threads) / 16
	a.check(b)
	next := stuck
	if len(moved) > 1 {
		next = a.settle(moved, b)
	} else if len(moved) == 1 {
		lone := moved[0]
		if next = a.settled[lone]; next == nil {
			next = a.settle(moved, b)
			a.settled[lone], a.bytes = next, a.bytes+threadBytes
		}
	}
	s.next[a.classes[char]] = next
	return next
}

// settle follows threads up to their next byte.
func (a *automaton) settle(pending []thread, b *budget) *state {
	f := &a.follower
	defer f.reset()
	*f = follower{automaton: a, budget: b, seen: f.seen, threads: f.threads[:0], calls: f.calls[:0], plainRoom: -1}
	f.follow(pending)
	// What else may follow is not known to stay within the room of the free text.
	mixed := len(f.threads) > 0
	for len(f.freeText) > 0 {
		pending, f.freeText = f.freeText, nil
		f.follow(pending)
	}
	if mixed && f.plainRoom != unbounded {
		f.plainRoom = -1
	}
	if len(f.threads) == 0 && !f.complete {
		return stuck
	}
	return a.intern(f.threads, f.complete, f.event, f.plainRoom)
}

type follower struct {
	*automaton
	budget *budget
	seen   map[thread]bool

	threads, freeText []thread
	// calls have yet to begin their rules.
	calls     []thread
	complete  bool
	event     event
	plainRoom int32
}

// reset keeps only small buffers, which no budget counts.
func (f *follower) reset() {
	const maxReused = 256
	if max(len(f.seen), cap(f.threads), cap(f.calls)) > maxReused {
		f.seen, f.threads, f.calls, f.key = map[thread]bool{}, nil, nil, nil
	}
	clear(f.seen)
	f.budget, f.freeText = nil, nil
}

func (f *follower) follow(pending []thread) {
	for f.followWithinRules(pending); len(f.calls) > 0; f.followWithinRules(pending) {
		slices.SortFunc(f.calls, func(x, y thread) int {
			return cmp.Or(cmp.Compare(f.nodes[x.node].callee, f.nodes[y.node].callee), compareThreads(x, y))
		})
		pending = nil
		for _, call := range slices.Compact(f.calls) {
			n := &f.nodes[call.node]
			if len(pending) == 0 || pending[len(pending)-1].node != n.callee {
				pending = append(pending, thread{n.callee, uncounted, nil})
			}
			callee := &pending[len(pending)-1]
			callee.stack = f.push(thread{n.next, call.count, call.stack}, callee.stack)
		}
		f.calls = f.calls[:0]
	}
}

func (f *follower) followWithinRules(pending []thread) {
	for len(pending) > 0 {
		t := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		n := &f.nodes[t.node]
		if n.op == opFork || n.op == opReturn { // Only these multiply threads.
			if f.seen[t] {
				continue
			}
			f.seen[t] = true
		}
		if f.work++; f.work%1024 == 0 {
			held := (len(f.seen) + len(f.threads) + len(f.calls) + len(pending)) * threadBytes
			f.bytes += held
			f.check(f.budget)
			f.bytes -= held
		}
		next, passes := thread{n.next, t.count, t.stack}, false
		switch n.op {
		case opByte:
			f.threads = append(f.threads, t)
		case opFork:
			for _, next.node = range n.forks {
				pending = append(pending, next)
			}
		case opReturn:
			f.complete = f.complete || t.stack == nil
			for frame := t.stack; frame != nil; frame = frame.others {
				pending = append(pending, frame.caller)
			}
		case opCall:
			f.calls = append(f.calls, t)
		case opProvided:
			passes = true
		case opEvent:
			f.event, passes = n.event, true
		case opMark:
			next.count.marks, passes = t.count.marks|n.gate.marks, t.count.marks&n.gate.marks == 0
		case opMarked:
			passes = t.count.marks&n.gate.marks == n.gate.marks
		case opLimit:
			next.count, passes = n.gate.limit, true
		case opTick:
			next.count, passes = n.gate.tick(t.count)
		case opEnough:
			passes = t.count.need == 0
		case opRoom:
			passes = t.count.room > 0
		case opAnyText:
			f.freeText, f.plainRoom = append(f.freeText, next), max(f.plainRoom, t.count.room)
		}
		if passes {
			pending = append(pending, next)
		}
	}
}

// threadBytes counts a thread and its part of a key.
const threadBytes = 2 * int(unsafe.Sizeof(thread{}))

func (a *automaton) push(caller thread, others *frame) *frame {
	f := a.frames[frameKey{caller, others}]
	if f == nil {
		a.lastFrame++
		f = &frame{caller: caller, others: others, id: a.lastFrame}
		a.frames[frameKey{caller, others}] = f
		a.bytes += int(unsafe.Sizeof(*f)) + threadBytes
	}
	return f
}

func compareThreads(x, y thread) int {
	if x.node != y.node {
		return int(x.node - y.node)
	}
	return cmp.Or(cmp.Compare(x.stack.identity(), y.stack.identity()),
		cmp.Compare(x.count.need, y.count.need), cmp.Compare(x.count.room, y.count.room), cmp.Compare(x.count.marks, y.count.marks))
}

func (a *automaton) intern(threads []thread, complete bool, e event, plainRoom int32) *state {
	slices.SortFunc(threads, compareThreads)
	threads = slices.Compact(threads)
	key := binary.AppendVarint(append(a.key[:0], 0, byte(e)), int64(plainRoom))
	if complete {
		key[0] = 1
	}
	for _, t := range threads {
		for _, field := range [...]uint64{uint64(t.node), uint64(t.count.need), uint64(t.count.room), t.count.marks, t.stack.identity()} {
			key = binary.AppendUvarint(key, field)
		}
	}
	a.key = key
	s := a.states[string(key)]
	if s == nil {
		s = &state{threads: slices.Clone(threads), complete: complete, event: e, plainRoom: plainRoom, generation: a.generation, next: make([]*state, a.classCount)}
		a.states[string(key)] = s
		a.bytes += int(unsafe.Sizeof(*s)) + len(threads)*threadBytes + a.classCount*int(unsafe.Sizeof(s))
	}
	return s
}

// relax forgets the counts that no token of up to reach bytes can run into, so
// that every position of a long bounded string or array shares one mask.
func (a *automaton) relax(s *state, reach int32) *state {
	threads := make([]thread, len(s.threads))
	for i, t := range s.threads {
		threads[i] = a.relaxThread(t, reach)
	}
	plainRoom := s.plainRoom
	if plainRoom > reach {
		plainRoom = unbounded
	}
	return a.intern(threads, s.complete, s.event, plainRoom)
}

func (a *automaton) relaxThread(t thread, reach int32) thread {
	// A thread has already counted the character that it is about to take.
	horizon := reach + 1
	if t.count.room > horizon+a.slack {
		t.count.room = unbounded
	}
	if !a.hasViability {
		t.count.need = min(t.count.need, horizon)
	}
	t.stack = a.relaxFrame(t.stack, reach)
	return t
}

func (a *automaton) relaxFrame(f *frame, reach int32) *frame {
	if f == nil {
		return nil
	} else if f.relaxed == nil {
		f.relaxed = a.push(a.relaxThread(f.caller, reach), a.relaxFrame(f.others, reach))
	}
	return f.relaxed
}
