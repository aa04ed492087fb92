package star

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

var roomy = Limits{MaxSteps: 1_000_000, Timeout: time.Hour, MaxMemory: 1 << 30, MaxValueBytes: 1 << 20}

func load(t testing.TB, source string, limits Limits) (*Script, error) {
	return Load(t.Context(), []byte(source), limits, slog.New(slog.DiscardHandler))
}

// run calls a preprocess with this body, which starts on line 2.
func run(t *testing.T, body string, limits Limits, request any) (string, error) {
	t.Helper()
	s, err := load(t, "def preprocess(request):\n  "+strings.ReplaceAll(body, "\n", "\n  "), limits)
	require.NoError(t, err)
	value, err := s.Call(t.Context(), script.Preprocess, request)
	return string(value), err
}

func TestValuesKeepTheirTypes(t *testing.T) {
	request := []any{0.4, 1.0, 1e21, int64(1), int64(math.MinInt64), uint64(math.MaxUint64), true, "1", "é\x01\"\n", nil, map[string]any{"a": []any{}}}
	value, err := run(t, "return request", roomy, request)
	require.NoError(t, err)
	parsed, err := v2.ParseJSON([]byte(value))
	require.NoError(t, err)
	assert.Equal(t, request, parsed)

	value, err = run(t, `return {"z": float("nan"), "a": (float("inf"), -float("inf")), 7: 2 / 2}`, roomy, nil)
	require.NoError(t, err)
	assert.Equal(t, `{"z":null,"a":["Infinity","-Infinity"],"7":1.0}`, value)
}

// The expected values are those of Python's re, json and math.
func TestHelpers(t *testing.T) {
	for expression, want := range map[string]string{
		`re.search(r"(?P<n>\d+)(x)?", "ab 12").group("n")`:                 `"12"`,
		`re.search(r"(\d+)(x)?", "ab 12").groups()`:                        `["12",null]`,
		`[re.search("b+", "abbc").start(), re.search("b+", "abbc").end()]`: `[1,3]`,
		`[re.match("b", "ab"), re.fullmatch("a|ab", "ab").group()]`:        `[null,"ab"]`,
		`re.findall(r"\d", "1a2")`:                                         `["1","2"]`,
		`re.findall(r"(\w)=(\d)?", "a=1 b=")`:                              `[["a","1"],["b",""]]`,
		`re.split(r"\s*(,)\s*", "a , b")`:                                  `["a",",","b"]`,
		`re.sub(r"(\w)(?P<d>\d)", r"\g<d>\1$\n", "a1 b2")`:                 `"1a$\n 2b$\n"`,
		`re.sub("a", lambda m: m.group().upper(), "aaa", count=2)`:         `"AAa"`,
		`re.escape("a.b")`:                     `"a\\.b"`,
		`json.decode('{"a": [1, 2.0, "[["]}')`: `{"a":[1,2.0,"[["]}`,
		`json.decode("[" * 10000000, "deep")`:  `"deep"`,
		`json.encode([1, "a"])`:                `"[1,\"a\"]"`,
		`math.sqrt(4)`:                         `2.0`,
	} {
		value, err := run(t, "return "+expression, roomy, nil)
		require.NoError(t, err, expression)
		assert.Equal(t, want, value, expression)
	}
}

func TestFailuresNameTheirPlace(t *testing.T) {
	for body, want := range map[string]string{
		"x = 1\nreturn {}['a']":                  `handler.star:3: in preprocess: key "a" not in dict`,
		"fail('no')":                             "handler.star:2: in preprocess: fail: no",
		"reject(200, 'fine')":                    "handler.star:2: in preprocess: reject: the status must be from 400 to 599",
		"re.search('(?<=a)b', '')":               "handler.star:2: in preprocess: re.search: error parsing regexp",
		`re.sub('a', r'\2', 'a')`:                "the pattern has no group 2",
		"json.decode('[' * 10000000)":            "nests more than 200 deep",
		"return list(range(1 << 40))":            "--max-starlark-steps",
		"return len":                             "handler.star:1: the value of preprocess holds a builtin_function_or_method",
		"x = []\nx.append(x)\nreturn x":          "holds itself",
		"return [['a' * 1000] * 1000] * 1000000": "--max-handler-bytes",
	} {
		_, err := run(t, body, roomy, nil)
		assert.ErrorContains(t, err, want, body)
		assert.Equal(t, v2.Invalid, v2.KindOf(err), body)
	}
}

func TestRejectionsPassThroughUnchanged(t *testing.T) {
	_, err := run(t, `re.sub("a", lambda m: reject(451, "not here"), "a")`, roomy, nil)
	assert.Equal(t, &v2.StatusError{Status: 451, Message: "not here"}, err)
}

func TestLimitsEndACall(t *testing.T) {
	const loop = "while True:\n  pass"
	_, err := run(t, loop, roomy, nil)
	assert.ErrorContains(t, err, "in preprocess: the hook took more than 1000000 steps (--max-starlark-steps)")

	hurried := roomy
	hurried.MaxSteps, hurried.Timeout = math.MaxInt64, 300*time.Millisecond
	_, err = run(t, loop, hurried, nil)
	assert.ErrorContains(t, err, "(--hook-timeout)")
	assert.Equal(t, v2.TimedOut, v2.KindOf(err))

	_, err = run(t, "preprocess(request)", roomy, nil)
	assert.ErrorContains(t, err, "nest more than 1000 deep")

	cramped := roomy
	cramped.MaxMemory = 16 << 20
	_, err = run(t, "s = 'a'\nfor _ in range(29):\n  s += s", cramped, nil)
	assert.ErrorContains(t, err, "(--max-starlark-memory)")
	_, err = run(t, "for _ in range(100):\n  s = 'a' * 1000000", cramped, nil)
	assert.NoError(t, err, "garbage does not count")
}

func TestACallEndsWithItsCaller(t *testing.T) {
	patient := roomy
	patient.MaxSteps = math.MaxInt64
	s, err := load(t, "def preprocess(request):\n  while True:\n    pass", patient)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = s.Call(ctx, script.Preprocess, nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestLoadFailures(t *testing.T) {
	for source, want := range map[string]string{
		"x = 1\ndef f(:":                "handler.star:2:",
		"def preprocess(r):\n  open(r)": "handler.star:2:3: undefined: open",
		"load('other.star', 'x')":       "a handler is one file",
		"while True:\n  pass":           "--max-starlark-steps",
		"preprocess = 3":                "preprocess is of type int",
		"\ndef postprocess(o):\n  pass": "handler.star:2: postprocess must take (outputs, request)",
	} {
		_, err := load(t, source, roomy)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestCallsShareNoState(t *testing.T) {
	s, err := load(t, "seen = []\ndef preprocess(request):\n  seen.append(request)", roomy)
	require.NoError(t, err)
	_, err = s.Call(t.Context(), script.Preprocess, "secret")
	assert.ErrorContains(t, err, "frozen")
}
