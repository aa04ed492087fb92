package star

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

const file = runtimes.StarlarkHandler

// dialect allows all that a Python programmer would try; the limits end loops.
var dialect = &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}

// program is a handler whose globals are frozen, so calls share nothing.
type program struct {
	hooks map[string]starlark.Callable
	// functions names the hooks, and the other functions that the file never uses.
	functions []string
	limits    Limits
}

// load runs the file's top level.
func load(source []byte, limits Limits) (*program, error) {
	p := &program{hooks: map[string]starlark.Callable{}, limits: limits}
	thread, meter := p.newThread()
	globals, err := starlark.ExecFileOptions(dialect, thread, file, source, predeclared(limits))
	if err != nil {
		return nil, script.Failure(explain(err, meter).Error() + hintFor(err, source))
	}
	mentions := countMentions(source)
	for _, name := range globals.Keys() {
		function, isFunction := globals[name].(starlark.Callable)
		isHook := slices.Contains(script.Hooks, name)
		if isFunction && (isHook || mentions[name] == 1) {
			p.functions = append(p.functions, name)
		}
		if !isHook {
			continue
		}
		if !isFunction {
			return nil, fmt.Errorf("%s: %s is of type %s, not a function", file, name, globals[name].Type())
		}
		if err := checkSignature(name, function); err != nil {
			return nil, err
		}
		p.hooks[name] = function
	}
	return p, nil
}

// countMentions counts each name in source, which has run and so parses.
func countMentions(source []byte) map[string]int {
	mentions := map[string]int{}
	tree, _ := dialect.Parse(file, source, 0)
	syntax.Walk(tree, func(node syntax.Node) bool {
		if name, ok := node.(*syntax.Ident); ok {
			mentions[name.Name]++
		}
		return true
	})
	return mentions
}

func checkSignature(name string, hook starlark.Callable) error {
	want := map[string][]string{
		script.Preprocess: {"request"}, script.Postprocess: {"outputs", "request"}, script.OnChunk: {"text", "request"},
	}[name]
	f, ok := hook.(*starlark.Function)
	if !ok || f.HasVarargs() || f.HasKwargs() {
		return nil
	}
	if f.NumParams() < len(want) || f.NumParams() > len(want) && f.ParamDefault(len(want)) == nil {
		return fmt.Errorf("%s:%d: %s must take (%s)", file, f.Position().Line, name, strings.Join(want, ", "))
	}
	return nil
}

// call returns the hook's value as JSON.
func (p *program) call(function string, arguments []byte) ([]byte, error) {
	args := decodeArguments(arguments)
	thread, meter := p.newThread()
	value, err := starlark.Call(thread, p.hooks[function], args, nil)
	if err != nil {
		return nil, explain(err, meter)
	}
	if function == script.OnChunk {
		value = starlark.Tuple{value, args[len(args)-1]}
	}
	text, err := encoder{maxBytes: p.limits.MaxValueBytes}.append(nil, value, 0)
	if err != nil {
		return nil, script.Failure(fmt.Sprintf("%s: the value of %s %v", p.place(function), function, err))
	}
	return text, nil
}

func (p *program) place(function string) string {
	if f, ok := p.hooks[function].(*starlark.Function); ok {
		return fmt.Sprintf("%s:%d", file, f.Position().Line)
	}
	return file
}

func (p *program) newThread() (*starlark.Thread, *meter) {
	thread := &starlark.Thread{
		Print: func(_ *starlark.Thread, text string) { fmt.Fprintln(os.Stderr, text) },
		Load: func(*starlark.Thread, string) (starlark.StringDict, error) {
			return nil, errors.New("a handler is one file, and json, math and re need no load")
		},
	}
	return thread, startMeter(thread, p.limits)
}

// explain puts the file and line before the cause.
func explain(err error, m *meter) error {
	if rejection, ok := errors.AsType[*v2.StatusError](err); ok {
		return rejection
	}
	failure, ok := errors.AsType[*starlark.EvalError](err)
	if !ok {
		// Errors of syntax and of names start with their place.
		return script.Failure(err.Error())
	}
	place := file
	for _, frame := range slices.Backward(failure.CallStack) {
		if frame.Pos.Filename() == file {
			place = fmt.Sprintf("%s:%d: in %s", file, frame.Pos.Line, frame.Name)
			break
		}
	}
	if m.exceeded != nil {
		return fmt.Errorf("%s: %w", place, m.exceeded)
	}
	return script.Failure(fmt.Sprintf("%s: %.2000s", place, failure.Msg))
}
