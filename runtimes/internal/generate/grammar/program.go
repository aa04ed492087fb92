package grammar

import (
	"context"
	"fmt"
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
}

type nodeID int32

// Every program starts with these two nodes. A rule is a node that leads to done.
const (
	never nodeID = iota
	done
)

type operation uint8

const (
	opFork    operation = iota // go on at any of forks
	opReturn                   // end the rule
	opByte                     // take a byte from low to high
	opCall                     // run the rule at callee, with a count of its own
	opLimit                    // start counting characters or items
	opTick                     // count one, if the rule can then still end within its bounds
	opEnough                   // pass once the minimum is met
	opRoom                     // pass while one more may be counted
	opAnyText                  // marks a place from which any plain text that fits may follow
)

type node struct {
	op           operation
	low, high    byte
	next, callee nodeID
	forks        []nodeID
	gate         *gate
}

// count is how many more characters or items a rule must take, and may take.
type count struct{ need, room int32 }

const unbounded = math.MaxInt32

var uncounted = count{room: unbounded}

// gate holds the operands of opLimit and opTick.
type gate struct {
	limit count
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
	ctx   context.Context
	steps int
	// spellings holds the rule for one character of a class.
	spellings map[spelling]nodeID
}

// refusal unwinds a compilation or the search for a mask, from however deep.
type refusal struct{ error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// stopIfEnded also ends heavy work that has yet to take its turn.
func stopIfEnded(ctx context.Context, isHeavy bool) {
	err := ctx.Err()
	if isHeavy {
		err = heavy.Declare(ctx)
	}
	if err != nil {
		panic(refusal{err})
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

func build(ctx context.Context, root func(*builder) nodeID) (_ *program, err error) {
	defer recoverRefusal(&err)
	b := &builder{ctx: ctx, spellings: map[spelling]nodeID{}}
	b.nodes = []node{never: {op: opFork}, done: {op: opReturn}}
	b.start = root(b)
	if !b.prune()[b.start] {
		refuse("no text can satisfy it")
	}
	p := b.program
	// A step makes at most one fork or a few bytes of a gate.
	p.size = cap(p.nodes)*int(unsafe.Sizeof(node{})) + 4*b.steps
	return &p, nil
}

// spend accounts for work, and for the memory that it takes.
func (b *builder) spend(steps int) {
	before := b.steps
	if b.steps += steps; b.steps > maxCompileSteps {
		refuse("compiling it exceeds the limit of %d steps; simplify it", maxCompileSteps)
	}
	if before>>12 != b.steps>>12 {
		stopIfEnded(b.ctx, b.steps > lightCompileSteps)
	}
}

func (b *builder) add(n node) nodeID {
	if b.spend(1 + len(n.forks)); len(b.nodes) == maxNodes {
		refuse("its automaton exceeds the limit of %d states; simplify it", maxNodes)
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
// value satisfies. It reports the nodes that lead to the end of their rule.
func (p *program) prune() (live []bool) {
	sources, waiting := make([][]nodeID, len(p.nodes)), make([]int32, len(p.nodes))
	for id, n := range p.nodes {
		targets := n.forks
		if waiting[id] = 1; n.op == opCall {
			targets, waiting[id] = []nodeID{n.callee, n.next}, 2
		} else if n.op != opFork {
			targets = []nodeID{n.next}
		}
		for _, target := range targets {
			sources[target] = append(sources[target], nodeID(id))
		}
	}
	live = make([]bool, len(p.nodes))
	for queue := []nodeID{done}; len(queue) > 0; queue = queue[1:] {
		live[queue[0]] = true
		for _, source := range sources[queue[0]] {
			if waiting[source]--; waiting[source] == 0 {
				queue = append(queue, source)
			}
		}
	}
	for id := range p.nodes {
		if !live[id] {
			p.nodes[id] = node{op: opFork}
		}
	}
	return live
}
