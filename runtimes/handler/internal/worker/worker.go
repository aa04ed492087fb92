package worker

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

// grace is how long a worker has to exit by itself, or to say where it is stuck.
const grace = 2 * time.Second

// errUndelivered means that a worker had died before a call reached it.
var errUndelivered = errors.New("the worker was gone")

// worker is one process. It takes one call at a time.
type worker struct {
	*process
	options           *Options
	program           *Program
	requests, replies *os.File
	reader            *bufio.Reader
	// functions are those that the handler defines.
	functions []string
	// broken is set once it can take no further call.
	broken bool
	// startedAt is when it had loaded the handler, and wasCalled whether a call has reached it since.
	startedAt time.Time
	wasCalled bool
}

// startWorker returns once the handler is loaded.
func startWorker(ctx context.Context, options *Options, program *Program) (*worker, error) {
	w := &worker{options: options, program: program}
	if err := w.launch(); err != nil {
		return nil, fmt.Errorf("starting a %s worker: %w", program.Language, err)
	}
	defined, err := w.call(ctx, "start", program.Start, options.StartTimeout)
	if err == nil {
		err = json.Unmarshal(defined, &w.functions)
	}
	if err != nil {
		w.stop()
		return nil, err
	}
	w.startedAt, w.wasCalled = time.Now(), false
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

	command, watchdog := w.program.Command()
	command.ExtraFiles = []*os.File{theirRequests, theirReplies}
	w.requests, w.replies, w.reader = requests, replies, bufio.NewReader(replies)
	w.process, err = startProcess(command, watchdog, func(line string) { w.options.Logger.Info("handler printed", "text", line) })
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
	// Overtime is how much longer a worker lives that keeps the time itself.
	Overtime time.Duration
	Flag     string
}

// call kills the worker if ctx ends first.
func (w *worker) call(ctx context.Context, function string, payload []byte, timeout Timeout) (json.RawMessage, error) {
	defer context.AfterFunc(ctx, w.signalGroup)()
	deadline := time.Now().Add(timeout.Limit).Add(timeout.Overtime)
	_, _ = w.requests.SetWriteDeadline(deadline), w.replies.SetReadDeadline(deadline)

	err := Send(w.requests, function, payload)
	if err != nil && function != "start" && !errors.Is(err, os.ErrDeadlineExceeded) {
		w.broken = true
		return nil, errUndelivered
	}
	w.wasCalled = true
	var word string
	if err == nil {
		word, payload, err = Receive(w.reader, w.options.MaxValueBytes)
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
		return nil, v2.Errorf(v2.Internal, "%s: the %s worker died (%s); %s", w.program.File, w.program.Language, w.ending(), w.program.DeathHint)
	}
}

func (w *worker) interpret(word string, payload []byte) (json.RawMessage, error) {
	switch word {
	case "value":
		return payload, nil
	case oversized:
		return nil, script.Failure(fmt.Sprintf("%s: the value is larger than %d bytes (--max-handler-bytes)", w.program.File, w.options.MaxValueBytes))
	case "rejection":
		rejection := new(v2.StatusError)
		if err := json.Unmarshal(payload, rejection); err != nil {
			return nil, err
		}
		return nil, rejection
	}
	var message string
	switch err := json.Unmarshal(payload, &message); {
	case err != nil:
		return nil, err
	case word == "timeout":
		return nil, v2.Errorf(v2.TimedOut, "%s", message)
	case word == "fault":
		return nil, v2.Errorf(v2.Internal, "%s", message)
	default:
		return nil, script.Failure(message)
	}
}

var stackFrame = regexp.MustCompile(`File "(.*)", line (\d+) in (.*)`)

// locate asks a stuck worker for its stack, and names the handler's own line.
func (w *worker) locate() string {
	if w.program.StackDir == "" {
		return w.program.File
	}
	_ = w.replies.SetReadDeadline(time.Now().Add(grace))
	_ = w.command.Process.Signal(syscall.SIGUSR1)
	for lines := bufio.NewScanner(w.reader); lines.Scan(); {
		frame := stackFrame.FindStringSubmatch(lines.Text())
		if frame == nil {
			continue
		}
		if name, err := filepath.Rel(w.program.StackDir, frame[1]); err == nil && filepath.IsLocal(name) {
			return fmt.Sprintf("%s:%s: in %s", name, frame[2], frame[3])
		}
	}
	return w.program.File
}
