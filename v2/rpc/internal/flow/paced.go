package flow

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rpc/internal/wire"
)

// transportStream is the part of grpc-go's transport stream that RecvMsg uses.
// Should a release change it, RecvMsg takes over with the size limit alone,
// and TestSizeLimit fails on the wording.
type transportStream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// pacedStream gives each read of a message one timeout.
type pacedStream struct {
	stream  transportStream
	timeout time.Duration
}

// readHeader fails with io.EOF after the caller's last message.
func (p *pacedStream) readHeader(ctx context.Context, timed bool) (compressed bool, size int64, err error) {
	var header [5]byte // A compression flag and a length.
	read := func() error { return p.stream.ReadMessageHeader(header[:]) }
	if timed {
		err = p.inTime(read)
	} else {
		err = read()
	}
	if !errors.Is(err, io.EOF) {
		err = interrupted(ctx, err)
	}
	return header[0] != 0, int64(binary.BigEndian.Uint32(header[1:])), err
}

func (p *pacedStream) read(ctx context.Context, size int) (data mem.BufferSlice, err error) {
	err = p.inTime(func() (err error) {
		if data, err = p.stream.Read(size); errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	})
	return data, interrupted(ctx, err)
}

func (p *pacedStream) inTime(read func() error) error {
	// Only the end of the call unblocks a read.
	timer := time.AfterFunc(p.timeout, func() { _ = p.stream.WriteStatus(status.Convert(wire.EncodeError(p.stalled()))) })
	err := read()
	if !timer.Stop() {
		return p.stalled()
	}
	return err
}

func (p *pacedStream) stalled() error {
	return v2.Errorf(v2.TimedOut, "the request stalled: less than 64 KiB came in %s (--body-timeout)", p.timeout)
}

func interrupted(ctx context.Context, err error) error {
	switch {
	case err == nil, v2.KindOf(err) == v2.TimedOut:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return v2.Errorf(v2.Invalid, "the request is cut off: %w", err)
}
