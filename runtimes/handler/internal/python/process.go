package python

import (
	"bufio"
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

// watchdogCode ends its process group once the server's end of its input
// closes, as it does however the server dies. Being a process of its own, it
// needs nothing from a worker that is stuck in native code.
const watchdogCode = "import os; os.read(0, 1); os.killpg(0, 9)"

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

// startProcess hands each line of the command's output to print.
func startProcess(command *exec.Cmd, printLine func(string)) (*process, error) {
	watchdog := exec.Command(command.Path, "-I", "-S", "-c", watchdogCode)
	watchdog.Env = command.Env
	watchdog.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// The pipe stays open for as long as watchdog is reachable and not reaped.
	_, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, err
	}
	p := &process{command: command, watchdog: watchdog, exited: make(chan struct{})}
	output, sink, err := os.Pipe()
	if err == nil {
		command.Stdout, command.Stderr = sink, sink
		command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: watchdog.Process.Pid}
		err = command.Start()
		sink.Close()
	}
	if err != nil {
		output.Close()
		p.reap()
		return nil, err
	}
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
	_ = p.watchdog.Wait()
	p.watchdog = nil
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

// environment is the server's, without its own settings, which hold its API key.
func environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ORTSERVE_") })
	// Bytecode written beside a handler would count as a change to its model.
	return append(inherited, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1", "PYTHONIOENCODING=utf-8:backslashreplace")
}
