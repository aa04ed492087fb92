package e2e

import (
	"bufio"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

func echoRequest(model string, input v2.Tensor) *v2.InferRequest {
	input.Name, input.Shape = "INPUT0", []int64{1, -1}
	return &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{input}}
}

func TestManyLargeRequestsAtOnce(t *testing.T) {
	const budget, size, callers = 128 << 20, 8<<20 - 1024, 16
	// The requests come to 32 budgets. Garbage may double the one in use, and
	// ONNX Runtime keeps its arenas.
	// Each thread's stack counts against the cap, used or not.
	t.Setenv("GOMAXPROCS", "2")
	// gRPC's client compresses once the call is open, which is slow for so many.
	server := startLimited(t, 3*budget, "--max-request-bytes=8MiB", "--max-request-memory=128MiB", "--body-timeout=1h")
	server.CapMemory(t, 5*budget)
	ctx := limitContext(t)
	plain := echoRequest("echo-uint8", v2.NewTensor("", nil, make([]uint8, size)))
	// Each of these takes one or two bytes on the wire, and eight once decoded.
	zeros := echoRequest("echo-int64", v2.NewTensor("", nil, make([]int64, 1<<20)))
	infer := func(client v2.Service, request *v2.InferRequest) func() error {
		return func() error {
			reply, err := client.Infer(ctx, request)
			if err == nil {
				assert.Len(t, reply.Outputs[0].Data, len(request.Inputs[0].Data))
			}
			return err
		}
	}
	text := `{"inputs": "Hi", "parameters": {"max_new_tokens": 1}, "padding": "` + strings.Repeat("a", size) + `"}`
	calls := map[string]func() error{
		"binary":     infer(rest.NewClient(server.URL, rest.WithBinaryTensors()), plain),
		"gzip":       infer(rest.NewClient(server.URL, rest.WithBinaryTensors(), rest.WithGzip()), plain),
		"JSON":       infer(server.REST, zeros),
		"gRPC":       infer(server.GRPC, plain),
		"gRPC gzip":  infer(rpc.NewClient(server.Connection, rpc.WithCallOptions(grpc.UseCompressor("gzip"))), plain),
		"gRPC typed": infer(rpc.NewClient(server.Connection, rpc.WithTypedContents()), zeros),
		"stream":     func() error { return server.GRPC.InferStream(ctx, plain, func(*v2.InferResponse) error { return nil }) },
		"TGI": func() error {
			if status, message := postLimited(t, server.URL+"/generate", strings.NewReader(text)); status != http.StatusOK {
				return v2.Errorf(v2.KindOfHTTPStatus(status), "%s", message)
			}
			return nil
		},
	}
	var running sync.WaitGroup
	var served, refused atomic.Int32
	for name, call := range calls {
		for range callers {
			running.Go(func() {
				if err := call(); err == nil {
					served.Add(1)
				} else if assert.ErrorContains(t, err, "--max-request-memory", name) && assert.Equal(t, v2.Overloaded, v2.KindOf(err), name) {
					refused.Add(1)
				}
			})
		}
	}
	running.Wait()
	t.Logf("%d served, %d refused", served.Load(), refused.Load())
	assert.Positive(t, served.Load())
	for name, call := range calls {
		server.WaitFor(t, "room for "+name, func() bool {
			err := call()
			require.True(t, err == nil || v2.KindOf(err) == v2.Overloaded, "%s: %v", name, err)
			return err == nil
		})
	}
}

func TestSlowSendersLeaveRoomForSmallRequests(t *testing.T) {
	server := startLimited(t, 96<<20, "--max-request-memory=8MiB", "--body-timeout=1h")
	ctx := limitContext(t)
	var hangUps []func() error
	// The first leaves large requests under 1 MiB. The others would need 16 MiB.
	for i := range 65 {
		size := 64 << 10
		if i == 0 {
			size *= 25
		}
		connection := dialLimited(t, server.URL)
		hangUps = append(hangUps, connection.Close)
		_, err := io.WriteString(connection, "POST /generate HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"+
			strconv.FormatInt(int64(size), 16)+"\r\n"+strings.Repeat(" ", size)+"\r\n")
		require.NoError(t, err)
	}
	// This sends no body, so it cannot displace the first.
	isFull := func() bool {
		connection := dialLimited(t, server.URL)
		defer connection.Close()
		_, err := io.WriteString(connection, "POST /generate HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 250000\r\n\r\n")
		require.NoError(t, err)
		status, err := bufio.NewReader(connection).ReadString('\n')
		require.NoError(t, err)
		return strings.Contains(status, "429")
	}
	server.WaitFor(t, "a full budget", isFull)
	large := echoRequest("echo-uint8", v2.NewTensor("", nil, make([]uint8, 1<<18)))
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		_, err := client.Infer(ctx, large)
		assert.Equal(t, v2.Overloaded, v2.KindOf(err), "%v", err)
		_, err = client.Infer(ctx, textRequest("gen", v2.Parameters{"max_new_tokens": 1}, "Hi"))
		require.NoError(t, err)
		ready, err := client.ServerReady(ctx)
		require.NoError(t, err)
		assert.True(t, ready)
	}
	for _, hangUp := range hangUps {
		require.NoError(t, hangUp())
	}
	server.WaitFor(t, "room", func() bool { return !isFull() })
}

func TestLongTextsAreTokenizedInTurn(t *testing.T) {
	// All at once, these would take over 1 GiB.
	server := startLimited(t, 640<<20, "--max-request-memory=256MiB")
	text := jsonOf(t, strings.Repeat("a", 1<<20+1))
	var running sync.WaitGroup
	for range 32 {
		running.Go(func() {
			status, message := postLimited(t, server.URL+"/generate", strings.NewReader(`{"inputs": `+text+`, "parameters": {"truncate": 9, "max_new_tokens": 1}}`))
			assert.Equal(t, http.StatusOK, status, message)
		})
	}
	running.Wait()
	status, message := postLimited(t, server.URL+"/tokenize", strings.NewReader(`{"inputs": `+text+`}`))
	assert.Equal(t, http.StatusRequestEntityTooLarge, status)
	assert.Contains(t, message[:min(len(message), 500)], "--max-request-memory")
}
