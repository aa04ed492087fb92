// Package connections bounds a server's open connections, so that its files
// never run out and a probe always gets in.
package connections

import (
	"container/list"
	"net"
	"sync"
	"time"
)

// grace is how long a connection may be idle before a new one can take its
// place. It lets a client speak after it connects.
const grace = 250 * time.Millisecond

// Limit is shared by a server's listeners. When it is reached, a new connection
// replaces the one that has been idle longest. An eighth may never be busy, so
// that there always is such a one.
type Limit struct {
	maxOpen, maxBusy int

	mu         sync.Mutex
	open, busy int
	// idle holds the connections with no call in progress, the longest idle first.
	idle list.List
}

// NewLimit takes at least 2.
func NewLimit(maxOpen int) *Limit {
	return &Limit{maxOpen: maxOpen, maxBusy: maxOpen - max(1, maxOpen/8)}
}

// Listener accepts connections within the limit.
func (l *Limit) Listener(tcp *net.TCPListener) net.Listener { return listener{tcp, l} }

type listener struct {
	*net.TCPListener
	limit *Limit
}

func (l listener) Accept() (net.Conn, error) {
	socket, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &connection{TCPConn: socket, limit: l.limit}
	for {
		oldest, since := l.limit.add(c)
		if oldest == nil {
			return c, nil
		}
		time.Sleep(grace - time.Since(since))
		oldest.closeIfIdleSince(since)
	}
}

// add returns the connection to close first, if there is no room.
func (l *Limit) add(c *connection) (oldest *connection, idleSince time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == l.maxOpen {
		oldest = l.idle.Front().Value.(*connection)
		return oldest, oldest.idleSince
	}
	l.open++
	c.rest()
	return nil, time.Time{}
}

// connection's fields are guarded by its limit's lock.
type connection struct {
	*net.TCPConn
	limit  *Limit
	calls  int
	closed bool
	// place and idleSince hold while there are no calls.
	place     *list.Element
	idleSince time.Time
}

// address leads a call back to its connection, since both net/http and grpc-go
// tell a call its local address.
type address struct {
	net.Addr
	connection *connection
}

func (c *connection) LocalAddr() net.Addr { return address{c.TCPConn.LocalAddr(), c} }

func (c *connection) rest() { c.place, c.idleSince = c.limit.idle.PushBack(c), time.Now() }

// beginCall fails if too many other connections are busy, or this one is closed.
func (c *connection) beginCall() bool {
	l := c.limit
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.closed || c.calls == 0 && l.busy == l.maxBusy {
		return false
	}
	if c.calls++; c.calls == 1 {
		l.busy++
		l.idle.Remove(c.place)
	}
	return true
}

func (c *connection) endCall() {
	c.limit.mu.Lock()
	defer c.limit.mu.Unlock()
	if c.calls--; c.calls == 0 && !c.closed {
		c.limit.busy--
		c.rest()
	}
}

func (c *connection) Close() error {
	c.limit.mu.Lock()
	c.forget()
	c.limit.mu.Unlock()
	return c.TCPConn.Close()
}

func (c *connection) closeIfIdleSince(since time.Time) {
	l := c.limit
	l.mu.Lock()
	isInTheWay := l.open == l.maxOpen && c.calls == 0 && c.idleSince.Equal(since)
	if isInTheWay {
		c.forget()
	}
	l.mu.Unlock()
	if isInTheWay {
		c.TCPConn.Close()
	}
}

func (c *connection) forget() {
	if c.closed {
		return
	}
	c.closed = true
	c.limit.open--
	if c.calls > 0 {
		c.limit.busy--
	} else {
		c.limit.idle.Remove(c.place)
	}
}
