package models

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// parallelLoads follows GOMAXPROCS, and some tests hold one load while another runs.
const parallelLoads = 2

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(parallelLoads)
	goleak.VerifyTestMain(m)
}

// fakeRuntime's models answer with the content of their file. Content that
// starts with "corrupt" does not load, and each byte costs one of memory.
type fakeRuntime struct {
	name, file string
	h          *harness
}

func (f *fakeRuntime) Name() string       { return f.name }
func (f *fakeRuntime) Settings() []string { return []string{"generation", "file"} }

func (f *fakeRuntime) isMine(name string) bool {
	return name == f.file || f.name == "onnx" && strings.HasSuffix(name, ".onnx")
}

func (f *fakeRuntime) Recognizes(files []string) bool { return slices.ContainsFunc(files, f.isMine) }

func (f *fakeRuntime) read(ctx context.Context, spec runtimes.Spec) (string, error) {
	names, err := spec.Files.List(ctx)
	if err != nil {
		return "", err
	}
	name := f.file
	if i := slices.IndexFunc(names, f.isMine); i >= 0 && !slices.Contains(names, f.file) {
		name = names[i]
	}
	chosen, _ := spec.Extra["file"].(string)
	path, err := spec.Files.Fetch(ctx, cmp.Or(chosen, spec.File, name))
	if err != nil {
		return "", err
	}
	data, err := os.ReadFile(path)
	if bytes.HasPrefix(data, []byte("corrupt")) {
		return "", errors.New("the graph is not a protobuf")
	}
	return string(data), err
}

func (f *fakeRuntime) Load(ctx context.Context, spec runtimes.Spec) (runtimes.Model, error) {
	h := f.h
	h.loads.Add(1)
	h.specs.Store(spec.Name, spec)
	answer, err := f.read(ctx, spec)
	if hook := h.onLoad.Load(); hook != nil {
		err = errors.Join(err, (*hook)(ctx, spec))
	}
	if err == nil {
		err = h.memory.Reserve(ctx, int64(len(answer)))
	}
	if err != nil {
		return nil, err
	}
	h.open.Add(1)
	model := &fakeModel{h: h, answer: answer, spec: spec}
	if f.name == "huggingface" {
		return &fakeGenerator{fakeModel: model}, nil
	}
	return model, nil
}

// Prepare writes the file under its usual name, as the real runtimes do.
func (f *fakeRuntime) Prepare(ctx context.Context, spec runtimes.Spec, outputDir string) error {
	answer, err := f.read(ctx, spec)
	if err != nil {
		return err
	}
	if f.h.prepared.Add(1); outputDir == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(outputDir, f.file), []byte(answer), 0o644)
}

type fakeModel struct {
	h      *harness
	answer string
	spec   runtimes.Spec
	calls  atomic.Int64
	closed atomic.Bool
}

func (m *fakeModel) Info() runtimes.Info {
	return runtimes.Info{Platform: "fake", Device: cmp.Or(m.spec.Device, "cpu"), MaxBatchSize: m.spec.MaxBatchSize,
		Inputs: m.spec.Inputs, Outputs: m.spec.Outputs}
}

func (m *fakeModel) enter() (leave func()) {
	m.calls.Add(1)
	assert.False(m.h.t, m.closed.Load(), "a call reached a closed model")
	return func() { m.calls.Add(-1) }
}

// Infer echoes the inputs after its answer.
func (m *fakeModel) Infer(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	defer m.enter()()
	if err, isGiven := req.Parameters["error"].(error); isGiven {
		return nil, err
	}
	switch req.Parameters["do"] {
	case "panic":
		panic("secret state")
	case "fail":
		return nil, v2.Errorf(v2.Invalid, "bad input")
	}
	return &v2.InferResponse{Outputs: append([]v2.Tensor{v2.NewBytesTensor("answer", []int64{1}, []string{m.answer})}, req.Inputs...)}, nil
}

