package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var silent = slog.New(slog.DiscardHandler)

// evaluator is a handler that runs the statements it is sent, and returns value.
const evaluator = `import os, sys, time
from ortserve import reject
assert not os.path.exists("poison"), "poisoned"
def preprocess(code, value=None):
    scope = dict(globals(), value=value)
    exec(code, scope)
    return scope["value"]
`

func write(t *testing.T, dir, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

func newEnvironment(t *testing.T) Environment {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	return Environment{Python: "python3", Dir: t.TempDir(), CacheDir: t.TempDir(), Logger: silent}
}

func newConfig(t *testing.T, source string) Config {
	t.Helper()
	environment := newEnvironment(t)
	interpreter, err := environment.Prepare(t.Context())
	require.NoError(t, err)
	return Config{
		Interpreter: interpreter, Source: []byte(source), Folder: Folder{Dir: environment.Dir}, Threads: 1,
		Options: worker.Options{
			Workers: 1, MaxQueue: 8, MaxValueBytes: 1 << 20, Logger: silent,
			StartTimeout: worker.Timeout{Limit: time.Minute, Flag: "--start"}, CallTimeout: worker.Timeout{Limit: time.Minute, Flag: "--call"},
		},
	}
}

func start(t *testing.T, config Config) *worker.Pool {
	t.Helper()
	pool, err := Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool
}

func evaluate(t *testing.T, pool *worker.Pool, code string) (string, error) {
	value, err := pool.Call(t.Context(), script.Preprocess, code)
	return string(value), err
}

func pidOf(t *testing.T, pool *worker.Pool) (pid int) {
	t.Helper()
	value, err := evaluate(t, pool, "value = os.getpid()")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(value), &pid))
	return pid
}

func TestValuesKeepTheirTypes(t *testing.T) {
	pool := start(t, newConfig(t, evaluator))
	sent := []any{0.4, 1.0, 1e21, int64(1), uint64(math.MaxUint64), true, "1", "é\x01\"\n😀", nil, map[string]any{"a": []any{}}}
	text, err := pool.Call(t.Context(), script.Preprocess, "", sent)
	require.NoError(t, err)
	parsed, err := v2.ParseJSON(text)
	require.NoError(t, err)
	assert.Equal(t, sent, parsed)

	text, err = pool.Call(t.Context(), script.Preprocess, "import array; value = [value, array.array('d', [-1e999])]", math.NaN())
	require.NoError(t, err)
	assert.Equal(t, `[null,["-Infinity"]]`, string(text))
}

func TestAFailureKeepsTheWorker(t *testing.T) {
	config := newConfig(t, evaluator)
	write(t, config.Dir, "sibling.py", "import json\ndef parse():\n    json.loads('{')\n")
	pool := start(t, config)
	pid := pidOf(t, pool)
	for code, want := range map[string]string{
		"1 / 0":                           "handler.py:6: in preprocess: ZeroDivisionError",
		"import sibling; sibling.parse()": "sibling.py:3: in parse: JSONDecodeError",
		"value = object()":                "handler.py:4: TypeError: the value holds a object",
		"value = []; value.append(value)": "RecursionError",
		"value = 'a' * (2 << 20)":         "--max-handler-bytes",
		"reject(200, 'fine')":             "from 400 to 599",
		"input()":                         "EOFError",
	} {
		_, err := evaluate(t, pool, code)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
	_, err := evaluate(t, pool, "try: reject(403, 'no')\nexcept Exception: pass")
	assert.Equal(t, &v2.StatusError{Status: http.StatusForbidden, Message: "no"}, err)
	assert.Equal(t, pid, pidOf(t, pool))
	assert.NoDirExists(t, filepath.Join(config.Dir, "__pycache__"))
}

func TestAHandlerMayPrintAndShadowModules(t *testing.T) {
	config := newConfig(t, evaluator)
	write(t, config.Dir, "inspect.py", "raise SystemExit")
	value, err := evaluate(t, start(t, config), `print("value 1"); os.write(1, b"\xff" * 300000); os.system("echo x >&2"); value = 2`)
	require.NoError(t, err)
	assert.Equal(t, "2", value)
}

func TestADeadWorkerFailsOneCall(t *testing.T) {
	config := newConfig(t, evaluator)
	pool := start(t, config)
	// A restart runs the source that was loaded.
	write(t, config.Dir, "handler.py", "raise SystemExit")
	for code, want := range map[string]string{
		"os.kill(os.getpid(), 9)": "signal: killed",
		"sys.exit(3)":             "exit status 3",
		"if os.fork() == 0: time.sleep(600)\nos._exit(4)": "exit status 4",
	} {
		before := pidOf(t, pool)
		_, err := evaluate(t, pool, code)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Internal, v2.KindOf(err))
		assert.NotEqual(t, before, pidOf(t, pool))
	}
}

func TestAWorkerKilledWhileIdleFailsNoCall(t *testing.T) {
	pool := start(t, newConfig(t, evaluator))
	before := pidOf(t, pool)
	require.NoError(t, syscall.Kill(before, syscall.SIGKILL))
	require.Eventually(t, func() bool { return syscall.Kill(before, 0) != nil }, time.Minute, time.Millisecond)
	assert.NotEqual(t, before, pidOf(t, pool))
}

