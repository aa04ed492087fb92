package worker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// process is a command that, with all it starts, cannot outlive the server.
type process struct {
	command *exec.Cmd
	// exited is closed once the group is gone and its output is read. err is set by then.
	exited chan struct{}
	err    error

	mu sync.Mutex
	// watchdog leads the group. It is nil once reaped, when its id may be reused.
	watchdog *exec.Cmd
}

// Run runs a command to its end, and hands each line of its output to printLine.
// The watchdog is as for [Program.Command].
func Run(ctx context.Context, command, watchdog *exec.Cmd, printLine func(string)) error {
	p, err := startProcess(command, watchdog, printLine)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		p.kill()
		return ctx.Err()
	case <-p.exited:
	}
	if p.err != nil {
		return errors.New(p.ending())
	}
	return nil
}

func startProcess(command, watchdog *exec.Cmd, printLine func(string)) (*process, error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if watchdog != nil {
		watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		// The pipe stays open for as long as watchdog is reachable and not reaped.
		_, err := watchdog.StdinPipe()
		if err == nil {
			err = watchdog.Start()
		}
		if err != nil {
			return nil, err
		}
		command.SysProcAttr.Pgid = watchdog.Process.Pid
	}
	p := &process{command: command, watchdog: watchdog, exited: make(chan struct{})}
	output, sink, err := os.Pipe()
	if err == nil {
		command.Stdout, command.Stderr = sink, sink
		err = command.Start()
		sink.Close()
	}
	if err != nil {
		output.Close()
		p.reap()
		return nil, err
	}
	// Short of memory, Linux then ends this process and not the server. Other systems have no such file.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", command.Process.Pid), []byte("1000"), 0)
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		eachLine(output, printLine)
	}()
	go func() {
		defer close(p.exited)
		defer output.Close()
		p.err = command.Wait()
		p.reap()
		// A daemon that has left the group may hold the pipe open.
		_ = output.SetReadDeadline(time.Now().Add(time.Second))
		<-printed
	}()
	return p, nil
}

// kill ends the whole group, and waits for that.
func (p *process) kill() {
	p.signalGroup()
	<-p.exited
}

func (p *process) signalGroup() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchdog != nil {
		_ = syscall.Kill(-p.watchdog.Process.Pid, syscall.SIGKILL)
	}
	if p.command.Process != nil { // In case it has left the group.
		_ = p.command.Process.Kill()
	}
}

func (p *process) reap() {
	p.signalGroup()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watchdog != nil {
		_ = p.watchdog.Wait()
		p.watchdog = nil
	}
}

// ending says how a process that has exited did so.
func (p *process) ending() string {
	exit, ok := errors.AsType[*exec.ExitError](p.err)
	if !ok {
		return "exit status 0"
	}
	if status, _ := exit.Sys().(syscall.WaitStatus); status.Signaled() && status.Signal() == syscall.SIGKILL {
		return fmt.Sprintf("%v, perhaps for lack of memory", exit)
	}
	return exit.Error()
}

// eachLine cuts a very long line into several.
func eachLine(r io.Reader, printLine func(string)) {
	lines := bufio.NewReaderSize(r, 16<<10)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		if len(line) > 0 {
			printLine(string(line))
		}
	}
}

// Environment is the server's, without its own settings, which hold its API key.
func Environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ORTSERVE_") })
}
