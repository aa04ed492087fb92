package star

import (
	"context"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

var roomy = Limits{MaxSteps: 1_000_000, Timeout: time.Hour, MaxMemory: 1 << 30, MaxValueBytes: 1 << 20}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startPool(t *testing.T, source string, limits Limits) (*worker.Pool, error) {
	options := worker.Options{Workers: 1, MaxWorkers: 2, MaxQueue: 8, MaxValueBytes: 2 * limits.MaxValueBytes, Logger: slog.New(slog.DiscardHandler)}
	pool, err := Start(t.Context(), []byte(source), limits, options)
	if err == nil {
		t.Cleanup(func() { pool.Close() })
	}
	return pool, err
}

// hookOf is a preprocess with this body, which starts on line 2.
func hookOf(body string) string {
	return "def preprocess(request):\n  " + strings.ReplaceAll(body, "\n", "\n  ")
}

func run(t *testing.T, body string, limits Limits, request any) (string, error) {
	t.Helper()
	s, err := startPool(t, hookOf(body), limits)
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

	value, err = run(t, "return [str(x) for x in request]", roomy, []any{math.NaN(), math.Inf(-1)})
	require.NoError(t, err)
	assert.Equal(t, `["nan","-inf"]`, value)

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

// Each of these is one step, which no check between steps can stop.
func TestOneHugeStepFailsOneCall(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this machine is not Linux, which alone bounds a worker's address space")
	}
	const source = `
def nested(depth, width):
    value = "x" * (1 << 20)
    for _ in range(depth):
        value = [value] * width
    return value

def preprocess(case):
    big = "x" * (1 << 20)
    return {
        "none": lambda: "fine",
        "string": lambda: len("x" * 1000000000),
        "list": lambda: len([0] * 1000000000),
        "join": lambda: len("".join([big] * 100000)),
        "replace": lambda: len(big.replace("x", big)),
        "format": lambda: len(("%s" * 100000) % ((big,) * 100000)),
        "re.sub": lambda: len(re.sub("x", lambda m: big, "x" * 100000)),
        "str": lambda: len(str(nested(40, 2))),
        "json": lambda: len(json.encode(nested(40, 2))),
    }[case]()
`
	cramped := roomy
	cramped.MaxMemory = 16 << 20
	pool, err := startPool(t, source, cramped)
	require.NoError(t, err)
	for _, name := range []string{"string", "list", "join", "replace", "format", "re.sub", "str", "json"} {
		_, err := pool.Call(t.Context(), script.Preprocess, name)
		require.ErrorContains(t, err, "(--max-starlark-memory)", name)
		assert.Equal(t, v2.Internal, v2.KindOf(err), name)
		value, err := pool.Call(t.Context(), script.Preprocess, "none")
		require.NoError(t, err, name)
		assert.Equal(t, `"fine"`, string(value))
	}
}

func TestAValueThatOverflowsTheStackFailsOneCall(t *testing.T) {
	patient := roomy
	patient.MaxSteps = math.MaxInt64
	_, err := run(t, "x = ()\nfor _ in range(2000000):\n  x = (x,)\nreturn len({x: 1})", patient, nil)
	assert.ErrorContains(t, err, "too deep")
}

// Hashing this tuple takes 2^60 turns in one step.
const endlessStep = "x = ()\nfor _ in range(60 * request):\n  x = (x, x)\nreturn len({x: 1})"

func TestAnEndlessStepIsEnded(t *testing.T) {
	hurried := roomy
	hurried.Timeout = 300 * time.Millisecond
	_, err := run(t, endlessStep, hurried, int64(1))
	assert.ErrorContains(t, err, "ran for more than 300ms (--hook-timeout)")
	assert.Equal(t, v2.TimedOut, v2.KindOf(err))
}

func TestAStuckCallHoldsUpNoOther(t *testing.T) {
	pool, err := startPool(t, hookOf(endlessStep), roomy)
	require.NoError(t, err)
	ctx, leave := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer leave()
	_, err = pool.Call(ctx, script.Preprocess, int64(1))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	value, err := pool.Call(t.Context(), script.Preprocess, int64(0))
	require.NoError(t, err)
	assert.Equal(t, "1", string(value))
}

func TestLoadFailures(t *testing.T) {
	for source, want := range map[string]string{
		"x = 1\ndef f(:":                   "handler.star:2:",
		"def preprocess(r):\n  open(r)":    "handler.star:2:3: undefined: open",
		"load('other.star', 'x')":          "a handler is one file",
		"while True:\n  pass":              "--max-starlark-steps",
		"import json":                      "Starlark has no imports",
		"from ortserve import reject":      "Starlark has no imports",
		"def f(r):\n  try:\n    pass":      "Starlark has no exceptions",
		"class A:\n  pass":                 "use handler.py",
		"x = f'{1}'":                       "no f-strings",
		"x = 1 is not None":                "use == or !=",
		"x = isinstance(1, int)":           "compare type(x)",
		"def preprocess(r: dict):\n  pass": "no type annotations",
		"x = any(a for a in [])":           "no generator expressions",
		"preprocess = 3":                   "preprocess is of type int",
		"\ndef postprocess(o):\n  pass":    "handler.star:2: postprocess must take (outputs, request)",
	} {
		_, err := startPool(t, source, roomy)
		assert.ErrorContains(t, err, want, source)
	}
}

func TestCallsShareNoState(t *testing.T) {
	s, err := startPool(t, "seen = []\ndef preprocess(request):\n  seen.append(request)", roomy)
	require.NoError(t, err)
	_, err = s.Call(t.Context(), script.Preprocess, "secret")
	assert.ErrorContains(t, err, "frozen")
}
