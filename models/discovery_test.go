package models

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// sources prefixes each path, after any NAME=, with the harness's folder.
func (h *harness) sources(sources ...string) *harness {
	h.options.Sources = nil
	for _, source := range sources {
		at := strings.Index(source, "=") + 1
		h.options.Sources = append(h.options.Sources, source[:at]+h.path(source[at:]))
	}
	return h
}

var hubCache = files{
	"models--org--tiny/blobs/ab12":                   "t",
	"models--org--tiny/refs/main":                    "c0ffee",
	"models--org--tiny/snapshots/c0ffee/config.json": "-> ../../blobs/ab12",
	"models--org--tiny/snapshots/c0ffee/onnx/q.onnx": "-> ../../../blobs/ab12",
}

func TestLayouts(t *testing.T) {
	for name, test := range map[string]struct {
		source string
		files  files
		want   files
	}{
		"an ONNX file":           {"iris.onnx", files{"iris.onnx": "a", "other.onnx": "b", "config.json": "c"}, files{"iris": "a"}},
		"a named ONNX file":      {"flowers=iris.onnx", files{"iris.onnx": "a"}, files{"flowers": "a"}},
		"a link to an ONNX file": {"a/iris.onnx", files{"a/iris.onnx": "-> ../b/v7.onnx", "b/v7.onnx": "a"}, files{"iris": "a"}},
		"a folder with a graph":  {"iris", files{"iris/classifier.onnx": "a"}, files{"iris": "a"}},
		"a graph with variants":  {"iris", files{"iris/model.onnx": "a", "iris/int8/model.onnx": "b"}, files{"iris": "a"}},
		"models with one graph":  {"models", files{"models/iris.onnx": "a"}, files{"iris": "a"}},
		"a Hugging Face folder":  {"gpt", files{"gpt/config.json": "a", "gpt/onnx/model.onnx": "b"}, files{"gpt": "a"}},
		"a name with spaces":     {"mój model", files{"mój model/config.json": "a"}, files{"mój model": "a"}},
		"a Hub snapshot":         {"models--org--tiny/snapshots/c0ffee", hubCache, files{"tiny": "t"}},
		"a file in a snapshot":   {"models--org--tiny/snapshots/c0ffee/onnx/q.onnx", hubCache, files{"q": "t"}},
		"a cached Hub model":     {"models--org--tiny", hubCache, files{"tiny": "t"}},
		"a whole Hub cache":      {"", hubCache, files{"tiny": "t"}},
		"an empty repository":    {"", files{"settings.json": "{}", "README.md": "", ".keep": ""}, files{}},
		"a mix of layouts": {"", files{
			"a.onnx": "a", "b/model.onnx": "b", "c/config.json": "c", "d/3/model.onnx": "d", "123/model.onnx": "e",
			"logs/2024/run.txt": "", ".trash/model.onnx": "", "notes/deep/checkpoint/config.json": "",
		}, files{"a": "a", "b": "b", "c": "c", "d/3": "d", "123": "e"}},
		"a Kubernetes volume": {"", files{
			"..2026_01_01/model-settings.json": `{"name": "iris"}`, "..2026_01_01/model.onnx": "a", "..data": "-> ..2026_01_01",
			"model-settings.json": "-> ..data/model-settings.json", "model.onnx": "-> ..data/model.onnx",
		}, files{"iris": "a"}},
		"links in a circle": {"", files{"a/model.onnx": "a", "a/up": "-> ..", "a/self": "-> ."}, files{"a": "a"}},

		"MLServer, deep and versioned": {"", files{
			"team/x/model-settings.json": `{"name": "iris", "parameters": {"version": "v9"}}`, "team/x/model.onnx": "a",
			"team/y/model-settings.json": `{"name": "iris", "parameters": {"version": "v10"}}`, "team/y/model.onnx": "b",
			"team/latest": "-> y", "wine/model-settings.json": `{}`, "wine/model.onnx": "c",
		}, files{"iris/v9": "a", "iris/v10": "b", "wine": "c"}},
		"MLServer, uri": {"", files{
			"a/model-settings.json": `{"parameters": {"uri": "./second.onnx"}}`, "a/first.onnx": "1", "a/second.onnx": "2",
			"b/model-settings.json": `{"parameters": {"uri": "..\\weights"}}`, "weights/config.json": "3",
		}, files{"a": "2", "b": "3"}},
		"MLServer, implementation": {"", files{
			"a/model-settings.json": `{"implementation": "mlserver_onnx.OnnxModel"}`, "a/config.json": "1", "a/model.onnx": "2",
		}, files{"a": "2"}},
		"MLServer, pretrained_model": {"", files{
			"a/model-settings.json": `{"parameters": {"uri": "x", "extra": {"pretrained_model": "org/gpt@v2"}}}`,
			"b/model-settings.json": `{"parameters": {"extra": {"pretrained_model": "local"}}}`, "b/local/config.json": "2",
			"c/model-settings.json": `{"parameters": {"extra": {"pretrained_model": "./store/gpt"}}}`, "store/gpt/config.json": "3",
			"d/model-settings.json": `{"implementation": "mlserver_huggingface.HuggingFaceRuntime", "parameters": {"uri": "gpt2"}}`,
		}, files{"a": "hub:org/gpt@v2", "b": "2", "c": "3", "d": "hub:gpt2"}},
		"MLServer, numbered folders": {"", files{
			"a/1/model-settings.json": `{}`, "a/1/model.onnx": "1", "a/2/model-settings.json": `{}`, "a/2/model.onnx": "2",
			"b/model-settings.json": `{}`, "b/4/model.onnx": "4", "b/5/model.onnx": "5",
		}, files{"a/1": "1", "a/2": "2", "b/5": "5"}},

		"Triton, one model":   {"iris", files{"iris/9/model.onnx": "9", "iris/10/model.onnx": "10", "iris/011/model.onnx": "11"}, files{"iris/10": "10"}},
		"Triton, named there": {"", files{"config.pbtxt": `name: "iris"`, "1/model.onnx": "1"}, files{"iris/1": "1"}},
		"Triton, renamed":     {"x=", files{"iris/1/model.onnx": "1"}, files{"x/1": "1"}},
		"Triton, policies": {"", files{
			"all/config.pbtxt": "version_policy: { all {} }", "all/1/model.onnx": "1", "all/2/model.onnx": "2",
			"two/config.pbtxt": "version_policy { latest { num_versions: 2 } }", "two/1/model.onnx": "1", "two/2/model.onnx": "2", "two/3/model.onnx": "3",
			"old/config.pbtxt": "version_policy { specific { versions: [1] } }", "old/1/model.onnx": "1", "old/2/model.onnx": "corrupt",
		}, files{"all/1": "1", "all/2": "2", "two/2": "2", "two/3": "3", "old/1": "1"}},
		"Triton, file names": {"", files{
			"a/config.pbtxt": `default_model_filename: "q.onnx"`, "a/1/model.onnx": "1", "a/1/q.onnx": "2",
			"b/1/model.onnx/model.onnx": "3", "b/1/model.onnx/data": "",
			"c/config.pbtxt": `backend: "onnxruntime"`, "c/1/model.onnx": "4", "c/1/config.json": "5",
			"d/1/config.json": "6",
		}, files{"a/1": "2", "b/1": "3", "c/1": "4", "d/1": "6"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, test.files).sources(test.source).started()
			require.NoError(t, h.StartupError())
			assert.Equal(t, test.want, h.served())
			assert.True(t, h.ready())

			loads := h.loads.Load()
			for _, m := range h.Models() {
				require.NoError(t, h.load(m.Name))
			}
			assert.Equal(t, loads, h.loads.Load(), "an unchanged model was loaded again")
		})
	}
}

