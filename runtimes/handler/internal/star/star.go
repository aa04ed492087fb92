// Package star runs a handler.star, in process and with no way to reach files
// or the network.
package star

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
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

// Script is a handler whose globals are frozen, so calls run side by side.
type Script struct {
	hooks  map[string]starlark.Callable
	limits Limits
	logger *slog.Logger
}

// Load runs the file's top level.
func Load(ctx context.Context, source []byte, limits Limits, logger *slog.Logger) (*Script, error) {
	s := &Script{hooks: map[string]starlark.Callable{}, limits: limits, logger: logger}
	thread, meter := s.newThread(ctx)
	globals, err := starlark.ExecFileOptions(dialect, thread, file, source, predeclared(limits))
	if err != nil {
		return nil, explain(err, meter)
	}
	for _, name := range script.Hooks {
		if !globals.Has(name) {
			continue
		}
		hook, ok := globals[name].(starlark.Callable)
		if !ok {
			return nil, fmt.Errorf("%s: %s is of type %s, not a function", file, name, globals[name].Type())
		}
		if err := checkSignature(name, hook); err != nil {
			return nil, err
		}
		s.hooks[name] = hook
	}
	return s, nil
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

// Defines implements [script.Script].
func (s *Script) Defines(function string) bool { return s.hooks[function] != nil }

// CheckQueue implements [script.Script]. Calls run on their callers' goroutines.
func (*Script) CheckQueue() error { return nil }

// Close implements [script.Script].
func (*Script) Close() error { return nil }

// Call implements [script.Script].
func (s *Script) Call(ctx context.Context, function string, arguments ...any) (json.RawMessage, error) {
	args := make(starlark.Tuple, len(arguments))
	for i, argument := range arguments {
		var err error
		if args[i], err = toStarlark(argument); err != nil {
			return nil, err
		}
	}
	thread, meter := s.newThread(ctx)
	value, err := starlark.Call(thread, s.hooks[function], args, nil)
	if err != nil {
		return nil, explain(err, meter)
	}
	if function == script.OnChunk {
		value = starlark.Tuple{value, args[len(args)-1]}
	}
	text, err := encoder{maxBytes: s.limits.MaxValueBytes}.append(nil, value, 0)
	if err != nil {
		return nil, script.Failure(fmt.Sprintf("%s: the value of %s %v", s.place(function), function, err))
	}
	return text, nil
}

func (s *Script) place(function string) string {
	if f, ok := s.hooks[function].(*starlark.Function); ok {
		return fmt.Sprintf("%s:%d", file, f.Position().Line)
	}
	return file
}

func (s *Script) newThread(ctx context.Context) (*starlark.Thread, *meter) {
	thread := &starlark.Thread{
		Print: func(_ *starlark.Thread, text string) { s.logger.Info("handler printed", "text", text) },
		Load: func(*starlark.Thread, string) (starlark.StringDict, error) {
			return nil, errors.New("a handler is one file, and json, math and re need no load")
		},
	}
	return thread, startMeter(ctx, thread, s.limits)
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
