package python

import (
	"bufio"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

//go:embed worker.py
var workerCode string

// grace is how long a worker has to exit by itself, or to say where it is stuck.
const grace = 2 * time.Second

// errUndelivered means that a worker had died before a call reached it.
var errUndelivered = errors.New("the worker was gone")

// worker is one Python process. It takes one call at a time.
type worker struct {
	*process
	config            *Config
	requests, replies *os.File
	reader            *bufio.Reader
	// functions are those that the handler defines.
	functions []string
	// broken is set once it can take no further call.
	broken bool
}

// startWorker returns once the handler is loaded.
func startWorker(ctx context.Context, config *Config) (*worker, error) {
	w := &worker{config: config}
	if err := w.launch(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", config.Interpreter, err)
	}
	start, _ := json.Marshal(map[string]any{"source": config.Source, "model_dir": config.ModelDir})
	defined, err := w.call(ctx, "start", start, config.StartTimeout)
	if err == nil {
		err = json.Unmarshal(defined, &w.functions)
	}
	if err != nil {
		w.stop()
		return nil, err
	}
	return w, nil
}

func (w *worker) launch() error {
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return err
	}
	defer theirRequests.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		requests.Close()
		return err
	}
	defer theirReplies.Close()

	// With -c the working folder leads the path, and a sibling module named like
	// one of the standard library's would break the worker's own imports.
	const prelude = "import sys; sys.path[:] = filter(None, sys.path); exec(compile(sys.argv.pop(), '<ortserve>', 'exec'))"
	command := exec.Command(w.config.Interpreter, "-c", prelude, workerCode)
	command.Dir, command.ExtraFiles = w.config.Dir, []*os.File{theirRequests, theirReplies}
	// Later values win, so these two are only defaults.
	command.Env = append([]string{"OMP_NUM_THREADS=" + strconv.Itoa(w.config.Threads), "ORT_DISABLE_TELEMETRY=1"}, environment()...)
	w.requests, w.replies, w.reader = requests, replies, bufio.NewReader(replies)
	w.process, err = startProcess(command, func(line string) { w.config.Logger.Info("handler printed", "text", line) })
	if err != nil {
		w.closePipes()
		return err
	}
	go func() {
		// The pipes alone would not tell, if the handler has forked a daemon.
		<-w.exited
		w.closePipes()
	}()
	return nil
}

func (w *worker) closePipes() {
	w.requests.Close()
	w.replies.Close()
}

// stop lets an idle worker run its exit handlers.
func (w *worker) stop() {
	w.requests.Close()
	if !w.broken {
		w.awaitExit()
	}
	w.kill()
}

func (w *worker) awaitExit() {
	select {
	case <-w.exited:
	case <-time.After(grace):
	}
}

// Timeout is a time limit and the flag that sets it.
type Timeout struct {
	Limit time.Duration
	Flag  string
}

// call kills the worker if ctx ends first.
func (w *worker) call(ctx context.Context, function string, payload []byte, timeout Timeout) (json.RawMessage, error) {
	defer context.AfterFunc(ctx, w.signalGroup)()
	deadline := time.Now().Add(timeout.Limit)
	_, _ = w.requests.SetWriteDeadline(deadline), w.replies.SetReadDeadline(deadline)

	_, err := w.requests.Write(append(fmt.Appendf(nil, "%s %d\n", function, len(payload)), payload...))
	if err != nil && function != "start" && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.broken = true
		return nil, errUndelivered
	}
	var word string
	if err == nil {
		word, payload, err = w.receive()
	}
	if err == nil {
		return w.interpret(word, payload)
	}
	w.broken = true
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, v2.Errorf(v2.TimedOut, "%s: the handler ran for more than %s (%s)", w.locate(), timeout.Limit, timeout.Flag)
	default:
		w.awaitExit()
		w.kill()
		return nil, v2.Errorf(v2.Internal, "%s: the Python worker died (%s); the server's log has what it printed", file, w.ending())
	}
}

func (w *worker) receive() (word string, payload []byte, err error) {
	var size int64
	header, err := w.reader.ReadSlice('\n')
	if err == nil {
		_, err = fmt.Sscanf(string(header), "%s %d\n", &word, &size)
	}
	if err != nil {
		return "", nil, err
	}
	if size < 0 || size > int64(w.config.MaxValueBytes) {
		_, err = io.CopyN(io.Discard, w.reader, size)
		return "oversized", nil, err
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(w.reader, payload)
	return word, payload, err
}

func (w *worker) interpret(word string, payload []byte) (json.RawMessage, error) {
	switch word {
	case "value":
		return payload, nil
	case "oversized":
		return nil, script.Failure(fmt.Sprintf("%s: the value is larger than %d bytes (--max-handler-bytes)", file, w.config.MaxValueBytes))
	case "rejection":
		rejection := new(v2.StatusError)
		if err := json.Unmarshal(payload, rejection); err != nil {
			return nil, err
		}
		return nil, rejection
	default:
		var message string
		if err := json.Unmarshal(payload, &message); err != nil {
			return nil, err
		}
		return nil, script.Failure(message)
	}
}

var stackFrame = regexp.MustCompile(`File "(.*)", line (\d+) in (.*)`)

// locate asks a stuck worker for its stack, and names the handler's own line.
func (w *worker) locate() string {
	_ = w.replies.SetReadDeadline(time.Now().Add(grace))
	_ = w.command.Process.Signal(syscall.SIGUSR1)
	for lines := bufio.NewScanner(w.reader); lines.Scan(); {
		frame := stackFrame.FindStringSubmatch(lines.Text())
		if frame == nil {
			continue
		}
		if name, err := filepath.Rel(w.config.Dir, frame[1]); err == nil && filepath.IsLocal(name) {
			return fmt.Sprintf("%s:%s: in %s", name, frame[2], frame[3])
		}
	}
	return file
}
