package models

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
)

// startFromEnvironment starts as the command does when it has no arguments.
func (h *harness) startFromEnvironment(env map[string]string) ServerSettings {
	maps.Copy(h.env, env)
	var err error
	h.options.Sources, err = DefaultSources(h.options.Getenv)
	require.NoError(h.t, err)
	server, err := ReadServerSettings(h.options.Sources, h.options.Getenv)
	require.NoError(h.t, err)
	h.options.SkipStartupLoad = server.LoadModelsAtStartup != nil && !*server.LoadModelsAtStartup
	require.NoError(h.t, h.started().StartupError())
	return server
}

func TestSeldonCore2Agent(t *testing.T) {
	for serverType, download := range map[string]func(name, answer string) files{
		"mlserver": func(name, answer string) files {
			return files{name + "/1/iris.onnx": answer, name + "/1/model-settings.json": fmt.Sprintf(
				`{"name":%q,"parallel_workers":0,"implementation":"mlserver_onnx.OnnxModel","parameters":{"uri":"./iris.onnx","version":"1","extra":{}}}`, name)}
		},
		"triton": func(name, answer string) files {
			return files{name + "/1/model.onnx": answer, name + "/config.pbtxt": fmt.Sprintf("name:%q", name)}
		},
		"triton, with an artifact made for MLServer": func(name, answer string) files {
			return files{name + "/1/config.json": answer, name + "/1/model-settings.json": `{"name": "before"}`, name + "/config.pbtxt": fmt.Sprintf("name:%q", name)}
		},
	} {
		t.Run(serverType, func(t *testing.T) {
			h := newHarness(t, nil)
			server := h.startFromEnvironment(files{
				"MLSERVER_HTTP_PORT": "9000", "MLSERVER_GRPC_PORT": "9500", "MLSERVER_MODELS_DIR": h.dir,
				"MLSERVER_LOAD_MODELS_AT_STARTUP": "false", "MLSERVER_GRPC_MAX_MESSAGE_LENGTH": "1048576000",
			})
			assert.Equal(t, ServerSettings{
				HTTPPort: new(9000), GRPCPort: new(9500), LoadModelsAtStartup: new(false), MaxRequestBytes: new(int64(1048576000)),
			}, server)
			assert.True(t, h.ready())
			assert.Empty(t, h.index())

			h.write(download("iris_1", "first"))
			require.NoError(t, h.load("iris_1"))
			assert.Empty(t, h.Models()[0].Ignored)
			// The agent answers every 400 with a load and a retry.
			for range 10 {
				_, err := h.Infer(t.Context(), &v2.InferRequest{ModelName: "iris_1", Parameters: v2.Parameters{"do": "fail"}})
				requireKind(t, v2.Invalid, err)
				require.NoError(t, h.load("iris_1"))
			}
			assert.EqualValues(t, 1, h.loads.Load())

			// It evicts a model to make room, and reloads it on NOT_FOUND.
			require.NoError(t, h.unloadNow("iris_1"))
			_, err := h.ask("iris_1")
			requireKind(t, v2.NotFound, err)
			require.NoError(t, h.load("iris_1"))

			h.write(download("iris_2", "second"))
			require.NoError(t, h.load("iris_2"))
			assert.Equal(t, files{"iris_1/1": "first", "iris_2/1": "second"}, h.served())
			require.NoError(t, h.unloadNow("iris_1"))
			h.remove("iris_1")
			assert.Equal(t, []v2.IndexEntry{{Name: "iris_2", Version: "1", State: v2.StateReady}}, h.index())
			assert.Len(t, h.registry.Names(), 1, "old revisions must not pile up")

			// After its own restart it unloads what is left.
			require.NoError(t, h.UnloadModel(t.Context(), "iris_2", v2.Parameters{"unload_dependents": false}))
			assert.Zero(t, h.open.Load())
			assert.True(t, h.ready())
		})
	}
}

