// Package turns shares a model's queue fairly. Callers take turns, and so do
// each caller's requests, which is what keeps callers without a name apart.
package turns

import (
	"iter"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// One request holds at most a sixteenth of the places. The rest of it is
	// fed in as those come free.
	requestShare = 16
	// An eighth of the places is kept for requests of one part.
	loneShare = 8
)

// Queue orders requests, each of one or more parts, such as texts. It is not
// safe for concurrent use.
type Queue[T comparable] struct {
	limit    int
	order    line[*caller[T]]
	callers  map[string]*caller[T]
	requests map[T]request[T]
	// parts wait, and hold so many places.
	parts, places int
}

type caller[T comparable] struct {
	name   string
	order  line[T]
	places int
}

type request[T comparable] struct {
	caller *caller[T]
	parts  int
}

// NewQueue makes a queue with so many places.
func NewQueue[T comparable](limit int) *Queue[T] {
	return &Queue[T]{limit: limit, callers: map[string]*caller[T]{}, requests: map[T]request[T]{}}
}

func (q *Queue[T]) placesFor(parts int) int { return min(parts, max(q.limit/requestShare, 1)) }

// Check refuses a request that there is no room for. A caller who has less
// than an equal share finds room in a queue that others have filled, until it
// is twice as long as its limit.
func (q *Queue[T]) Check(name string, parts int) error {
	wanted, room := q.placesFor(parts), q.limit
	if parts > 1 {
		room -= q.limit / loneShare
	}
	held, callers := 0, len(q.callers)+1
	if c := q.callers[name]; c != nil {
		held, callers = c.places, len(q.callers)
	}
	if held+wanted <= max(room/callers, wanted) {
		room *= 2
	}
	if q.places+wanted > room {
		return v2.Errorf(v2.Overloaded, "the model is overloaded: the requests that wait for it fill its queue of %d (--max-queue); retry shortly", q.limit)
	}
	return nil
}

// Add queues a request, whether or not there is room.
func (q *Queue[T]) Add(name string, value T, parts int) {
	c := q.callers[name]
	if c == nil {
		c = &caller[T]{name: name}
		q.callers[name] = c
		q.order.join(c)
	}
	c.order.join(value)
	q.requests[value] = request[T]{caller: c}
	q.SetLeft(value, parts)
}

// First is the request whose turn it is, or the zero value.
func (q *Queue[T]) First() (first T) {
	if len(q.requests) == 0 {
		return first
	}
	return q.order.members[0].value.order.members[0].value
}

// All gives each caller's first request, then each one's second, and so on.
// The queue must not change meanwhile.
func (q *Queue[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for round, left := 0, len(q.requests); left > 0; round++ {
			for _, c := range q.order.members {
				if own := c.value.order.members; round < len(own) {
					if left--; !yield(own[round].value) {
						return
					}
				}
			}
		}
	}
}

// Serve ends the turn of a request and of its caller, with so many parts left.
func (q *Queue[T]) Serve(value T, left int) {
	c := q.requests[value].caller
	c.order.serve(value)
	q.order.serve(c)
	q.SetLeft(value, left)
}

// SetLeft takes parts from a request without using its turn. With none left it
// leaves the queue. A request that is not in the queue is ignored.
func (q *Queue[T]) SetLeft(value T, left int) {
	r, found := q.requests[value]
	if !found {
		return
	}
	c, more := r.caller, q.placesFor(left)-q.placesFor(r.parts)
	q.parts, q.places, c.places = q.parts+left-r.parts, q.places+more, c.places+more
	if left > 0 {
		q.requests[value] = request[T]{c, left}
		return
	}
	delete(q.requests, value)
	if c.order.leave(value); len(c.order.members) == 0 {
		delete(q.callers, c.name)
		q.order.leave(c)
	}
}

// Waiting counts every part, with a place or without.
func (q *Queue[T]) Waiting() int { return q.parts }
