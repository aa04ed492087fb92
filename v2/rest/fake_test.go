package rest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type sender = func(*v2.InferResponse) error

// fake has every extension. Its model "echo" returns its inputs, "writer"
// writes "Hello world", and "loading" is not ready. The hooks replace them.
type fake struct {
	unready bool
	infer   func(context.Context, *v2.InferRequest) (*v2.InferResponse, error)
	stream  func(context.Context, *v2.InferRequest, sender) error
	change  func(action, name string, params v2.Parameters)
}

var (
	fakeMetadata = v2.ModelMetadata{
		Name:     "echo",
		Versions: []string{"1", "2"},
		Platform: "onnx_onnxv1",
		Inputs:   []v2.TensorMetadata{{Name: "x", Datatype: v2.FP32, Shape: []int64{-1, 4}, Parameters: v2.Parameters{"scale": 1.0, "axis": int64(1)}}},
		Outputs:  []v2.TensorMetadata{{Name: "label", Datatype: v2.Bytes, Shape: []int64{-1}}},
	}
	fakeConfig = v2.ModelConfig{
		ModelMetadata: v2.ModelMetadata{
			Name:     "echo",
			Versions: []string{"1", "2"},
			Platform: "onnx_onnxv1",
			Inputs:   []v2.TensorMetadata{{Name: "x", Datatype: v2.FP32, Shape: []int64{-1, 4}, Optional: true}},
			Outputs:  fakeMetadata.Outputs,
		},
		Backend: "onnxruntime", MaxBatchSize: 8, MaxQueueDelay: 2 * time.Millisecond, OnGPU: true,
	}
	fakeStatistics = v2.ModelStatistics{
		Name: "echo", Version: "2", LastInference: time.UnixMilli(1700000000123), InferenceCount: 9, ExecutionCount: 3,
		Success: v2.Timing{Count: 4, Total: 40}, Fail: v2.Timing{Count: 1, Total: 5},
		Queue: v2.Timing{Count: 4, Total: 10}, Compute: v2.Timing{Count: 4, Total: 20},
	}
	fakeIndex = []v2.IndexEntry{
		{Name: "writer", State: v2.StateReady},
		{Name: "echo", Version: "1", State: v2.StateReady},
		{Name: "echo", Version: "2", State: v2.StateReady},
		{Name: "loading", State: v2.StateLoading, Reason: "converting"},
	}
)

func find(name string) error {
	if !slices.ContainsFunc(fakeIndex, func(entry v2.IndexEntry) bool { return entry.Name == name }) {
		return v2.Errorf(v2.NotFound, "no model %q", name)
	}
	return nil
}

func (*fake) ServerLive(context.Context) (bool, error)    { return true, nil }
func (f *fake) ServerReady(context.Context) (bool, error) { return !f.unready, nil }

func (*fake) ServerMetadata(context.Context) (*v2.ServerMetadata, error) {
	return &v2.ServerMetadata{Name: "fake", Version: "1.0"}, nil
}

func (*fake) ModelReady(_ context.Context, name, _ string) (bool, error) {
	return name != "loading", find(name)
}

func (*fake) ModelMetadata(_ context.Context, name, _ string) (*v2.ModelMetadata, error) {
	if name == "writer" {
		return &v2.ModelMetadata{Name: name, Inputs: []v2.TensorMetadata{{Name: "scalar", Datatype: v2.Bytes}}}, nil
	}
	return &fakeMetadata, find(name)
}

func (f *fake) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	switch {
	case f.infer != nil:
		return f.infer(ctx, req)
	case req.ModelName == "writer":
		return written(req, "Hello world", fmt.Sprintf(`{"finish_reason":"length","logprobs":[%s,%s]}`, token("Hello"), token(" world"))), nil
	}
	return &v2.InferResponse{Outputs: req.Inputs, Parameters: req.Parameters}, find(req.ModelName)
}

func (f *fake) InferStream(ctx context.Context, req *v2.InferRequest, send sender) error {
	switch {
	case f.stream != nil:
		return f.stream(ctx, req, send)
	case req.ModelName == "writer" && f.infer == nil:
		if err := send(written(req, "Hello", fmt.Sprintf(`{"token":%s}`, token("Hello")))); err != nil {
			return err
		}
		return send(written(req, " world", fmt.Sprintf(`{"finish_reason":"length","token":%s}`, token(" world"))))
	}
	resp, err := f.Infer(ctx, req)
	if err != nil {
		return err
	}
	return send(resp)
}

func token(text string) string {
	return fmt.Sprintf(`{"id":%d,"text":%q,"logprob":-0.25,"special":false}`, len(text), text)
}

func text(name string, values ...string) v2.Tensor {
	return v2.NewBytesTensor(name, []int64{int64(len(values))}, values)
}

