package rest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

func requireReturns[T any](t *testing.T, want T) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestClientGivesWhatTheServiceGave(t *testing.T) {
	ctx, client := t.Context(), serve(t, &fake{unready: true}, rest.Options{}).restClient()
	requireReturns(t, true)(client.ServerLive(ctx))
	requireReturns(t, false)(client.ServerReady(ctx))
	requireReturns(t, true)(client.ModelReady(ctx, "echo", "1"))
	requireReturns(t, false)(client.ModelReady(ctx, "loading", ""))
	requireReturns(t, &v2.ServerMetadata{Name: "fake", Version: "1.0", Extensions: []string{}})(client.ServerMetadata(ctx))
	requireReturns(t, &fakeMetadata)(client.ModelMetadata(ctx, "echo", ""))
	requireReturns(t, &fakeConfig)(client.ModelConfig(ctx, "echo", ""))
	requireReturns(t, []v2.ModelStatistics{fakeStatistics})(client.ModelStatistics(ctx, "echo", "2"))
	requireReturns(t, []v2.ModelStatistics{fakeStatistics, {Name: "writer", Version: "1"}})(client.ModelStatistics(ctx, "", ""))
	requireReturns(t, fakeIndex)(client.RepositoryIndex(ctx, false))
	requireReturns(t, fakeIndex[:3])(client.RepositoryIndex(ctx, true))
	require.NoError(t, client.LoadModel(ctx, "echo", v2.Parameters{"config": "{}"}))

	err := client.UnloadModel(ctx, "a/b c?", nil)
	require.EqualError(t, err, `no model "a/b c?"`)
	assert.Equal(t, v2.NotFound, v2.KindOf(err))
	_, err = client.ModelReady(ctx, "absent", "")
	assert.Equal(t, v2.NotFound, v2.KindOf(err))
	_, err = client.ModelMetadata(ctx, "", "")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

func TestServiceGetsWhatTheClientSent(t *testing.T) {
	want := &v2.InferRequest{
		ModelName: "echo", ModelVersion: "1", ID: "7",
		Parameters: v2.Parameters{"temperature": 1.0, "stop": []any{"\n"}},
		Inputs:     []v2.Tensor{text("text", strings.Repeat("é", 1000)), v2.NewTensor("scalar", []int64{}, []int64{-1})},
		Outputs:    []v2.RequestedOutput{{Name: "label", Parameters: v2.Parameters{"classification": int64(2)}}},
		Fields:     v2.Parameters{"inference_kwargs": map[string]any{"seed": uint64(1 << 63)}},
	}
	service, requests := recording()
	s := serve(t, service, rest.Options{})
	for _, options := range [][]rest.ClientOption{nil, {rest.WithBinaryTensors()}, {rest.WithBinaryTensors(), rest.WithGzip()}} {
		_, err := s.restClient(options...).Infer(t.Context(), want)
		require.NoError(t, err)
		assert.Equal(t, want, <-requests)
		require.NoError(t, s.restClient(options...).InferStream(t.Context(), want, func(*v2.InferResponse) error { return nil }))
		assert.Equal(t, want, <-requests)
	}
}

func TestConcurrentCallersGetTheirOwnBits(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	var callers sync.WaitGroup
	for caller := range 8 {
		options := []rest.ClientOption{rest.WithBinaryTensors(), rest.WithGzip()}[:1+caller%2]
		inputs := []v2.Tensor{
			text("bytes", strings.Repeat("\xff"+strconv.Itoa(caller), 1000*caller)),
			{Name: "signalling NaN", Datatype: v2.FP16, Shape: []int64{1}, Data: []byte{byte(caller + 1), 0x7c}},
		}
		callers.Go(func() {
			for range 20 {
				resp, err := s.restClient(options...).Infer(t.Context(), &v2.InferRequest{ModelName: "echo", Inputs: inputs})
				if assert.NoError(t, err) {
					assert.Equal(t, inputs, resp.Outputs)
				}
			}
		})
	}
	callers.Wait()
}

func TestClientGetsEachPartAtOnceAndCanStop(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		ended := make(chan struct{})
		s := serve(t, &fake{stream: func(ctx context.Context, _ *v2.InferRequest, send sender) error {
			defer close(ended)
			_ = send(&v2.InferResponse{})
			<-ctx.Done()
			return ctx.Err()
		}}, rest.Options{})
		enough := errors.New("enough")
		err := s.restClient().InferStream(t.Context(), &v2.InferRequest{ModelName: "echo"}, func(*v2.InferResponse) error { return enough })
		assert.Equal(t, enough, err)
		<-ended
	})
}

