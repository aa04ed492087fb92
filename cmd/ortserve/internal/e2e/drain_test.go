package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

func dialREST(t *testing.T, server *servertest.Server) (net.Conn, *bufio.Reader) {
	connection, err := net.Dial("tcp", strings.TrimPrefix(server.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { connection.Close() })
	return connection, bufio.NewReader(connection)
}

// readWholeReply also says whether the server is closing the connection.
func readWholeReply(t *testing.T, replies *bufio.Reader) (status int, body string, closing bool) {
	reply, err := http.ReadResponse(replies, nil)
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(text), reply.Close
}

// holdStreamOpen returns once the server waits for a request's body, which finish sends.
func holdStreamOpen(t *testing.T, server *servertest.Server) (finish func() (events string)) {
	const body = `{"inputs": [{"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": ["T"]}], "parameters": {"max_new_tokens": 20}}`
	connection, replies := dialREST(t, server)
	fmt.Fprintf(connection, "POST /v2/models/tiny/infer_stream HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
	status, _, _ := readWholeReply(t, replies)
	require.Equal(t, http.StatusContinue, status)
	return func() string {
		fmt.Fprint(connection, body)
		status, events, _ := readWholeReply(t, replies)
		require.Equal(t, http.StatusOK, status, events)
		return events
	}
}

func TestDuringTheDrainDelayTheServerServesButIsNotReady(t *testing.T) {
	server := servertest.Start(t, "--drain-delay=1h", "tiny="+tinyModels+"llama")
	connection, replies := dialREST(t, server)
	callKeptAlive := func() (closing bool) {
		fmt.Fprint(connection, "GET /v2/models/tiny HTTP/1.1\r\nHost: localhost\r\n\r\n")
		status, _, closing := readWholeReply(t, replies)
		assert.Equal(t, http.StatusOK, status)
		return closing
	}
	assert.False(t, callKeptAlive())

	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	server.WaitForLog(t, "msg=draining delay=1h")
	assert.True(t, callKeptAlive(), "an idle connection takes one more request, and is then closed")
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		ready, err := client.ServerReady(t.Context())
		require.NoError(t, err)
		assert.False(t, ready)
		live, err := client.ServerLive(t.Context())
		require.NoError(t, err)
		assert.True(t, live)
		_, err = client.Infer(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 2}, "T"))
		assert.NoError(t, err)
	}
	assert.ErrorContains(t, server.Stop(), "terminated", "a second signal ends it at once")
}

func TestShutdownFinishesCallsAndWaitsForNothingIdle(t *testing.T) {
	server := servertest.Start(t, "--drain-timeout=1h", "tiny="+tinyModels+"llama")
	finishREST := holdStreamOpen(t, server)
	idleStream, err := pb.NewGRPCInferenceServiceClient(server.Connection).ModelStreamInfer(t.Context())
	require.NoError(t, err)
	call, err := server.Connection.NewStream(t.Context(), &grpc.StreamDesc{}, pb.GRPCInferenceService_ModelInfer_FullMethodName)
	require.NoError(t, err)
	watch, err := healthpb.NewHealthClient(server.Connection).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	require.NoError(t, err)
	// The reply shows that the server has the earlier streams too.
	_, err = watch.Recv()
	require.NoError(t, err)

	require.NoError(t, server.Process.Signal(syscall.SIGTERM))
	_, err = idleStream.Recv()
	assert.Equal(t, codes.Unavailable, status.Code(err), err)

	assert.Regexp(t, `"finish_reason".*\["length"\]`, finishREST())
	require.NoError(t, call.SendMsg(&pb.ModelInferRequest{ModelName: "tiny", Inputs: []*pb.ModelInferRequest_InferInputTensor{{
		Name: "text_inputs", Datatype: "BYTES", Shape: []int64{1}, Contents: &pb.InferTensorContents{BytesContents: [][]byte{[]byte("T")}},
	}}}))
	assert.NoError(t, call.RecvMsg(&pb.ModelInferResponse{}))
	assert.NoError(t, server.Wait())
}

func TestShutdownCutsOffWhatOutlastsTheTimeout(t *testing.T) {
	server := servertest.Start(t, "--drain-timeout=50ms", "--body-timeout=1h", "--header-timeout=1h", "tiny="+tinyModels+"llama")
	holdStreamOpen(t, server)
	silent, err := net.Dial("tcp", server.GRPCAddress)
	require.NoError(t, err)
	defer silent.Close()
	assert.NoError(t, server.Stop())
	assert.Contains(t, server.Log(), "outlasted --drain-timeout")
}

func TestCallsThatAreCutOffAreToldWhy(t *testing.T) {
	servertest.Need(t, "python3")
	marks := t.TempDir()
	dir := addModel(t, t.TempDir(), tinyModels+"llama", "handler.py", fmt.Sprintf(`import os, time
def on_chunk(text, request):
    if request.get("began") or request["inputs"] == ["unary"]:
        open(os.path.join(%q, str(os.getpid())), "w").close()
        time.sleep(3600)
    request["began"] = True
    return text
`, marks))
	server := servertest.Start(t, "--drain-timeout=50ms", "--trust-python", "--python-workers=3", "--hook-timeout=1h", "tiny="+dir)
	var calls sync.WaitGroup
	calls.Go(func() {
		reply := postTo(t, server, "/v2/models/tiny/generate_stream", `{"text_input": "T", "parameters": {"max_new_tokens": 20, "ignore_eos": true}}`)
		assert.Equal(t, http.StatusOK, reply.Status)
		assert.Regexp(t, `(?s)"text_output".*data: \{"error":"the server is shutting down[^\n]*\n+$`, reply.Body)
	})
	for _, client := range []v2.Service{server.REST, server.GRPC} {
		calls.Go(func() {
			_, err := client.Infer(t.Context(), textRequest("tiny", nil, "unary"))
			assert.ErrorContains(t, err, "--drain-timeout")
			assert.Equal(t, v2.NotReady, v2.KindOf(err))
		})
	}
	server.WaitFor(t, "three calls", func() bool {
		running, _ := os.ReadDir(marks)
		return len(running) == 3
	})
	assert.NoError(t, server.Stop())
	calls.Wait()
}

func TestASignalDuringStartUpExitsCleanly(t *testing.T) {
	launch := func(t *testing.T, source string, variables ...string) *servertest.Server {
		command := servertest.Command(t, "--drain-delay=1h", "--drain-timeout=1h", source)
		command.Env = append(os.Environ(), variables...)
		return servertest.Launch(t, command)
	}
	t.Run("while a model is yet to appear", func(t *testing.T) {
		server := launch(t, filepath.Join(t.TempDir(), "late"), "MODEL_INIT_MODE=async")
		server.WaitForLog(t, "waiting for a model")
		assert.NoError(t, server.Stop())
	})
	t.Run("while a download hangs", func(t *testing.T) {
		asked := make(chan struct{})
		noteAsked := sync.OnceFunc(func() { close(asked) })
		hub := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			noteAsked()
			<-r.Context().Done()
		}))
		t.Cleanup(hub.Close)
		server := launch(t, "some/model", "HF_ENDPOINT="+hub.URL, "HF_HUB_CACHE="+t.TempDir(), "HF_HUB_OFFLINE=0", "HF_HUB_ETAG_TIMEOUT=3600")
		<-asked
		assert.NoError(t, server.Stop())
		assert.NotContains(t, server.Log(), "level=ERROR")
	})
}