func (m *fakeModel) Close() error {
	assert.Zero(m.h.t, m.calls.Load(), "a model closed during a call")
	assert.False(m.h.t, m.closed.Swap(true), "a model closed twice")
	m.h.memory.Release(int64(len(m.answer)))
	m.h.open.Add(-1)
	return nil
}

// fakeGenerator streams its answer three times, and counts its own work.
type fakeGenerator struct {
	*fakeModel
	streams atomic.Uint64
}

func (g *fakeGenerator) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	defer g.enter()()
	g.streams.Add(1)
	for range 3 {
		part, err := g.Infer(ctx, req)
		if err == nil {
			err = send(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *fakeGenerator) Counts() runtimes.Counts {
	return runtimes.Counts{Rows: g.streams.Load(), Executions: 3 * g.streams.Load()}
}

// hubFiles is a Hub model that has only a config.json.
type hubFiles struct{ id, dir string }

func (f hubFiles) String() string                         { return f.id }
func (f hubFiles) List(context.Context) ([]string, error) { return []string{"config.json"}, nil }

func (f hubFiles) Stat(context.Context, string) (runtimes.FileInfo, error) {
	return runtimes.FileInfo{}, fs.ErrNotExist
}

func (f hubFiles) Fetch(_ context.Context, name string) (string, error) {
	path := filepath.Join(f.dir, name)
	return path, os.WriteFile(path, []byte("hub:"+f.id), 0o644)
}

type files = map[string]string

type loadHook = func(context.Context, runtimes.Spec) error

// harness is a repository over a temporary folder.
type harness struct {
	*Repository
	t       testing.TB
	dir     string
	options Options
	env     map[string]string
	memory  *runtimes.Budget

	onLoad                          atomic.Pointer[loadHook]
	specs                           sync.Map
	loads, open, prepared, hubOpens atomic.Int64

	logMu sync.Mutex
	logs  bytes.Buffer
}

func newHarness(t testing.TB, content files) *harness {
	h := &harness{t: t, dir: filepath.Join(t.TempDir(), "top"), env: map[string]string{}, memory: runtimes.NewBudget(1 << 20)}
	require.NoError(t, os.Mkdir(h.dir, 0o755))
	h.write(content)
	h.options = Options{
		Sources:  []string{h.dir},
		Runtimes: []runtimes.Runtime{&fakeRuntime{"huggingface", "config.json", h}, &fakeRuntime{"onnx", "model.onnx", h}},
		OpenHub: func(_ context.Context, id string) (runtimes.Files, error) {
			h.hubOpens.Add(1)
			return hubFiles{id, t.TempDir()}, nil
		},
		Logger: slog.New(slog.NewTextHandler(h, nil)),
		Getenv: func(key string) string { return h.env[key] },
	}
	return h
}

func (h *harness) Write(p []byte) (int, error) {
	h.logMu.Lock()
	defer h.logMu.Unlock()
	return h.logs.Write(p)
}

func (h *harness) logged() string {
	h.logMu.Lock()
	defer h.logMu.Unlock()
	return h.logs.String()
}

func (h *harness) path(name string) string { return filepath.Join(h.dir, name) }

// write makes files, or links for content that starts with "-> ".
func (h *harness) write(content files) {
	for _, name := range slices.Sorted(maps.Keys(content)) {
		require.NoError(h.t, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
		if target, isLink := strings.CutPrefix(content[name], "-> "); isLink {
			require.NoError(h.t, os.Symlink(target, h.path(name)+".new"))
			require.NoError(h.t, os.Rename(h.path(name)+".new", h.path(name)))
		} else {
			require.NoError(h.t, os.WriteFile(h.path(name), []byte(content[name]), 0o644))
		}
	}
}

func (h *harness) remove(name string) { require.NoError(h.t, os.RemoveAll(h.path(name))) }

// run returns at once. At the test's end every model must have closed.
func (h *harness) run() *harness {
	h.Repository = New(h.options)
	done := make(chan struct{})
	go func() {
		defer close(done)
		h.Run(context.Background())
	}()
	h.t.Cleanup(func() {
		assert.NoError(h.t, h.Close(context.Background()))
		<-done
		assert.Zero(h.t, h.open.Load(), "models left open")
	})
	return h
}

func (h *harness) started() *harness {
	<-h.run().Started()
	return h
}

func (h *harness) hook(hook loadHook) { h.onLoad.Store(&hook) }

// gate holds each load of one model until it is sent a value or is closed.
func (h *harness) gate(name string) (entered <-chan struct{}, proceed chan struct{}) {
	enter, proceed := make(chan struct{}, 100), make(chan struct{})
	h.hook(func(ctx context.Context, spec runtimes.Spec) error {
		if spec.Name != name {
			return nil
		}
		enter <- struct{}{}
		select {
		case <-proceed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return enter, proceed
}

// holdStream starts a stream from model m whose reader stalls until finish is called.
func (h *harness) holdStream() (finish func() []string) {
	reading, resume, done := make(chan struct{}), make(chan struct{}), make(chan []string)
	go func() {
		var parts []string
		assert.NoError(h.t, h.InferStream(context.Background(), &v2.InferRequest{ModelName: "m"}, func(part *v2.InferResponse) error {
			if parts = append(parts, answerIn(part)); len(parts) == 1 {
				close(reading)
				<-resume
			}
			return nil
		}))
		done <- parts
	}()
	<-reading
	return func() []string {
		close(resume)
		return <-done
	}
}

func answerIn(resp *v2.InferResponse) string {
	texts, _ := resp.Outputs[0].Strings()
	return texts[0]
}

// ask takes NAME or NAME/VERSION.
func (h *harness) ask(model string) (string, error) {
	name, version, _ := strings.Cut(model, "/")
	resp, err := h.Infer(context.Background(), &v2.InferRequest{ModelName: name, ModelVersion: version})
	if err != nil {
		return "", err
	}
	return answerIn(resp), nil
}

func (h *harness) answer(model string) string {
	h.t.Helper()
	answer, err := h.ask(model)
	require.NoError(h.t, err)
	return answer
}

// served maps each NAME or NAME/VERSION to its answer.
func (h *harness) served() map[string]string {
	served := map[string]string{}
	for _, m := range h.Models() {
		key := strings.TrimSuffix(m.Name+"/"+m.Version, "/")
		served[key] = h.answer(key)
	}
	return served
}

func (h *harness) spec(name string) runtimes.Spec {
	spec, ok := h.specs.Load(name)
	require.True(h.t, ok, "%s was never loaded", name)
	return spec.(runtimes.Spec)
}

func (h *harness) load(name string) error      { return h.LoadModel(context.Background(), name, nil) }
func (h *harness) unloadNow(name string) error { return h.UnloadModel(context.Background(), name, nil) }

func (h *harness) ready() bool {
	ready, err := h.ServerReady(context.Background())
	require.NoError(h.t, err)
	return ready
}

func (h *harness) index() []v2.IndexEntry {
	index, err := h.RepositoryIndex(context.Background(), false)
	require.NoError(h.t, err)
	return index
}

// polled makes the repository poll, in a synctest bubble, only during pollOnce.
func (h *harness) polled() *harness {
	h.options.PollInterval = time.Hour
	return h
}

// pollOnce waits for a poll, and for the loads that it starts.
func (h *harness) pollOnce() {
	require.NotZero(h.t, h.options.PollInterval)
	time.Sleep(h.options.PollInterval)
	synctest.Wait()
}

func requireKind(t testing.TB, kind v2.Kind, err error, parts ...string) {
	t.Helper()
	require.Error(t, err)
	assert.Equal(t, kind, v2.KindOf(err), err.Error())
	for _, part := range parts {
		assert.ErrorContains(t, err, part)
	}
}