// peer is a client of a server that always gives one answer.
func peer(t *testing.T, status int, contentType, body string) *rest.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return rest.NewClient(server.URL + "/")
}

func TestClientReadsOtherServers(t *testing.T) {
	ctx, req := t.Context(), &v2.InferRequest{ModelName: "m"}
	requireReturns(t, true)(peer(t, 200, "", "").ServerReady(ctx))
	requireReturns(t, false)(peer(t, 400, "", "").ServerReady(ctx))
	requireReturns(t, false)(peer(t, 200, "", `{"name":"m","ready":false}`).ModelReady(ctx, "m", ""))

	const loose = `{"model_name":"m","model_version":null,"id":null,"parameters":null,"novel":1,
		"outputs":[{"name":"y","shape":[1,1],"datatype":"FP32","parameters":null,"data":[[Infinity]]}]}`
	want := &v2.InferResponse{ModelName: "m", Outputs: []v2.Tensor{{Name: "y", Datatype: v2.FP32, Shape: []int64{1, 1}, Data: []byte{0, 0, 0x80, 0x7f}}}}
	requireReturns(t, want)(peer(t, 200, "application/json", loose).Infer(ctx, req))

	event := "event: message\r\ndata:" + strings.ReplaceAll(loose, "\n", "\r\ndata: ") + "\r\n\r\n"
	var parts []*v2.InferResponse
	require.NoError(t, peer(t, 200, "text/event-stream; charset=utf-8", ": ping\n\n"+event+event).InferStream(ctx, req, func(part *v2.InferResponse) error {
		parts = append(parts, part)
		return nil
	}))
	assert.Equal(t, []*v2.InferResponse{want, want}, parts)
}

func TestClientErrors(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		kind       v2.Kind
	}{
		{429, `{"error":"100% full"}`, "100% full", v2.Overloaded},
		{422, `{"detail":[{"msg":"Field required"}]}`, `422 Unprocessable Entity: [{"msg":"Field required"}]`, v2.Invalid},
		{401, ``, "401 Unauthorized", v2.Forbidden},
		{502, "<h1>\nno upstream</h1>", "502 Bad Gateway: <h1> no upstream</h1>", v2.NotReady},
		{200, `{"status":"ok"}`, `the server's reply cannot be read: it has no "outputs"`, v2.Internal},
	} {
		_, err := peer(t, c.status, "", c.body).Infer(t.Context(), &v2.InferRequest{ModelName: "m"})
		require.EqualError(t, err, c.want)
		assert.Equal(t, c.kind, v2.KindOf(err))
	}

	refused := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED }}
	_, err := rest.NewClient("server.test", rest.WithHTTPClient(&http.Client{Transport: refused})).ServerLive(t.Context())
	assert.Equal(t, v2.NotReady, v2.KindOf(err))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = peer(t, 200, "", "").ServerLive(ctx)
	assert.Equal(t, v2.Canceled, v2.KindOf(err))
}

func TestClientSendsItsHeaders(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, `{"name":"`+r.Host+r.URL.Path+`","version":"`+r.Header.Get("Authorization")+`"}`)
	}))
	defer server.Close()
	client := rest.NewClient(server.Listener.Addr().String()+"/prefix", rest.WithHeader("authorization", "Bearer key"), rest.WithHeader("Host", "iris.test"))
	requireReturns(t, &v2.ServerMetadata{Name: "iris.test/prefix/v2", Version: "Bearer key"})(client.ServerMetadata(t.Context()))
}
