package rpc

import (
	"context"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/v2/internal/inflight"
)

// chargedReply is a large reply. grpc-go queues one and returns, and keeps it
// until the client has read it, so it stays charged until its buffer is freed.
type chargedReply struct {
	proto.Message
	// connection ends when the client's does, which may leave buffers unfreed.
	connection context.Context
}

// charged wraps message for replyCodec, if it is large.
func charged(ctx context.Context, message proto.Message) proto.Message {
	if c, ok := ctx.Value(connectionKey{}).(connection); ok && proto.Size(message) > inflight.Step {
		return chargedReply{message, c.ctx}
	}
	return message
}

// replyCodec is protobuf's codec, apart from a chargedReply.
type replyCodec struct {
	encoding.CodecV2
	budget *inflight.Budget
}

func (c replyCodec) Marshal(message any) (mem.BufferSlice, error) {
	reply, ok := message.(chargedReply)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	pool := mem.DefaultBufferPool()
	data := pool.Get(proto.Size(reply.Message))
	var err error
	if *data, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*data)[:0], reply.Message); err != nil {
		return nil, err
	}
	sent := c.budget.Reply(int64(len(*data)))
	stop := context.AfterFunc(reply.connection, sent)
	return mem.BufferSlice{mem.NewBuffer(data, watchedPool{pool, func() {
		stop()
		sent()
	}})}, nil
}

type watchedPool struct {
	mem.BufferPool
	freed func()
}

func (p watchedPool) Put(data *[]byte) {
	p.BufferPool.Put(data)
	p.freed()
}

type connectionKey struct{}

type connection struct {
	ctx context.Context
	end context.CancelFunc
}

// connections gives each call's context its connection.
type connections struct{}

func (connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	var c connection
	c.ctx, c.end = context.WithCancel(context.Background())
	return context.WithValue(ctx, connectionKey{}, c)
}

func (connections) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		ctx.Value(connectionKey{}).(connection).end()
	}
}

func (connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }
func (connections) HandleRPC(context.Context, stats.RPCStats)                       {}
