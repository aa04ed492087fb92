package onnx

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

// copyExternalModel puts at dir a model that adds 15, from weights.bin, to its input.
func copyExternalModel(t *testing.T, dir string) string {
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/external")))
	return dir
}

func assertAddsFifteen(t *testing.T, m runtimes.Model) {
	t.Helper()
	output := infer(t, m, v2.NewTensor("x", []int64{1, 256}, make([]float32, 256)))[0]
	assert.Equal(t, slices.Repeat([]float32{15}, 256), valuesOf[float32](t, output))
}

func editGraph(t *testing.T, path string, edit func(*onnxpb.Model)) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	model := &onnxpb.Model{}
	require.NoError(t, proto.Unmarshal(data, model))
	edit(model)
	data, err = proto.Marshal(model)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, data, 0o666))
}

func TestRewritingExternalDataChangesNoAnswer(t *testing.T) {
	host, dir := orttest.Host(t), copyExternalModel(t, t.TempDir())
	weights := filepath.Join(dir, "weights.bin")
	m := loadOn(t, host, inFolder(dir))
	assertAddsFifteen(t, m)

	require.NoError(t, os.WriteFile(weights, make([]byte, 4097), 0o666))
	assertAddsFifteen(t, m)
	updated := infer(t, loadOn(t, host, inFolder(dir)), v2.NewTensor("x", []int64{1, 256}, make([]float32, 256)))[0]
	assert.Equal(t, make([]float32, 256), valuesOf[float32](t, updated))

	require.NoError(t, os.Truncate(weights, 0))
	assertAddsFifteen(t, m)
}

func TestExternalDataStaysAmongTheModelsFiles(t *testing.T) {
	places := map[string]func(*onnxpb.Model) *onnxpb.Tensor{
		"initializer": func(m *onnxpb.Model) *onnxpb.Tensor { return m.Graph.Initializer[0] },
		"attribute":   func(m *onnxpb.Model) *onnxpb.Tensor { return m.Graph.Node[0].Attribute[0].T },
		"subgraph":    func(m *onnxpb.Model) *onnxpb.Tensor { return m.Graph.Node[1].Attribute[0].G.Initializer[0] },
		"function":    func(m *onnxpb.Model) *onnxpb.Tensor { return m.Functions[0].Node[0].Attribute[0].T },
	}
	root := copyExternalModel(t, t.TempDir())
	for place, tensorOf := range places {
		for i, location := range []string{"../weights.bin", "a/../../weights.bin", filepath.Join(root, "weights.bin"), `..\weights.bin`, ""} {
			dir := copyExternalModel(t, filepath.Join(root, fmt.Sprint(place, i)))
			editGraph(t, filepath.Join(dir, "model.onnx"), func(m *onnxpb.Model) { tensorOf(m).ExternalData[0].Value = &location })
			assert.ErrorContains(t, loadError(t, inFolder(dir)), "not among the model's files", "%s at %q", place, location)
		}
	}
}

func TestHubLayoutOfSymlinks(t *testing.T) {
	root := t.TempDir()
	copyExternalModel(t, filepath.Join(root, "blobs"))
	snapshot := filepath.Join(root, "snapshots", "main")
	require.NoError(t, os.MkdirAll(filepath.Join(snapshot, "onnx"), 0o777))
	for _, name := range []string{"model.onnx", "weights.bin"} {
		require.NoError(t, os.Symlink("../../../blobs/"+name, filepath.Join(snapshot, "onnx", name)))
	}
	assertAddsFifteen(t, load(t, inFolder(snapshot)))
}

func TestDamagedFilesAreNamed(t *testing.T) {
	for want, damage := range map[string]func(dir string) error{
		"weights.bin is cut off: it has 4000 bytes":              func(dir string) error { return os.Truncate(dir+"/weights.bin", 4000) },
		`model.onnx keeps weights in "weights.bin", which is mi`: func(dir string) error { return os.Remove(dir + "/weights.bin") },
		"model.onnx (100 bytes) is cut off":                      func(dir string) error { return os.Truncate(dir+"/model.onnx", 100) },
		"model.onnx (2 bytes) lacks a graph":                     func(dir string) error { return os.Truncate(dir+"/model.onnx", 2) },
		"model.onnx is empty":                                    func(dir string) error { return os.Truncate(dir+"/model.onnx", 0) },
		"model.onnx is over the 2 GiB":                           func(dir string) error { return os.Truncate(dir+"/model.onnx", 1<<31) },
		"has no .onnx file":                                      func(dir string) error { return os.Remove(dir + "/model.onnx") },
	} {
		dir := copyExternalModel(t, t.TempDir())
		require.NoError(t, damage(dir))
		assert.ErrorContains(t, loadError(t, inFolder(dir)), want)
	}
}

// growing is a folder whose weights are still being written.
type growing struct{ folder }

func (g growing) Fetch(ctx context.Context, name string) (string, error) {
	if name == "weights.bin" {
		if err := os.Truncate(filepath.Join(string(g.folder), name), 5000); err != nil {
			return "", err
		}
	}
	return g.folder.Fetch(ctx, name)
}

