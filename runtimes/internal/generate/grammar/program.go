package grammar

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"unsafe"

	"github.com/ortserve/ortserve/runtimes/internal/turns/heavy"
)

const (
	maxNodes        = 400_000
	maxCompileSteps = 4_000_000
	// Past this, compiling is heavy work.
	lightCompileSteps = 50_000
)

// program is a nondeterministic pushdown automaton over bytes. From every node
// that can be reached, its end can be reached too.
type program struct {
	nodes []node
	start nodeID
	// size estimates its bytes.
	size int
	// slack is the most that any tick's gate needs to finish.
	slack int32
	// hasViability says that some gate tells one unmet minimum from another.
	hasViability bool
	// hasSets says that it has events, and hasLenientSchemas that it enforces a tool that is not strict.
	hasSets, hasLenientSchemas bool
	// specials has the special tokens that it spells.
	specials map[string]bool
	report   report
}

type nodeID int32

// Every program starts with these two nodes. A rule is a node that leads to done.
const (
	never nodeID = iota
	done
)

type operation uint8

const (
	opFork     operation = iota // go on at any of forks
	opReturn                    // end the rule
	opByte                      // take a byte from low to high
	opCall                      // run the rule at callee, with a count of its own
	opLimit                     // start counting characters or items
	opTick                      // count one, if the rule can then still end within its bounds
	opEnough                    // pass once the minimum is met
	opRoom                      // pass while one more may be counted
	opMark                      // set the gate's marks, if none of them is set
	opMarked                    // pass once the gate's marks are all set
	opProvided                  // pass, and be pruned with the rule at callee
	opAnyText                   // marks a place from which any plain text that fits may follow
	opEvent                     // pass, and tell the sequence
)

type node struct {
	op           operation
	low, high    byte
	event        event
	next, callee nodeID
	forks        []nodeID
	gate         *gate
}

// count is how many more characters or items a rule must take, and may take.
type count struct {
	need, room int32
	// marks say which of its parts the rule has taken.
	marks uint64
}

const maxMarks = 64

func (c count) has(n int) bool { return int(c.need) <= n && n <= int(c.room) }

const unbounded = math.MaxInt32

var uncounted = count{room: unbounded}

// gate holds the operands of the operations that count and mark.
type gate struct {
	limit count
	marks uint64
	// rest is the fewest further ticks with which the rule can end.
	rest int32
	// viable, unless nil, says by need whether the rule can end within its bounds.
	viable []bool
}

func (g *gate) tick(c count) (count, bool) {
	if c.need = max(c.need-1, 0); c.room != unbounded {
		c.room--
	}
	return c, c.room >= g.rest && (g.viable == nil || g.viable[c.need])
}

// builder makes a program back to front: each method takes the node that
// follows, and returns the node that starts what it built.
type builder struct {
	program
	ctx    context.Context
	steps  int
	limits limits
	// isLoose lets a tool that is not strict take any object.
	isLoose bool
	// live says of each node that has been pruned whether it leads to the end of its rule.
	live []bool
	// shared holds the rules that once has built.
	shared    map[any]nodeID
	classes   map[string]*class
	languages map[patternKey]language
}

type limits struct{ steps, nodes int }

// refusal unwinds a compilation or the search for a mask, from however deep.
type refusal struct {
	error
	// isOfKeyword says that the schema would do without one keyword.
	isOfKeyword bool
}

func refuse(format string, args ...any) { panic(refusal{error: fmt.Errorf(format, args...)}) }

// stopIfEnded also ends heavy work that has yet to take its turn.
func stopIfEnded(ctx context.Context, isHeavy bool) {
	err := ctx.Err()
	if isHeavy {
		err = heavy.Declare(ctx)
	}
	if err != nil {
		panic(refusal{error: err})
	}
}

func recoverRefusal(err *error) {
	switch cause := recover().(type) {
	case nil:
	case refusal:
		*err = cause.error
	default:
		panic(cause)
	}
}

func build(ctx context.Context, form Form) (_ *program, err error) {
	defer recoverRefusal(&err)
	b := &builder{
		ctx: ctx, limits: limits{maxCompileSteps, maxNodes}, live: []bool{never: false, done: true},
		shared: map[any]nodeID{}, classes: map[string]*class{}, languages: map[patternKey]language{},
	}
	b.nodes, b.specials = []node{never: {op: opFork}, done: {op: opReturn}}, map[string]bool{}
	b.start = form.build(b, done)
	if b.prune(); !b.live[b.start] {
		refuse("no text can satisfy it")
	}
	p := b.program
	// A step makes at most one fork or a few bytes of a gate.
	p.size = cap(p.nodes)*int(unsafe.Sizeof(node{})) + 4*b.steps
	return &p, nil
}