func TestSeldonCore1Environment(t *testing.T) {
	common := files{
		"MLSERVER_HTTP_PORT": "9000", "MLSERVER_GRPC_PORT": "9500", "MLSERVER_METRICS_PORT": "6000",
		"MLSERVER_METRICS_ENDPOINT": "/prometheus", "MLSERVER_MODEL_NAME": "classifier", "MLSERVER_MODEL_VERSION": "v1",
	}
	t.Run("a model at modelUri", func(t *testing.T) {
		h := newHarness(t, files{"iris.onnx": "a"})
		h.env["MLSERVER_MODEL_URI"] = h.dir
		assert.Equal(t, ServerSettings{HTTPPort: new(9000), GRPCPort: new(9500), MetricsPort: new(6000), MetricsEndpoint: new("/prometheus")},
			h.startFromEnvironment(common))
		assert.Equal(t, files{"classifier/v1": "a"}, h.served())
		assert.Equal(t, "a", h.answer("classifier"))
		assert.True(t, h.modelReady("classifier"))
		metadata, err := h.ModelMetadata(t.Context(), "classifier", "")
		require.NoError(t, err)
		assert.Equal(t, []string{"v1"}, metadata.Versions)
	})
	t.Run("a Hub model in the graph's parameters", func(t *testing.T) {
		h := newHarness(t, nil)
		h.env["MLSERVER_MODELS_DIR"] = h.dir
		h.env["MLSERVER_MODEL_IMPLEMENTATION"] = "mlserver_huggingface.HuggingFaceRuntime"
		h.env["PREDICTIVE_UNIT_PARAMETERS"] = `[{"name":"task","value":"text-generation","type":"STRING"},
			{"name":"pretrained_model","value":"distilgpt2","type":"STRING"},{"name":"optimum_model","value":"true","type":"BOOL"},
			{"name":"device","value":"-1","type":"INT"}]`
		h.startFromEnvironment(common)
		assert.Equal(t, files{"classifier/v1": "hub:distilgpt2"}, h.served())
		spec := h.spec("classifier")
		assert.Equal(t, []any{"text-generation", "cpu", v2.Parameters{"optimum_model": true}}, []any{spec.Task, spec.Device, spec.Extra})
	})
	t.Run("a settings file wins over the variables", func(t *testing.T) {
		h := newHarness(t, files{"model.onnx": "a", "model-settings.json": `{"name": "iris", "max_batch_size": 2}`, "settings.json": `{"http_port": 1111}`})
		maps.Copy(h.env, files{"MLSERVER_MODEL_URI": h.dir, "MLSERVER_MODEL_MAX_BATCH_SIZE": "9", "MLSERVER_MODEL_CONTENT_TYPE": "pd"})
		assert.Equal(t, new(1111), h.startFromEnvironment(common).HTTPPort)
		assert.Equal(t, files{"iris/v1": "a"}, h.served())
		assert.Equal(t, []any{2, "pd"}, []any{h.spec("iris").MaxBatchSize, h.spec("iris").ContentType})
	})
}

func TestKServeNamesItsModel(t *testing.T) {
	for name, test := range map[string]struct{ files, want files }{
		"a bare model":        {files{"config.json": "a"}, files{"service": "a"}},
		"a numbered model":    {files{"1/model.onnx": "a"}, files{"service/1": "a"}},
		"a Triton repository": {files{"iris/1/model.onnx": "a"}, files{"iris/1": "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, test.files)
			h.env["INFERENCE_SERVICE_NAME"] = "service"
			assert.Equal(t, test.want, h.started().served())
		})
	}
}

func TestDefaultSources(t *testing.T) {
	withSettings, bare := newHarness(t, files{"a/b/model-settings.json": "{}"}).dir, t.TempDir()
	for _, test := range []struct {
		env  files
		want string
	}{
		{files{"MLSERVER_MODELS_DIR": withSettings, "MLSERVER_MODEL_URI": "/uri", "HF_MODEL_DIR": "/hf"}, withSettings},
		{files{"MLSERVER_MODELS_DIR": bare, "MLSERVER_MODEL_URI": "/uri"}, "/uri"},
		{files{"MLSERVER_MODELS_DIR": bare, "HF_MODEL_ID": "org/m"}, bare},
		{files{"MLSERVER_MODEL_URI": "file:///uri", "HF_MODEL_DIR": "/hf"}, "/uri"},
		{files{"MLSERVER_MODEL_HUGGINGFACE_PRETRAINED_MODEL": "org/m"}, "org/m"},
		{files{"HF_MODEL_DIR": "/hf", "HF_MODEL_ID": "org/m"}, "/hf"},
		{files{"HF_MODEL_ID": "org/m", "HF_REVISION": "v2"}, "org/m@v2"},
		{files{"MODEL_INIT_MODE": "async"}, "/mnt/models"},
	} {
		sources, err := DefaultSources(func(key string) string { return test.env[key] })
		require.NoError(t, err)
		assert.Equal(t, []string{test.want}, sources, test.env)
	}
}

func TestServerSettings(t *testing.T) {
	h := newHarness(t, files{"settings.json": "\uFEFF" + `{"host": "0.0.0.0", "grpc_port": "9001", "metrics_endpoint": null,
		"debug": "False", "parallel_workers": 4, "kafka_enabled": false, "cors_settings": {"allow_origins": ["*", "localhost:3000", "null", "https://*.example.com"]}}`})
	h.env["MLSERVER_TRACING_SERVER"] = "collector"
	sources := []string{"org/model", h.path("absent"), h.path("settings.json"), "x=" + h.dir}
	server, err := ReadServerSettings(sources, h.options.Getenv)
	require.NoError(t, err)
	assert.Equal(t, ServerSettings{
		Host: new("0.0.0.0"), GRPCPort: new(9001), MetricsEndpoint: new(""), Debug: new(false),
		Ignored: []string{"MLSERVER_TRACING_SERVER", "cors_settings.allow_origins", "parallel_workers"},
	}, server)

	h.write(files{"settings.json": `{"http_port": 70000}`})
	_, err = ReadServerSettings(sources, h.options.Getenv)
	assert.ErrorContains(t, err, "settings.json: http_port is 70000, but must be a whole number from 0 to 65535")
	h.env["MLSERVER_GRPC_PORT"] = "abc"
	_, err = ReadServerSettings(nil, h.options.Getenv)
	assert.ErrorContains(t, err, "MLSERVER_GRPC_PORT")
}
