package models

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

//nolint:misspell // The slips are the input.
func TestASlipInTheSettingsFailsTheLoad(t *testing.T) {
	inExtra := func(members string) string { return `{"parameters": {"extra": {` + members + `}}}` }
	for text, want := range map[string]string{
		inExtra(`"pretrained_modle": "org/m"`):            "parameters.extra.pretrained_modle: no such setting (did you mean pretrained_model?)",
		inExtra(`"generaton": {"top_k": 5}`):              "parameters.extra.generaton: no such setting (did you mean generation?)",
		inExtra(`"pretrained-tokenizer": "org/t"`):        "did you mean pretrained_tokenizer?",
		inExtra(`"task_sufix": "_en_to_de"`):              "did you mean task_suffix?",
		inExtra(`"handlers": "none"`):                     "did you mean handler?",
		inExtra(`"model_kwarg": {"revision": "v2"}`):      "did you mean model_kwargs?",
		inExtra(`"model_kwargs": {"revison": "v2"}`):      "parameters.extra.model_kwargs.revison: no such setting (did you mean revision?)",
		`{"paramters": {"uri": "."}}`:                     "did you mean parameters?",
		`{"Name": "a"}`:                                   "did you mean name?",
		`{"maxBatchSize": 8}`:                             "did you mean max_batch_size?",
		`{"parameters": {"extras": {"task": "a"}}}`:       "parameters.extras: no such setting (did you mean extra?)",
		`{"inputs": [{"nmae": "x", "datatype": "BOOL"}]}`: "inputs[0].nmae: no such setting (did you mean name?)",
		`{"inputs": [{"name": "x", "datatype": "BYTES", "parameters": {"contenttype": "base64"}}]}`: "did you mean content_type?",
		`{"parameters": {"content_type": "PD"}}`:                                                    `parameters.content_type is "PD", but must be spelt pd`,
		`{"uri": "./other"}`:                                                                        "did you mean parameters.uri?",
		`{"extra": {"task": "fill-mask"}}`:                                                          "did you mean parameters.extra?",
		`{"parameters": {"pretrained_model": "org/m"}}`:                                             "did you mean parameters.extra.pretrained_model?",
		`{"generation": {"top_k": 5}}`:                                                              "did you mean parameters.extra.generation?",
	} {
		h := newHarness(t, files{"m/config.json": "a", "m/model-settings.json": text}).started()
		assert.ErrorContains(t, h.StartupError(), want, text)
		assert.Zero(t, h.loads.Load(), text)
	}
}

func TestKeysThatAreNoSlipsAreReported(t *testing.T) {
	h := newHarness(t, files{"m/config.json": "a", "m/model-settings.json": `{
		"version": "v1.0.0", "versions": ["torch/2"], "_name": "old", "owner": "search",
		"parameters": {"format": "x", "extra": {"#task": "fill-mask", "generaton": null, "notes": "x"}}}`}).started()
	require.NoError(t, h.StartupError())
	assert.ElementsMatch(t, []string{
		"version", "versions", "_name", "owner", "parameters.format", "parameters.extra.#task", "parameters.extra.notes",
	}, h.Models()[0].Ignored)
}

//nolint:misspell // The slips are the input.
func TestASlipInAVariableIsRefused(t *testing.T) {
	for name, want := range map[string]string{
		"MLSERVER_MODEL_HUGGINGFACE_PRETRAINED_MODLE": "MLSERVER_MODEL_HUGGINGFACE_PRETRAINED_MODEL",
		"MLSERVER_MODEL_DIR":                          "MLSERVER_MODELS_DIR",
		"MLSERVER_MODEL_URL":                          "MLSERVER_MODEL_URI",
		"mlserver_http_port":                          "MLSERVER_HTTP_PORT",
	} {
		assert.ErrorContains(t, CheckVariables([]string{name + "=1"}), "did you mean "+want+"?")
	}
	assert.NoError(t, CheckVariables([]string{
		"MLSERVER_HTTP_PORT=1", "MLSERVER_MODEL_VERSIONS=[]", "MLSERVER_MODEL_DIR=", "MLSERVER_ENV_TARBALL=x", "MLSERVER_PATH=/opt", "HOST=a",
		// Kubernetes makes these for a service named mlserver.
		"MLSERVER_PORT=tcp://10.0.0.1:80", "MLSERVER_SERVICE_HOST=10.0.0.1", "MLSERVER_PORT_80_TCP_PORT=80",
	}))
}

func TestAHandlerIsNeverSkipped(t *testing.T) {
	h := newHarness(t, files{
		"beside/model.onnx": "a", "beside/handler.star": "",
		"above/1/model.onnx": "b", "above/handler.py": "",
		"off/model.onnx": "c", "off/handler.star": "", "off/model-settings.json": `{"parameters": {"extra": {"handler": "none"}}}`,
	}).started()
	assert.Equal(t, files{"off": "c"}, h.served())
	assert.ErrorContains(t, h.StartupError(), "beside has a handler.star, but models.Options.Handlers is not set")
	assert.ErrorContains(t, h.StartupError(), "above has a handler.py")
}

func TestModelsThatCannotLoadAreExplained(t *testing.T) {
	for name, test := range map[string]struct {
		source string
		files  files
		want   string
	}{
		"a GGUF file":   {"m/q4.gguf", files{"m/q4.gguf": "x"}, "q4.gguf is a model in GGUF, llama.cpp's format, which is not read here: serve the"},
		"a GGUF folder": {"m", files{"m/q4.gguf": "x"}, "m holds a model in GGUF"},
	} {
		h := newHarness(t, test.files).sources(test.source).started()
		assert.ErrorContains(t, h.StartupError(), test.want, name)
		assert.Zero(t, h.loads.Load(), name)
	}

	h := newHarness(t, files{"m/q4.gguf": "x", "m/config.json": "a", "whole/model.onnx": "b", "other/q8.gguf": "x"})
	h.hook(func(_ context.Context, spec runtimes.Spec) error {
		return map[string]error{"m": v2.Errorf(v2.Invalid, "no weights")}[spec.Name]
	})
	assert.Regexp(t, `^model "m" failed to load: .* in GGUF.*\(no weights\)$`, h.started().StartupError().Error())
	assert.Equal(t, files{"whole": "b"}, h.served())
	assert.Contains(t, h.logged(), "other holds a model in GGUF")
}

func TestModelKwargsChooseTheDeviceAndOneRevision(t *testing.T) {
	with := func(model, kwargs string) string {
		return `{"parameters": {"extra": {"pretrained_model": "` + model + `", "model_kwargs": ` + kwargs + `}}}`
	}
	h := newHarness(t, files{
		"map/model-settings.json":      with("org/m", `{"device_map": {"": 1}}`),
		"provider/model-settings.json": with("org/m", `{"provider": "CUDAExecutionProvider"}`),
		"two/model-settings.json":      with("org/m@v1", `{"revision": "v2"}`),
	}).started()
	assert.Equal(t, []string{"cuda:1", "cuda"}, []string{h.spec("map").Device, h.spec("provider").Device})
	assert.ErrorContains(t, h.StartupError(), `model_kwargs.revision is "v2", but the model is org/m@v1`)
}
