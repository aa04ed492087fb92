package star

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/ortserve/ortserve/runtimes/handler/internal/worker"
	v2 "github.com/ortserve/ortserve/v2"
)

// A worker leaves before main, so a program that embeds the server needs no
// code for it.
func init() {
	if len(os.Args) == 1 && os.Args[0] == workerName {
		// The server may be draining, and ends its workers itself.
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM)
		requests := make(chan message)
		go serve(requests, os.NewFile(worker.RepliesDescriptor, "replies"))
		receive(requests)
		os.Exit(0)
	}
}

type message struct {
	word    string
	payload []byte
}

// receive returns when the server has gone, even while a hook runs.
func receive(requests chan<- message) {
	// A read that blocked its thread would keep the one processor from the hook.
	_ = syscall.SetNonblock(worker.RequestsDescriptor, true)
	for reader := bufio.NewReader(os.NewFile(worker.RequestsDescriptor, "requests")); ; {
		word, payload, err := worker.Receive(reader, math.MaxInt)
		if err != nil {
			return
		}
		requests <- message{word, payload}
	}
}

func serve(requests <-chan message, replies *os.File) {
	reply := func(value []byte, err error) {
		word := "value"
		if err != nil {
			word, value = describe(err)
		}
		_ = worker.Send(replies, word, value) // If the server has gone, receive sees that.
	}
	p, names, err := start((<-requests).payload)
	reply(names, err)
	for request := range requests {
		reply(p.call(request.word, request.payload))
	}
}

// start returns the names of the handler's functions, as JSON.
func start(payload []byte) (_ *program, names []byte, _ error) {
	var m startMessage
	if err := json.Unmarshal(payload, &m); err != nil {
		return nil, nil, err
	}
	// The meter sees a value only once it is made, and garbage needs room too.
	ceiling := 2*min(m.Limits.MaxMemory, 1<<50) + 256<<20
	debug.SetMemoryLimit(ceiling / 2)
	debug.SetMaxStack(64 << 20)
	if err := confine(ceiling); err != nil {
		fmt.Fprintln(os.Stderr, "only checks between steps bound this worker's memory:", err)
	}
	p, err := load(m.Source, m.Limits)
	if err != nil {
		return nil, nil, err
	}
	names, err = json.Marshal(p.functions)
	return p, names, err
}

func describe(err error) (word string, payload []byte) {
	var content any = err.Error()
	switch status, hasStatus := errors.AsType[*v2.StatusError](err); {
	case hasStatus:
		word, content = "rejection", status
	case v2.KindOf(err) == v2.TimedOut:
		word = "timeout"
	default:
		word = "fault"
	}
	payload, _ = json.Marshal(content) // Strings and numbers always marshal.
	return word, payload
}