func TestAnEndlessLoopIsLocatedAndEnded(t *testing.T) {
	config := newConfig(t, evaluator)
	var pool *worker.Pool
	var pid int
	err := timeOutOnceStuck(t, func(limit time.Duration) error {
		config.CallTimeout.Limit = limit
		pool = start(t, config)
		_, err := evaluate(t, pool, "os.symlink(str(os.getpid()), 'pid')\nwhile True: time.sleep(0.01)")
		target, _ := os.Readlink(filepath.Join(config.Dir, "pid"))
		if pid, _ = strconv.Atoi(target); pid == 0 {
			return nil
		}
		return errors.Join(err, os.Remove(filepath.Join(config.Dir, "pid")))
	}, "handler.py:6: in preprocess: the handler ran for more than %s (--call)")
	assert.Equal(t, v2.TimedOut, v2.KindOf(err))
	require.Eventually(t, func() bool { _, err := evaluate(t, pool, ""); return err == nil }, time.Minute, 10*time.Millisecond)
	assert.Error(t, syscall.Kill(pid, 0))
}

func TestAStartThatHangsIsLocatedAndEnded(t *testing.T) {
	config := newConfig(t, "import time\ntime.sleep(600)")
	err := timeOutOnceStuck(t, func(limit time.Duration) error {
		config.StartTimeout.Limit = limit
		_, err := Start(t.Context(), config)
		return err
	}, "handler.py:2: in <module>: the handler ran for more than %s (--start)")
	assert.Equal(t, v2.TimedOut, v2.KindOf(err))
}

// timeOutOnceStuck doubles a limit until it gives the wanted error, since a busy
// machine may not reach the stuck line within a short one.
func timeOutOnceStuck(t *testing.T, attempt func(limit time.Duration) error, want string) error {
	t.Helper()
	for limit := 250 * time.Millisecond; ; limit *= 2 {
		err := attempt(limit)
		if err != nil && err.Error() == fmt.Sprintf(want, limit) {
			return err
		}
		require.Less(t, limit, 30*time.Second, "the last error was: %v", err)
	}
}

func TestAWorkerThatCannotRestartSaysWhyUntilItCan(t *testing.T) {
	config := newConfig(t, evaluator)
	pool := start(t, config)
	_, err := evaluate(t, pool, "open('poison', 'w'); sys.exit(1)")
	require.Error(t, err)
	_, err = evaluate(t, pool, "")
	assert.ErrorContains(t, err, "handler.py:3: in <module>: AssertionError: poisoned")
	assert.Equal(t, v2.NotReady, v2.KindOf(err))

	require.NoError(t, os.Remove(filepath.Join(config.Dir, "poison")))
	assert.Eventually(t, func() bool { _, err := evaluate(t, pool, ""); return err == nil }, time.Minute, 10*time.Millisecond)
}

func TestTheQueueIsBoundedAndACallerMayLeave(t *testing.T) {
	config := newConfig(t, evaluator)
	config.MaxQueue = 0
	pool := start(t, config)
	pid := pidOf(t, pool)
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() {
		_, err := pool.Call(ctx, script.Preprocess, "open('busy', 'w')\nwhile os.path.exists('busy'): time.sleep(0.01)")
		left <- err
	}()
	busy := filepath.Join(config.Dir, "busy")
	require.Eventually(t, func() bool { _, err := os.Stat(busy); return err == nil }, time.Minute, time.Millisecond)
	_, err := evaluate(t, pool, "")
	assert.Equal(t, v2.Overloaded, v2.KindOf(err))
	assert.Equal(t, v2.Overloaded, v2.KindOf(pool.CheckQueue(t.Context())))
	assert.NoError(t, pool.CheckQueue(runtimes.WithCaller(t.Context(), "another")), "another caller has a share of its own")

	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for _, later := range []string{script.OnChunk, script.Postprocess} {
		_, err = pool.Call(gone, later)
		assert.ErrorIs(t, err, context.Canceled, "a request that is under way waits, and is not refused")
	}
	leave()
	assert.ErrorIs(t, <-left, context.Canceled)
	require.NoError(t, os.Remove(busy))
	assert.Equal(t, pid, pidOf(t, pool), "the next call gets its own reply, from the same worker")
}

func TestWorkersRunSideBySide(t *testing.T) {
	config := newConfig(t, evaluator)
	config.Workers = 2
	pool := start(t, config)
	const meet = "open(str(os.getpid()), 'w')\nwhile len(os.listdir()) < 2: time.sleep(0.01)"
	other := make(chan error)
	go func() {
		_, err := evaluate(t, pool, meet)
		other <- err
	}()
	_, err := evaluate(t, pool, meet)
	assert.NoError(t, err)
	assert.NoError(t, <-other)
}

func TestStartFailures(t *testing.T) {
	config := newConfig(t, "")
	for source, want := range map[string]string{
		"x = 1\ndef f(:":           "handler.py:2: SyntaxError",
		"\nimport no_such_module":  "handler.py:2: in <module>: ModuleNotFoundError",
		"def postprocess(o): pass": "postprocess must be a function that takes (outputs, request)",
		"import os; os._exit(5)":   "exit status 5",
	} {
		config.Source = []byte(source)
		_, err := Start(t.Context(), config)
		assert.ErrorContains(t, err, want)
	}
}