func TestBrokenSourcesNameTheCause(t *testing.T) {
	const settings = "m/model-settings.json"
	for name, test := range map[string]struct {
		source string
		files  files
		want   string
	}{
		"a mistyped path":    {"irsi", nil, "irsi does not exist"},
		"a mistyped file":    {"irsi.onnx", nil, "irsi.onnx does not exist"},
		"another format":     {"m", files{"m/model.joblib": "x"}, "only files such as"},
		"a weights file":     {"w.safetensors", files{"w.safetensors": "x"}, "name the model's folder"},
		"a name for nothing": {"x=", nil, "holds no model"},
		"a name for two":     {"x=", files{"a.onnx": "a", "b.onnx": "b"}, "holds several (a, b)"},
		"a syntax error":     {"", files{settings: "{\r\n  \"name\": \"m\",\r\n}"}, "line 2, column 14"},
		"a bad value":        {"", files{settings: `{"max_batch_size": "many"}`}, `model-settings.json: max_batch_size is "many"`},
		"an implementation":  {"", files{settings: `{"implementation": "mlserver_sklearn.SKLearnModel"}`}, `implementation "mlserver_sklearn.SKLearnModel" is not supported`},
		"a missing uri":      {"", files{settings: `{"parameters": {"uri": "gone"}}`}, `parameters.uri "gone": no such file`},
		"a remote uri":       {"", files{settings: `{"parameters": {"uri": "s3://bucket/m"}}`}, "a URL cannot be fetched"},
		"no files":           {"", files{settings: `{}`, "m/model.joblib": ""}, "but has model-settings.json, model.joblib"},
		"a tokenizer":        {"", files{settings: `{"parameters": {"extra": {"pretrained_tokenizer": "./gone"}}}`, "m/config.json": "a"}, `pretrained_tokenizer "./gone": file does not exist`},
		"a handler's case":   {"", files{"m/model.onnx": "a", "m/Handler.py": ""}, "has Handler.py, but a handler must be named exactly"},
		"a handler's ending": {"", files{settings: `{}`, "m/model.onnx": "a", "m/handler.star.txt": ""}, "has handler.star.txt, but"},
		"other Starlark":     {"", files{"m/model.onnx": "a", "m/handlers.star": ""}, "has handlers.star, but"},
		"misnamed hooks":     {"", files{"m/model.onnx": "a", "m/handlers.py": "import re\ndef on_chunk(text, request): ..."}, "has handlers.py, but"},
		"one name twice":     {"", files{"m.onnx": "a", "m/model.onnx": "b"}, "have the same name and version"},
		"a backend":          {"", files{"m/config.pbtxt": `backend: "pytorch"`, "m/1/model.pt": ""}, `backend "pytorch" is not supported`},
		"a lone model.py":    {"", files{"m/1/model.py": ""}, `give it a config.pbtxt with backend: "python"`},
		"an ensemble":        {"", files{"m/config.pbtxt": `backend: "onnxruntime" ensemble_scheduling { step [] }`, "m/1/x": ""}, "ensemble_scheduling is not supported"},
		"a pbtxt error":      {"", files{"m/config.pbtxt": "name: \"m\"\ninput [ { name \"x\" } ]", "m/1/model.onnx": "a"}, "config.pbtxt: line 2, column 16: expected ':' after name"},
		"no version":         {"", files{"m/config.pbtxt": "", "m/model.onnx": "a"}, "no version to serve"},
		"an absent version":  {"", files{"m/config.pbtxt": "version_policy { specific { versions: 7 } }", "m/1/model.onnx": "a"}, "version_policy asks for it"},
		"absent labels":      {"", files{"m/config.pbtxt": `output { name: "y" data_type: TYPE_FP32 label_filename: "l.txt" }`, "m/1/model.onnx": "a"}, `label_filename "l.txt": no such file`},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, test.files).sources(test.source).started()
			assert.ErrorContains(t, h.StartupError(), test.want)
			assert.False(t, h.ready())
			assert.Empty(t, h.Models())
			assert.Zero(t, h.hubOpens.Load())
		})
	}
}

