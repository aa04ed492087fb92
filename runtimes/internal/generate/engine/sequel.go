package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
)

// deliver hands events to the reader, unless the request's Then may yet replace them.
func (s *sequence) deliver(areLast bool, events ...Event) {
	if s.Then != nil {
		if s.withheld = append(s.withheld, events...); !areLast {
			return
		}
		events, s.withheld = s.withheld, nil
		if s.sequel = s.Then(events); s.sequel != nil {
			return
		}
	}
	if areLast {
		s.stopped.Store(true)
	}
	s.job.deliver(events...)
}

// startSequels has each sequence that was given another request start over, with the source that it holds.
func (b *batch) startSequels() error {
	for i := 0; i < len(b.running); i++ {
		s := b.running[i]
		if s.sequel == nil {
			continue
		}
		next := *s.sequel
		next.Source, next.Features, s.sequel = s.Source, s.Features, nil
		if !b.options.CanHold(&next) {
			s.fail(errUnfit)
			continue
		}
		source := s.source
		s.source = kv.Table{}
		b.release(s)
		s.Request, s.source, s.tables, s.states, s.outgrew = next, source, make([]kv.Table, 1), make([]any, 1), 0
		s.start()
		if b.rowCount() > b.options.MaxSequences {
			b.preempt(s)
			i--
		}
	}
	return nil
}

func (b *batch) rowCount() (rows int) {
	for _, s := range b.running {
		rows += s.width()
	}
	return rows
}
