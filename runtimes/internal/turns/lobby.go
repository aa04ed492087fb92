package turns

import "sync"

// Lobby bounds calls as a [Queue] does, for those that are put in order
// elsewhere, such as at a [Gate]. It is safe for concurrent use.
type Lobby struct {
	mu    sync.Mutex
	calls *Queue[*string]
}

// NewLobby makes a lobby with so many places.
func NewLobby(limit int) *Lobby { return &Lobby{calls: NewQueue[*string](limit)} }

// Check refuses a call that there is no room for.
func (l *Lobby) Check(caller string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls.Check(caller, 1)
}

// Join takes a place, if there is room, until leave is first called.
func (l *Lobby) Join(caller string) (leave func(), _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.calls.Check(caller, 1); err != nil {
		return nil, err
	}
	return l.add(caller), nil
}

// Rejoin is Join for work that is under way, and is never refused.
func (l *Lobby) Rejoin(caller string) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(caller)
}

func (l *Lobby) add(caller string) (leave func()) {
	ticket := &caller
	l.calls.Add(caller, ticket, 1)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls.SetLeft(ticket, 0)
	}
}

// Len is how many calls have a place.
func (l *Lobby) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls.Waiting()
}
