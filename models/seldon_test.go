package models

import (
	"maps"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// asTheAgentCopies lays an artifact out as Seldon Core 2's agent does for a server of the type mlserver.
func asTheAgentCopies(artifact files, implementation, uri string) files {
	laidOut := files{"iris_1/1/model-settings.json": `{"name":"iris_1","implementation":"` + implementation + `","parameters":{"uri":"` + uri + `","version":"1"}}`}
	for name, content := range artifact {
		laidOut["iris_1/1/"+name] = content
	}
	return laidOut
}

func TestATritonFolderKeepsItsConfigUnderSeldonsAgent(t *testing.T) {
	const config = `name: "iris" max_batch_size: 8 output { name: "p" data_type: TYPE_FP32 dims: 2 label_filename: "labels.txt" } `
	for name, test := range map[string]struct {
		artifact, want files
		uri            string
	}{
		"the latest version":        {files{"config.pbtxt": config, "1/model.onnx": "old", "3/model.onnx": "new"}, files{"iris_1/3": "new"}, ""},
		"its own folder as the uri": {files{"config.pbtxt": config, "1/model.onnx": "a"}, files{"iris_1/1": "a"}, "./"},
		"a version policy": {
			files{"config.pbtxt": config + "version_policy { specific { versions: 2 } }", "2/model.onnx": "old", "3/model.onnx": "new"}, files{"iris_1/2": "old"}, "",
		},
		"no versions":            {files{"config.pbtxt": config, "model.onnx": "a"}, files{"iris_1/1": "a"}, ""},
		"a uri into one version": {files{"config.pbtxt": config, "2/model.onnx": "old", "3/model.onnx": "new"}, files{"iris_1/1": "old"}, "./2/model.onnx"},
	} {
		t.Run(name, func(t *testing.T) {
			test.artifact["labels.txt"] = "cat\ndog\n"
			h := newHarness(t, asTheAgentCopies(test.artifact, "", test.uri)).started()
			assert.Equal(t, test.want, h.served())
			assert.Equal(t, 8, h.spec("iris_1").MaxBatchSize)
			assert.Equal(t, map[string][]string{"p": {"cat", "dog"}}, h.spec("iris_1").Labels)
			assert.NotContains(t, h.logged(), "WARN")
		})
	}
	t.Run("the model's folder as the source", func(t *testing.T) {
		h := newHarness(t, asTheAgentCopies(files{"config.pbtxt": "max_batch_size: 8", "2/model.onnx": "a"}, "", ""))
		h.options.Sources = []string{h.path("iris_1")}
		assert.Equal(t, files{"iris_1/2": "a"}, h.started().served())
	})
	t.Run("a field that is refused", func(t *testing.T) {
		h := newHarness(t, nil).started()
		h.write(asTheAgentCopies(files{"config.pbtxt": "sequence_batching { direct {} }", "1/model.onnx": "a"}, "", ""))
		assert.ErrorContains(t, h.load("iris_1"), "config.pbtxt: sequence_batching")
	})
}

func TestMLflowsModelsUnderSeldonsAgent(t *testing.T) {
	const (
		graph   = "flavors:\n  onnx: {data: model.onnx, providers: [CUDAExecutionProvider, CPUExecutionProvider]}\n"
		saved   = graph + "  python_function: {data: model.onnx, loader_module: mlflow.onnx, env: {conda: conda.yaml}}\n"
		columns = `signature: {inputs: '[{"type": "float", "name": "a"}, {"type": "float", "name": "b"}]'}`
		tensor  = `signature: {inputs: '[{"type": "tensor", "tensor-spec": {"dtype": "float32", "shape": [-1, 4]}}]'}`
	)
	load := func(artifact files) (*harness, error) {
		h := newHarness(t, nil).started()
		artifact["model.onnx"] = "a"
		h.write(asTheAgentCopies(artifact, "mlserver_mlflow.MLflowRuntime", "./"))
		return h, h.load("iris_1")
	}
	for mlmodel, contentType := range map[string]string{saved: "", saved + columns: "pd", saved + tensor: "np"} {
		h, err := load(files{"MLmodel": mlmodel})
		require.NoError(t, err)
		assert.Equal(t, files{"iris_1/1": "a"}, h.served())
		assert.Equal(t, []string{"model.onnx", contentType}, []string{h.spec("iris_1").File, h.spec("iris_1").ContentType})
	}
	for mlmodel, cause := range map[string]string{
		"flavors: {sklearn: {pickled_model: model.pkl}, python_function: {loader_module: mlflow.sklearn}}": `"python_function, sklearn" and needs Python`,
		graph + "  python_function: {loader_module: mlflow.pyfunc.model}":                                  "needs Python",
		"flavors: {onnx: {data: ../../other.onnx}}":                                                        "a file in the model's folder",
		"flavors: [": "MLmodel, which MLflow saves with a model: yaml",
	} {
		_, err := load(files{"MLmodel": mlmodel})
		assert.ErrorContains(t, err, cause)
	}
	_, err := load(files{})
	assert.ErrorContains(t, err, "MLmodel, which MLflow saves with a model")
}

var hasNoEffect = regexp.MustCompile(`top/(\S+) has no effect|have no effect here.* settings=(\S+)`)

func TestEachSettingsFileAppliesOrIsReported(t *testing.T) {
	triton := func(more files) files {
		all := files{"m/config.pbtxt": "max_batch_size: 2", "m/2/model.onnx": "a"}
		maps.Copy(all, more)
		return all
	}
	for name, test := range map[string]struct {
		files    files
		sources  []string
		reported []string
	}{
		"all in their places":    {files: triton(files{"settings.json": "{}", "m/2/model-settings.json": "{}", "n/model.onnx": "b", "n/model-settings.json": "{}"})},
		"an older version's":     {files: triton(files{"m/1/model.onnx": "b", "m/1/model-settings.json": `{"name": "old"}`})},
		"the agent's two copies": {files: triton(files{"m/model-settings.json": `{"name": "a"}`, "m/2/model-settings.json": `{"name": "a"}`})},
		"a config in a version":  {files: files{"m/1/model.onnx": "a", "m/1/config.pbtxt": "max_batch_size: 2"}, reported: []string{"m/1/config.pbtxt"}},
		"a second config":        {files: triton(files{"m/2/config.pbtxt": "max_batch_size: 4"}), reported: []string{"m/2/config.pbtxt"}},
		"settings that a version's replace": {
			files: triton(files{"m/model-settings.json": `{"platform": "p"}`, "m/2/model-settings.json": "{}"}), reported: []string{"m/model-settings.json"},
		},
		"a uri beside versions": {files: triton(files{"m/model-settings.json": `{"parameters": {"uri": "other.onnx"}}`}), reported: []string{"parameters.uri"}},
		"a config where the uri leads": {
			files:    files{"m/model-settings.json": `{"parameters": {"uri": "files"}}`, "m/files/model.onnx": "a", "m/files/config.pbtxt": ""},
			reported: []string{"m/files/config.pbtxt"},
		},
		"names that are nearly right": {
			files:    files{"m/model.onnx": "a", "m/Config.pbtxt": "", "m/model_settings.json": "{}", "m/settings.json": "{}"},
			reported: []string{"m/Config.pbtxt", "m/model_settings.json", "m/settings.json"},
		},
		"a second source's": {
			files:   files{"m/model.onnx": "a", "m/settings.json": "{}", "n/model.onnx": "b", "n/settings.json": "{}"},
			sources: []string{"m", "n"}, reported: []string{"n/settings.json"},
		},
		"beside a file that is the source": {
			files: files{"m.onnx": "a", "model-settings.json": "{}"}, sources: []string{"m.onnx"}, reported: []string{"model-settings.json"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, test.files)
			if test.sources != nil {
				h.options.Sources = nil
			}
			for _, source := range test.sources {
				h.options.Sources = append(h.options.Sources, h.path(source))
			}
			require.NoError(t, h.started().StartupError())
			var reported []string
			for _, match := range hasNoEffect.FindAllStringSubmatch(h.logged(), -1) {
				reported = append(reported, match[1]+match[2])
			}
			assert.Equal(t, test.reported, reported)
		})
	}
}