func written(req *v2.InferRequest, piece, details string) *v2.InferResponse {
	resp := &v2.InferResponse{Outputs: []v2.Tensor{text("text_output", piece)}}
	if len(req.Outputs) == 2 {
		resp.Outputs = append(resp.Outputs, text("details", details))
	}
	if req.Parameters["colour"] != nil {
		resp.Parameters = v2.Parameters{"ignored_parameters": "colour", "warnings": "unknown parameter"}
	}
	return resp
}

func (*fake) RepositoryIndex(_ context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	if readyOnly {
		return fakeIndex[:3], nil
	}
	return fakeIndex, nil
}

func (f *fake) LoadModel(_ context.Context, name string, params v2.Parameters) error {
	return f.changeModel("load", name, params)
}

func (f *fake) UnloadModel(_ context.Context, name string, params v2.Parameters) error {
	return f.changeModel("unload", name, params)
}

func (f *fake) changeModel(action, name string, params v2.Parameters) error {
	if f.change != nil {
		f.change(action, name, params)
	}
	return find(name)
}

func (*fake) ModelConfig(_ context.Context, name, _ string) (*v2.ModelConfig, error) {
	return &fakeConfig, find(name)
}

func (*fake) ModelStatistics(_ context.Context, name, _ string) ([]v2.ModelStatistics, error) {
	if name == "" {
		return []v2.ModelStatistics{fakeStatistics, {Name: "writer"}}, nil
	}
	return []v2.ModelStatistics{fakeStatistics}, find(name)
}

// recording is a fake that passes on each request that it gets.
func recording() (*fake, <-chan *v2.InferRequest) {
	requests := make(chan *v2.InferRequest, 16)
	return &fake{infer: func(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
		requests <- req
		return &v2.InferResponse{}, nil
	}}, requests
}

// site is a running server and an HTTP client of it.
type site struct {
	t      *testing.T
	url    string
	client *http.Client
}

func serve(t *testing.T, service v2.Service, options rest.Options) site {
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	server := httptest.NewUnstartedServer(nil)
	server.Config = rest.NewServer(service, options)
	server.Start()
	t.Cleanup(server.Close)
	var protocols http.Protocols
	protocols.SetHTTP1(!strings.HasSuffix(t.Name(), "/h2c"))
	protocols.SetUnencryptedHTTP2(!protocols.HTTP1())
	client := &http.Client{Transport: &http.Transport{Protocols: &protocols, DisableCompression: true}}
	t.Cleanup(client.CloseIdleConnections)
	return site{t, server.URL, client}
}

// overBothProtocols runs test twice. serve picks the protocol by the subtest's name.
func overBothProtocols(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	for _, name := range []string{"http1", "h2c"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (s site) restClient(options ...rest.ClientOption) *rest.Client {
	return rest.NewClient(s.url, append(options, rest.WithHTTPClient(s.client))...)
}

type reply struct {
	status int
	header http.Header
	body   string
}

func (s site) get(path string) reply { return s.do(http.MethodGet, path, nil) }

// post takes its headers as name, value, name, value.
func (s site) post(path, body string, headers ...string) reply {
	return s.do(http.MethodPost, path, strings.NewReader(body), headers...)
}

func (s site) do(method, path string, body io.Reader, headers ...string) reply {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, body)
	require.NoError(s.t, err)
	for header := range slices.Chunk(headers, 2) {
		req.Header.Set(header[0], header[1])
	}
	resp, err := s.client.Do(req)
	require.NoError(s.t, err)
	defer resp.Body.Close()
	content, err := io.ReadAll(resp.Body)
	require.NoError(s.t, err)
	return reply{resp.StatusCode, resp.Header, string(content)}
}

func (r reply) requireJSON(t *testing.T, want string) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.Equal(t, "application/json", r.header.Get("Content-Type"))
	require.JSONEq(t, want, r.body)
}

func (r reply) requireError(t *testing.T, status int, part string) {
	t.Helper()
	require.Equal(t, status, r.status, r.body)
	require.Equal(t, "application/json", r.header.Get("Content-Type"))
	var members map[string]string
	require.NoError(t, json.Unmarshal([]byte(r.body), &members))
	require.Len(t, members, 1)
	require.Contains(t, members["error"], part)
}

func (r reply) events(t *testing.T) (events []string) {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	require.Equal(t, "text/event-stream", r.header.Get("Content-Type"))
	for rest := r.body; rest != ""; {
		event, after, ended := strings.Cut(rest, "\n\n")
		data, isData := strings.CutPrefix(event, "data: ")
		require.True(t, ended && isData && !strings.Contains(data, "\n"), r.body)
		events, rest = append(events, data), after
	}
	return events
}

const (
	inferPath   = "/v2/models/echo/infer"
	inferBody   = `{"inputs":[{"name":"x","shape":[2],"datatype":"FP32","data":[1.5,2]}]}`
	inferOutput = `{"model_name":"echo","outputs":[{"name":"x","datatype":"FP32","shape":[2],"data":[1.5,2.0]}]}`
)
