// Package jinja renders Jinja as transformers sets it up for chat templates:
// an immutable sandbox with trim_blocks, lstrip_blocks and loop controls.
//
// A template comes with a model's files and its variables come from callers, so
// every step, call and allocation is counted against a limit. What is not
// implemented fails by name, rather than giving a different prompt.
package jinja

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ortserve/ortserve/runtimes/internal/turns/heavy"
)

const (
	maxSourceBytes = 1 << 20
	maxSteps       = 20_000_000
	// maxTime is for any work that the count of steps underrates.
	maxTime = 20 * time.Second
	// maxDepth counts nested expressions, statements and values together.
	maxDepth = 2000
	// The next two grow with the size of the variables.
	baseOutputBytes    = 4 << 20
	baseAllocatedBytes = 128 << 20
	// Past either of these, a render is heavy work.
	lightSteps = 200_000
	lightBytes = 2 << 20
	// itemBytes is about what one element of a list costs, and bytesPerStep is
	// how much text can be read in the time of one step.
	itemBytes    = 32
	bytesPerStep = 32
)

// Template is a compiled template. It is safe for concurrent use.
type Template struct {
	body  block
	names map[string]bool
}

// Error is a template's failure to compile or to render.
type Error struct {
	Line    int
	Message string
	// Raised says that the template called raise_exception.
	Raised bool
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// abort unwinds to Compile or Render, as text/template's errors do.
type abort struct{ err error }

func fail(format string, args ...any) {
	panic(abort{&Error{Message: fmt.Sprintf(format, args...)}})
}

func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case abort:
		*err = cause.err
		if failure, ok := errors.AsType[*Error](cause.err); ok {
			failure.Line = *line
		}
	default:
		panic(cause)
	}
}

// Compile parses a template.
func Compile(source string) (_ *Template, err error) {
	if len(source) > maxSourceBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(source), maxSourceBytes)
	}
	if !utf8.ValidString(source) {
		return nil, errors.New("it is not UTF-8")
	}
	p := &parser{names: map[string]bool{}}
	defer catch(&err, &p.line)
	p.tokens = lex(source, &p.line)
	body, _ := p.block()
	return &Template{body: body, names: p.names}, nil
}

// Mentions reports whether the template has this name or string in its code.
func (t *Template) Mentions(name string) bool { return t.names[name] }

// Render runs the template. A variable is nil, a bool, a string
// or a result of [ValueOf], and inputBytes is the size of them all.
func (t *Template) Render(ctx context.Context, variables map[string]any, inputBytes int) (_ string, err error) {
	r := &renderer{
		ctx: ctx, started: time.Now(), out: &strings.Builder{},
		scope:     &scope{names: map[string]any{}, parent: &scope{names: variables, parent: &scope{names: globals}}},
		maxOutput: baseOutputBytes + 8*inputBytes, maxAllocated: baseAllocatedBytes + 16*inputBytes,
	}
	defer catch(&err, &r.line)
	r.run(t.body)
	return r.out.String(), nil
}

// renderer is the state of one render.
type renderer struct {
	ctx     context.Context
	started time.Time
	scope   *scope
	out     *strings.Builder
	line    int

	steps, nextPoll, depth  int
	allocated, maxAllocated int
	maxOutput               int
}

type scope struct {
	names  map[string]any
	parent *scope
}

func (s *scope) child() *scope { return &scope{names: map[string]any{}, parent: s} }

func (s *scope) lookUp(name string) any {
	for ; s != nil; s = s.parent {
		if value, found := s.names[name]; found {
			return value
		}
	}
	return undefined{name}
}

// The parser turns code straight into closures.
type (
	expression func(*renderer) any
	statement  struct {
		line int
		run  func(*renderer) flow
	}
	block []statement
)

// flow is how a statement ended.
type flow int

const (
	proceed flow = iota
	breakLoop
	continueLoop
)

func (r *renderer) eval(e expression) any {
	r.enter()
	value := e(r)
	r.depth--
	return value
}

func (r *renderer) run(b block) flow {
	r.enter()
	defer r.leave()
	for _, s := range b {
		r.line = s.line
		r.step(1)
		if f := s.run(r); f != proceed {
			return f
		}
	}
	return proceed
}

func (r *renderer) runIn(s *scope, b block) flow {
	outer := r.scope
	r.scope = s
	f := r.run(b)
	r.scope = outer
	return f
}

func (r *renderer) evalIn(s *scope, e expression) any {
	outer := r.scope
	r.scope = s
	value := r.eval(e)
	r.scope = outer
	return value
}

// capture returns what write writes, instead of adding it to the output.
func (r *renderer) capture(write func()) string {
	outer, inner := r.out, &strings.Builder{}
	r.out = inner
	write()
	r.out = outer
	return inner.String()
}

func (r *renderer) write(texts ...string) {
	for _, text := range texts {
		r.allocateText(r.out.Len(), len(text))
		r.out.WriteString(text)
	}
}

func (r *renderer) enter() {
	if r.depth++; r.depth > maxDepth {
		fail("it recurses or nests more than %d levels deep", maxDepth)
	}
	r.step(1)
}

func (r *renderer) leave() { r.depth-- }

func (r *renderer) step(count int) {
	if r.steps += count; r.steps < r.nextPoll {
		return
	}
	if r.steps > maxSteps {
		fail("it takes more than %d steps", maxSteps)
	}
	if time.Since(r.started) > maxTime {
		fail("it takes more than %s", maxTime)
	}
	r.stopIfEnded()
	r.nextPoll = r.steps + 10_000
}

// stopIfEnded also ends a heavy render that has yet to take its turn.
func (r *renderer) stopIfEnded() {
	err := r.ctx.Err()
	if r.steps > lightSteps || r.allocated > lightBytes {
		err = heavy.Declare(r.ctx)
	}
	if err != nil {
		panic(abort{err})
	}
}

// read charges for one pass over a value's top level.
func (r *renderer) read(value any) {
	if text, ok := value.(string); ok {
		r.step(len(text) / bytesPerStep)
	}
}

// allocate is called before making count things of a size.
func (r *renderer) allocate(count, size int) {
	if size > 0 && count > (r.maxAllocated-r.allocated)/size {
		fail("it uses more than %d bytes of memory", r.maxAllocated)
	}
	before := r.allocated
	if r.allocated += count * size; before <= lightBytes && r.allocated > lightBytes {
		r.stopIfEnded()
	}
}

// allocateText is called before a text of some length gets more bytes.
func (r *renderer) allocateText(length, more int) {
	if more > r.maxOutput-length {
		fail("it makes a text of more than %d bytes", r.maxOutput)
	}
	r.allocate(more, 1)
}