func TestAnotherServersHandlersFileIsPassedOver(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a", "m/handlers.py": "class Handler:\n    def preprocess(self, data): ..."}).sources("").started()
	assert.Equal(t, files{"m": "a"}, h.served())
}

func TestHubSources(t *testing.T) {
	h := newHarness(t, files{"models/iris.onnx": "a", "gpt2/config.json": "local"})
	t.Chdir(h.dir)
	h.options.Sources = []string{"org/tiny@refs/pr/1", "smol=org/SmolLM", "gpt2", "models/irsi", "models/real@main", "https://huggingface.co/gpt2"}
	h.started()
	assert.Equal(t, files{"tiny": "hub:org/tiny@refs/pr/1", "smol": "hub:org/SmolLM", "gpt2": "local", "real": "hub:models/real@main"}, h.served())
	assert.ErrorContains(t, h.StartupError(), "models/irsi does not exist")
	assert.ErrorContains(t, h.StartupError(), "a source cannot be a URL")

	require.NoError(t, h.load("smol"))
	assert.EqualValues(t, 3, h.hubOpens.Load(), "loading a loaded Hub model must not go to the network")
}

func TestSettingsReachTheRuntime(t *testing.T) {
	h := newHarness(t, files{
		"a/config.json": "a", "a/model-settings.json": `{
			"platform": "transformers", "max_batch_size": "8", "max_batch_time": 0.005, "cache_enabled": true, "parallel_workers": 0,
			"inputs": [{"name": "x", "datatype": "BYTES", "shape": [-1], "parameters": {"content_type": "str"}}],
			"parameters": {"content_type": "pd", "environment_tarball": "env.tar.gz",
				"extra": {"task": "translation", "task_suffix": "_en_to_de", "device": 1, "optimum_model": true, "generation": {"top_k": 5}}}}`,
		"b/1/model.onnx": "b", "b/labels.txt": "\uFEFFcat\r\ndog\r\n", "b/config.pbtxt": `
			max_batch_size: 16
			output [{ name: "y", data_type: TYPE_FP32, dims: [2], label_filename: "labels.txt" }]
			dynamic_batching { max_queue_delay_microseconds: 100 preferred_batch_size: [4, 8] }
			instance_group [{ count: 2, kind: KIND_CPU }]
			parameters { key: "execution_mode" value { string_value: "1" } }`,
	})
	h.options.Task, h.options.Device, h.options.DType = "auto", "cuda", "fp16"
	require.NoError(t, h.started().StartupError())

	a := h.spec("a")
	assert.Equal(t, []any{"translation_en_to_de", "cuda:1", "fp16", 8, false, 5 * time.Millisecond, "pd"},
		[]any{a.Task, a.Device, a.DType, a.MaxBatchSize, a.BatchByRows, a.MaxBatchTime, a.ContentType})
	assert.Equal(t, v2.Parameters{"optimum_model": true, "generation": map[string]any{"top_k": int64(5)}}, a.Extra)
	assert.Equal(t, []v2.TensorMetadata{{Name: "x", Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": "str"}}}, a.Inputs)
	b := h.spec("b")
	assert.Equal(t, []any{"model.onnx", "cpu", 16, true, 100 * time.Microsecond}, []any{b.File, b.Device, b.MaxBatchSize, b.BatchByRows, b.MaxBatchTime})
	assert.Equal(t, map[string][]string{"y": {"cat", "dog"}}, b.Labels)

	loaded := h.Models()
	assert.Equal(t, "transformers", loaded[0].Info.Platform)
	assert.Equal(t, []string{"cache_enabled", "parameters.environment_tarball", "parameters.extra.optimum_model"}, loaded[0].Ignored)
	assert.Equal(t, []string{"parameters.execution_mode", "instance_group[0].count"}, loaded[1].Ignored)
	assert.Contains(t, h.logged(), "cache_enabled, parameters.environment_tarball, parameters.extra.optimum_model")
}

// Each case runs with and without a file outside, and must say the same.
func TestNothingOutsideIsReadOrRevealed(t *testing.T) {
	const settings = "m/model-settings.json"
	for name, content := range map[string]files{
		"a relative uri":   {settings: `{"parameters": {"uri": "../../secret/model.onnx"}}`},
		"an absolute uri":  {settings: `{"parameters": {"uri": "OUTSIDE/secret"}}`},
		"a file uri":       {settings: `{"parameters": {"uri": "file://OUTSIDE/secret"}}`},
		"pretrained_model": {settings: `{"parameters": {"extra": {"pretrained_model": "../../secret"}}}`},
		"a uri via a link": {settings: `{"parameters": {"uri": "out/secret"}}`, "m/out": "-> ../.."},
		"a linked graph":   {"m/model.onnx": "-> ../../secret/model.onnx"},
		"linked settings":  {settings: "-> ../../secret/model.onnx"},
		"a linked folder":  {"m": "-> ../secret"},
		"a runtime's file": {settings: `{"parameters": {"extra": {"file": "../../secret/model.onnx"}}}`, "m/model.onnx": "a"},
		"a name":           {settings: `{"name": "../secret"}`, "m/model.onnx": "a"},
		"a version":        {settings: `{"parameters": {"version": "../../secret"}}`, "m/model.onnx": "a"},
		"a graph's name":   {"m/config.pbtxt": `default_model_filename: "../../../secret/model.onnx"`, "m/1/model.onnx": "a"},
		"a label file":     {"m/config.pbtxt": `output { name: "y" data_type: TYPE_FP32 label_filename: "../../secret/model.onnx" }`, "m/1/model.onnx": "a"},
	} {
		t.Run(name, func(t *testing.T) {
			var messages []string
			for _, present := range []bool{false, true} {
				h := newHarness(t, nil)
				outside := filepath.Dir(h.dir)
				for file, text := range content {
					h.write(files{file: strings.ReplaceAll(text, "OUTSIDE", outside)})
				}
				if present {
					h.write(files{"../secret/model.onnx": "the secret"})
				}
				require.Error(t, h.started().StartupError())
				assert.Empty(t, h.Models())
				assert.Zero(t, h.hubOpens.Load())
				messages = append(messages, strings.ReplaceAll(h.StartupError().Error(), outside, ""))
			}
			assert.Equal(t, messages[0], messages[1])
		})
	}
}

func TestCallersCannotNameOtherModels(t *testing.T) {
	h := newHarness(t, files{"m/model.onnx": "a", "../secret/model.onnx": "b"}).started()
	for _, name := range []string{"../secret", h.path("../secret"), "org/model", "gpt2", "m/", "", "m\x00"} {
		requireKind(t, v2.NotFound, h.load(name), "is not in the repository, which holds m")
	}
	for _, key := range []string{"config", "file:1/model.onnx"} {
		requireKind(t, v2.Invalid, h.LoadModel(t.Context(), "m", v2.Parameters{key: "x"}), key)
	}
	assert.Zero(t, h.hubOpens.Load())
	assert.EqualValues(t, 1, h.loads.Load())
}

func TestAnAbsoluteURIMayUseEitherSpellingOfTheRepository(t *testing.T) {
	h := newHarness(t, files{"release/w/model.onnx": "a", "current": "-> release"})
	h.write(files{
		"release/a/model-settings.json": `{"parameters": {"uri": "` + h.path("current/w") + `"}}`,
		"release/b/model-settings.json": `{"parameters": {"uri": "` + h.path("release/w/model.onnx") + `"}}`,
	})
	assert.Equal(t, files{"a": "a", "b": "a"}, h.sources("current").started().served())
}

func TestLoadingWritesNothingToTheFolder(t *testing.T) {
	h := newHarness(t, files{"config.json": "a"})
	before, err := os.Stat(h.dir)
	require.NoError(t, err)
	assert.Equal(t, "a", h.started().answer("top"))
	after, err := os.Stat(h.dir)
	require.NoError(t, err)
	assert.Equal(t, before.ModTime(), after.ModTime())
	assert.Zero(t, h.hubOpens.Load())
}

// huggingface_hub keeps large files once for all repositories, and links each one's blob there.
func TestACacheWithSharedBlobsLoads(t *testing.T) {
	for _, source := range []string{".", "models--org--m", "models--org--m/snapshots/abc"} {
		h := newHarness(t, files{
			"blobs/ff/ff01":                           "shared",
			"models--org--m/blobs/etag":               "-> ../../blobs/ff/ff01",
			"models--org--m/refs/main":                "abc",
			"models--org--m/snapshots/abc/model.onnx": "-> ../../blobs/etag",
		})
		h.options.Sources = []string{h.path(source)}
		require.NoError(t, h.started().StartupError(), source)
		assert.Equal(t, files{"m": "shared"}, h.served(), source)
	}
}
