package star

import (
	"errors"
	"regexp"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/syntax"
)

// pythonisms are what Python programmers write that Starlark lacks, and for
// which its parser says only which token it wanted.
var pythonisms = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile(`^\s*(import|from)\s`), "Starlark has no imports; json, math, re and reject are there already"},
	{regexp.MustCompile(`^\s*(try|except|finally|raise|assert)\b`), "Starlark has no exceptions; call reject(status, message) to refuse a request"},
	{regexp.MustCompile(`^\s*(class|with|async|del|global|nonlocal|yield)\s`), "Starlark lacks this statement; use handler.py for full Python"},
	{regexp.MustCompile(`\bf["']`), "Starlark has no f-strings; use % or format"},
	{regexp.MustCompile(`\sis\s+(not\s+)?(None|True|False)\b`), "Starlark has no `is`; use == or !="},
	{regexp.MustCompile(`\bisinstance\(`), `Starlark has no isinstance; compare type(x) with "string", "list" or "dict"`},
	{regexp.MustCompile(`^\s*def\s.*(->|\w\s*:\s*\w.*\)\s*:)`), "Starlark has no type annotations"},
	{regexp.MustCompile(`\([^\[\]]*\sfor\s`), "Starlark has no generator expressions; put [ ] around it"},
}

// hintFor returns what to add to an error of syntax or of names, or "".
func hintFor(err error, source []byte) string {
	var line int32
	if bad, ok := errors.AsType[syntax.Error](err); ok {
		line = bad.Pos.Line
	} else if unknown, ok := errors.AsType[resolve.ErrorList](err); ok {
		line = unknown[0].Pos.Line
	}
	if lines := strings.Split(string(source), "\n"); line > 0 && int(line) <= len(lines) {
		for _, habit := range pythonisms {
			if habit.pattern.MatchString(lines[line-1]) {
				return " (" + habit.hint + ")"
			}
		}
	}
	return ""
}
