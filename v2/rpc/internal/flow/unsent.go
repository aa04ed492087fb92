package flow

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/v2/internal/inflight"
)

// chargedReply is a large reply. grpc-go queues one and returns, and keeps it
// until the client has read it, so it stays charged until its buffers are freed.
// Nothing takes it off that queue, so a client that stalls loses its connection.
type chargedReply struct {
	proto.Message
	connection *connection
	// timeout bounds the wait for each piece to leave.
	timeout time.Duration
	// release is set once the reply is encoded, and ends its charge and its timeout.
	release func()
}

// Charged wraps a large message, so that it counts against the budget until its
// client has read it, with timeout for each piece.
func Charged(ctx context.Context, message proto.Message, timeout time.Duration) proto.Message {
	if c, ok := ctx.Value(connectionKey{}).(*connection); ok && proto.Size(message) > inflight.Step {
		return &chargedReply{Message: message, connection: c, timeout: timeout}
	}
	return message
}

// chargedUnary is Charged for a call's only reply.
func chargedUnary(ctx context.Context, message proto.Message, timeout time.Duration) proto.Message {
	reply := Charged(ctx, message, timeout)
	if _, isLarge := reply.(*chargedReply); isLarge {
		SendUncompressed(ctx)
	}
	return reply
}

// SendUncompressed keeps grpc-go from queueing a compressed copy, which nothing could watch.
func SendUncompressed(ctx context.Context) {
	// It fails only once headers have been sent.
	_ = grpc.SetSendCompressor(ctx, encoding.Identity)
}

// replyCodec is protobuf's codec, apart from a chargedReply.
type replyCodec struct {
	encoding.CodecV2
	budget *inflight.Budget
}

func (c replyCodec) Marshal(message any) (mem.BufferSlice, error) {
	reply, ok := message.(*chargedReply)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	data := mem.DefaultBufferPool().Get(proto.Size(reply.Message))
	var err error
	if *data, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*data)[:0], reply.Message); err != nil {
		return nil, err
	}
	sent := c.budget.Reply(int64(len(*data)))
	queued := &queuedReply{data: data, timeout: reply.timeout, stall: time.AfterFunc(reply.timeout, reply.connection.cutOff)}
	end := func() {
		queued.stop()
		sent()
	}
	// A connection that ends may leave buffers unfreed.
	forget := context.AfterFunc(reply.connection.ctx, end)
	queued.release = func() {
		forget()
		end()
	}
	reply.release = queued.release
	return queued.pieces(), nil
}

// queuedReply poses as the pool of a reply's pieces, to see each one leave.
type queuedReply struct {
	mem.NopBufferPool
	data    *[]byte
	timeout time.Duration
	release func()

	mu   sync.Mutex
	left int
	// stall is nil once it has been stopped.
	stall *time.Timer
}

func (q *queuedReply) pieces() mem.BufferSlice {
	q.left = max(len(*q.data)/inflight.Step, 1)
	pieces := make(mem.BufferSlice, q.left)
	for i := range pieces {
		// The last takes the remainder, since grpc-go returns no small buffer to its pool.
		piece := (*q.data)[i*inflight.Step:]
		if i < len(pieces)-1 {
			piece = piece[:inflight.Step]
		}
		pieces[i] = mem.NewBuffer(&piece, q)
	}
	return pieces
}

func (q *queuedReply) Put(*[]byte) {
	q.mu.Lock()
	q.left--
	isLast := q.left == 0
	if q.stall != nil {
		q.stall.Reset(q.timeout)
	}
	q.mu.Unlock()
	if isLast {
		q.release()
		mem.DefaultBufferPool().Put(q.data)
	}
}

func (q *queuedReply) stop() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stall != nil {
		q.stall.Stop()
		q.stall = nil
	}
}
