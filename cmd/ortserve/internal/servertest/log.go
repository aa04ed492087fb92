package servertest

import (
	"strings"
	"sync"
	"testing"
)

// Log is all that the server has printed.
func (s *Server) Log() string {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	return s.log.lines.String() + s.log.unfinished
}

// WaitForLog waits until the server has printed text.
func (s *Server) WaitForLog(t testing.TB, text string) {
	t.Helper()
	s.WaitFor(t, text, func() bool { return strings.Contains(s.Log(), text) })
}

// FilterLog has keep choose which further lines go in the log, for a server
// that would print too many.
func (s *Server) FilterLog(keep func(line string) bool) {
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.keep = keep
}

type output struct {
	mu         sync.Mutex
	keep       func(line string) bool
	lines      strings.Builder
	unfinished string
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	text := o.unfinished + string(data)
	end := strings.LastIndex(text, "\n") + 1
	for line := range strings.Lines(text[:end]) {
		if o.keep == nil || o.keep(line) {
			o.lines.WriteString(line)
		}
	}
	o.unfinished = text[end:]
	return len(data), nil
}
