package star

import (
	"fmt"
	"maps"

	starjson "go.starlark.net/lib/json"
	starmath "go.starlark.net/lib/math"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	v2 "github.com/ortserve/ortserve/v2"
)

func predeclared(limits Limits) starlark.StringDict {
	json := &starlarkstruct.Module{Name: "json", Members: maps.Clone(starjson.Module.Members)}
	json.Members["decode"] = starlark.NewBuiltin("json.decode", decodeJSON)
	return starlark.StringDict{
		"json":   json,
		"math":   starmath.Module,
		"re":     newRegexpModule(),
		"reject": starlark.NewBuiltin("reject", reject),
		"range":  boundedRange(limits.MaxSteps),
	}
}

func reject(_ *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var rejection v2.StatusError
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "status", &rejection.Status, "message", &rejection.Message); err != nil {
		return nil, err
	}
	if rejection.Status < 400 || rejection.Status > 599 {
		return nil, fmt.Errorf("reject: the status must be from 400 to 599, not %d", rejection.Status)
	}
	return nil, &rejection
}

// boundedRange keeps list(range(n)) from taking any amount of memory in one step.
func boundedRange(maxSteps uint64) *starlark.Builtin {
	return starlark.NewBuiltin("range", func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		numbers, err := starlark.Call(thread, starlark.Universe["range"], args, kwargs)
		if err == nil && uint64(starlark.Len(numbers)) > maxSteps {
			return nil, fmt.Errorf("range: %d numbers are more than the %d steps that a hook may take (--max-starlark-steps)", starlark.Len(numbers), maxSteps)
		}
		return numbers, err
	})
}

// decodeJSON checks the nesting first. The library recurses without a limit, so
// a caller's text of brackets would overflow the stack and end the process.
func decodeJSON(thread *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var text string
	var fallback starlark.Value
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "x", &text, "default?", &fallback); err != nil {
		return nil, err
	}
	switch {
	case !nestsTooDeep(text):
		return starlark.Call(thread, starjson.Module.Members["decode"], args, kwargs)
	case fallback != nil:
		return fallback, nil
	default:
		return nil, fmt.Errorf("json.decode: the text nests more than %d deep", maxDepth)
	}
}

func nestsTooDeep(text string) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[', c == '{':
			depth++
		case c == ']', c == '}':
			depth--
		}
	}
	return depth > maxDepth
}