func TestWeightsThatChangeDuringTheLoad(t *testing.T) {
	spec := runtimes.Spec{Device: "cpu", Files: growing{folder(copyExternalModel(t, t.TempDir()))}}
	assert.ErrorContains(t, loadError(t, spec), "weights.bin changed while it was being read")
}

func TestGraphsThatCannotBeServed(t *testing.T) {
	assert.ErrorContains(t, loadError(t, fixture("map-input")), `input "x" is a map`)
	assert.ErrorContains(t, loadError(t, fixture("unknown-operator")), "ONNX Runtime cannot load unknown-operator.onnx")
	assert.ErrorContains(t, loadError(t, inFolder("testdata")), "has several graphs")
	assert.ErrorContains(t, loadError(t, fixture("absent")), `has no file "absent.onnx"`)
}

func TestMemoryIsChargedAndReleased(t *testing.T) {
	host := orttest.Host(t)
	host.Memory = runtimes.NewBudget(sessionBytes + 100_000)
	first, err := New(host).Load(t.Context(), example("iris"))
	require.NoError(t, err)
	_, err = New(host).Load(t.Context(), example("iris"))
	require.ErrorContains(t, err, "--max-memory")
	require.NoError(t, first.Close())
	assert.EqualValues(t, sessionBytes+100_000, host.Memory.Free())
}

func TestPrepare(t *testing.T) {
	host, output := orttest.Host(t), filepath.Join(t.TempDir(), "out")
	require.NoError(t, New(host).(runtimes.Preparer).Prepare(t.Context(), inFolder("testdata/external"), output))
	cached, err := filepath.Glob(filepath.Join(host.CacheDir, "*", "*", "model-0.onnx_data"))
	require.NoError(t, err)
	assert.Len(t, cached, 1)
	assertAddsFifteen(t, load(t, inFolder(output)))
}

func TestModelWithoutExternalDataNeedsNoCache(t *testing.T) {
	host := orttest.Host(t)
	loadOn(t, host, example("iris"))
	entries, err := os.ReadDir(host.CacheDir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestBadSettingsFailTheLoad(t *testing.T) {
	for want, extra := range map[string]v2.Parameters{
		"setting threads is 0, but must be a whole number": {"threads": int64(0)},
		"setting batch_quantized is maybe":                 {"batch_quantized": "maybe"},
		"setting provider_options is 3":                    {"provider_options": int64(3)},
		"setting warmup_shapes is [1]":                     {"warmup_shapes": []any{int64(1)}},
		`warmup_shapes: the graph has no input "Y"`:        {"warmup_shapes": `{"Y": [1, 4]}`},
		`warmup_shapes: input "X" has shape [1 5]`:         {"warmup_shapes": `[{"X": [8, 4]}, {"X": [1, 5]}]`},
		"would take more than 256 MiB":                     {"warmup_shapes": `{"X": [4000000000, 4]}`},
	} {
		spec := example("iris")
		spec.Extra = extra
		assert.ErrorContains(t, loadError(t, spec), want)
	}
}

func TestProviderOptionsBecomeStrings(t *testing.T) {
	s, err := readSettings(v2.Parameters{"provider_options": map[string]any{"gpu_mem_limit": 2e9, "use_tf32": false, "a": "b"}})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"gpu_mem_limit": "2000000000", "use_tf32": "0", "a": "b"}, s.providerOptions)
}

func TestSettingsWithNoEffectAreLogged(t *testing.T) {
	spec := example("iris")
	spec.DType, spec.ContentType = "int8", "parquet"
	spec.Extra = v2.Parameters{"provider_options": `{"use_tf32": 0}`}
	spec.Outputs = []v2.TensorMetadata{{Name: "predict"}}
	spec.Inputs = []v2.TensorMetadata{{Name: "X", Parameters: v2.Parameters{"content_type": "str"}}}
	spec.Labels = map[string][]string{"scores": {"a"}}
	_, log := loadLogged(t, spec)
	for _, setting := range []string{"dtype", "parameters.content_type", "provider_options", "inputs", "outputs", "label_filename"} {
		assert.Contains(t, log.String(), "setting="+setting+" ")
	}
}

func TestWarmUp(t *testing.T) {
	m, log := loadLogged(t, fixture("conv"))
	assert.NotContains(t, log.String(), "not warmed up")
	assert.Zero(t, countsOf(m))

	spec := fixture("conv")
	spec.Extra = v2.Parameters{"warmup_shapes": `{"x": [1, 1, 1, 1]}`}
	_, log = loadLogged(t, spec)
	assert.Contains(t, log.String(), "not warmed up")
}

func TestSmallModelsStartNoThreads(t *testing.T) {
	threads := func() int {
		tasks, err := os.ReadDir("/proc/self/task")
		if err != nil {
			t.Skip("this machine has no /proc to count threads in")
		}
		return len(tasks)
	}
	host := orttest.Host(t)
	host.Threads = 16
	loadOn(t, host, example("iris"))
	before := threads()
	for range 100 {
		loadOn(t, host, example("iris"))
	}
	assert.Less(t, threads()-before, 15, "Go may start a few, but no model has a pool")

	before = threads()
	loadOn(t, host, fixture("conv"))
	assert.GreaterOrEqual(t, threads()-before, 15, "a convolution gets a pool")
}
