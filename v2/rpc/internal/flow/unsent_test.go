package flow

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/proto"

	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/internal/inflight"
)

func TestOnlyAStalledReaderIsCutOff(t *testing.T) {
	for _, reader := range []string{"slow", "stalled", "cancelled"} {
		synctest.Test(t, func(t *testing.T) {
			const size = 8 * inflight.Step
			budget, cutOff := inflight.New(size, func(int64, bool) error { return errors.New("full") }), make(chan bool, 1)
			message := &pb.ModelInferResponse{RawOutputContents: [][]byte{make([]byte, size)}}
			reply := &chargedReply{Message: message, timeout: time.Minute, connection: &connection{ctx: t.Context(), cutOff: func() { cutOff <- true }}}
			pieces, err := replyCodec{budget: budget}.Marshal(reply)
			require.NoError(t, err)
			require.Equal(t, proto.Size(message), pieces.Len())

			call, cancel := context.WithCancel(t.Context())
			defer cancel()
			switch reader {
			case "stalled":
				pieces = pieces[:len(pieces)-1]
			case "cancelled":
				pieces = nil
				cancel()
			}
			connections{}.HandleRPC(call, &stats.OutPayload{Payload: reply})
			for _, piece := range pieces {
				time.Sleep(time.Minute - time.Second)
				piece.Free()
			}
			time.Sleep(time.Hour)
			require.Equal(t, reader == "stalled", len(cutOff) == 1, reader)
			require.Equal(t, reader == "stalled", budget.Expect(inflight.Step+1) != nil, reader)
		})
	}
}
