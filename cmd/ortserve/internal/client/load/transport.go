package load

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
)

// transport speaks plain HTTP/1.1 on the caller's own goroutine. The standard
// one passes each request through two more, and with a small model that takes
// as much of the machine as the server does.
type transport struct {
	// run closes every connection when it ends.
	run  context.Context
	idle chan *connection
}

type connection struct {
	*bufio.ReadWriter
	close func()
}

// NewTransport keeps a connection for each of so many clients of one server,
// until ctx ends. It is the standard transport for any scheme but http.
func NewTransport(ctx context.Context, clients int) http.RoundTripper {
	standard := &http.Transport{MaxIdleConnsPerHost: clients, DisableCompression: true}
	standard.RegisterProtocol("http", transport{ctx, make(chan *connection, clients)})
	return standard
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	select {
	case c := <-t.idle:
		// The server may have closed it as it rested. Any other fault is to be counted.
		if reply, err := t.exchange(c, request); !errors.Is(err, errClosed) || request.Body != nil && request.GetBody == nil {
			return reply, err
		}
		if request.Body != nil {
			request = request.Clone(request.Context())
			request.Body, _ = request.GetBody() // Bodies in memory cannot fail.
		}
	default:
	}
	conn, err := new(net.Dialer).DialContext(t.run, "tcp", net.JoinHostPort(request.URL.Hostname(), cmp.Or(request.URL.Port(), "80")))
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(t.run, func() { conn.Close() })
	return t.exchange(&connection{bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), func() { stop(); conn.Close() }}, request)
}

var errClosed = errors.New("the server closed the connection without a reply")

func (t transport) exchange(c *connection, request *http.Request) (*http.Response, error) {
	// A server that refuses a body may answer before it is all written.
	unsent := errors.Join(request.Write(c.Writer), c.Flush())
	if _, err := c.Peek(1); err != nil {
		c.close()
		return nil, cmp.Or(t.run.Err(), errClosed)
	}
	reply, err := http.ReadResponse(c.Reader, request)
	if err != nil {
		c.close()
		return nil, err
	}
	reply.Body = &body{reply.Body, func(drained bool) {
		if drained && unsent == nil && !reply.Close {
			select {
			case t.idle <- c:
				return
			default:
			}
		}
		c.close()
	}}
	return reply, nil
}

// body gives its connection back once, at its end or when it is closed.
type body struct {
	io.Reader
	release func(drained bool)
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil {
		b.finish(errors.Is(err, io.EOF))
	}
	return n, err
}

func (b *body) Close() error {
	b.finish(false)
	return nil
}

func (b *body) finish(drained bool) {
	if b.release != nil {
		b.release(drained)
		b.release = nil
	}
}