// attempt builds a rule within limits of its own. If that fails, only its steps remain.
func (b *builder) attempt(within limits, rule func() nodeID) (_ nodeID, err error) {
	outer, steps, nodes, report := b.limits, b.steps, len(b.nodes), b.report
	defer func() {
		if b.limits = outer; err == nil {
			return
		}
		stopIfEnded(b.ctx, false)
		b.steps, b.report = max(steps, min(b.steps, within.steps)), report
		if len(b.nodes) > nodes {
			b.nodes, b.live = b.nodes[:nodes], b.live[:min(nodes, len(b.live))]
			maps.DeleteFunc(b.shared, func(_ any, id nodeID) bool { return int(id) >= nodes })
		}
	}()
	defer recoverRefusal(&err)
	b.limits = within
	return rule(), nil
}

// once builds a rule the first time that its key is seen.
func (b *builder) once(key any, rule func() nodeID) nodeID {
	id, known := b.shared[key]
	if !known {
		id = rule()
		b.shared[key] = id
	}
	return id
}

// spend accounts for work, and for the memory that it takes.
func (b *builder) spend(steps int) {
	before := b.steps
	if b.steps += steps; b.steps > b.limits.steps {
		refuse("compiling it exceeds the limit of %d steps; simplify it", b.limits.steps)
	}
	if before>>12 != b.steps>>12 {
		stopIfEnded(b.ctx, b.steps > lightCompileSteps)
	}
}

func (b *builder) add(n node) nodeID {
	if b.spend(1 + len(n.forks)); len(b.nodes) >= b.limits.nodes {
		refuse("its automaton exceeds the limit of %d states; simplify it", b.limits.nodes)
	}
	b.nodes = append(b.nodes, n)
	return nodeID(len(b.nodes) - 1)
}

// placeholder is a node to lead to before define says what it is.
func (b *builder) placeholder() nodeID { return b.add(node{op: opFork}) }

func (b *builder) define(placeholder nodeID, forks ...nodeID) {
	b.spend(len(forks))
	b.nodes[placeholder].forks = forks
}

func (b *builder) either(forks ...nodeID) nodeID {
	switch forks = slices.DeleteFunc(forks, func(id nodeID) bool { return id == never }); len(forks) {
	case 0:
		return never
	case 1:
		return forks[0]
	default:
		return b.add(node{op: opFork, forks: forks})
	}
}

func (b *builder) byteRange(low, high byte, next nodeID) nodeID {
	if next == never {
		return never
	}
	return b.add(node{op: opByte, low: low, high: high, next: next})
}

func (b *builder) literal(text string, next nodeID) nodeID {
	if next == never {
		b.spend(len(text)) // For spelling it.
		return never
	}
	for i := len(text) - 1; i >= 0; i-- {
		next = b.byteRange(text[i], text[i], next)
	}
	return next
}

func (b *builder) call(rule, next nodeID) nodeID {
	if rule == never || next == never {
		return never
	} else if rule == done {
		return next
	}
	return b.add(node{op: opCall, callee: rule, next: next})
}

// limit makes a rule of body, whose ticks count against bounds.
func (b *builder) limit(bounds count, body nodeID) nodeID {
	if bounds.need > bounds.room {
		return never
	}
	return b.add(node{op: opLimit, gate: &gate{limit: bounds}, next: body})
}

func (b *builder) tick(g *gate, next nodeID) nodeID {
	b.slack, b.hasViability = max(b.slack, g.rest), b.hasViability || g.viable != nil
	return b.add(node{op: opTick, gate: g, next: next})
}

func (b *builder) enough(next nodeID) nodeID { return b.add(node{op: opEnough, next: next}) }

// prune cuts the ways that lead nowhere, such as an optional property that no
// value satisfies. It looks at the nodes since its last call, whose placeholders
// must all be defined.
func (b *builder) prune() {
	first := nodeID(len(b.live))
	fresh := b.nodes[first:]
	sources, waiting := make([][]nodeID, len(fresh)), make([]int32, len(fresh))
	var queue []nodeID
	reach := func(source nodeID) {
		if waiting[source]--; waiting[source] == 0 {
			queue = append(queue, source)
		}
	}
	for i, n := range fresh {
		targets := n.forks
		if waiting[i] = 1; n.op == opCall || n.op == opProvided {
			targets, waiting[i] = []nodeID{n.callee, n.next}, 2
		} else if n.op != opFork {
			targets = []nodeID{n.next}
		}
		for _, target := range targets {
			if target >= first {
				sources[target-first] = append(sources[target-first], nodeID(i))
			} else if b.live[target] {
				reach(nodeID(i))
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, source := range sources[queue[0]] {
			reach(source)
		}
	}
	for i := range fresh {
		if b.live = append(b.live, waiting[i] <= 0); waiting[i] > 0 {
			fresh[i] = node{op: opFork}
		}
	}
}
