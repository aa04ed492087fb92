package huggingface

import (
	"bytes"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func withKwargs(files folder, kwargs string) runtimes.Spec {
	return runtimes.Spec{Files: files, Device: "cpu", Extra: v2.Parameters{"model_kwargs": kwargs}}
}

func TestSettingsThatWouldChangeTheModelAreRefusedByName(t *testing.T) {
	for want, extra := range map[string]v2.Parameters{
		"model_kwargs.quantization_config is not supported": {"model_kwargs": `{"quantization_config": {}}`},
		"model_kwargs.subfolder is not supported":           {"model_kwargs": `{"subfolder": "best"}`},
		"model_kwargs.config is not supported":              {"model_kwargs": `{"config": "org/other"}`},
		"did you mean torch_dtype?":                         {"model_kwargs": `{"torch_dtyp": "float16"}`},
		"did you mean max_new_tokens?":                      {"model_kwargs": `{"max_new_token": 3}`},
		"framework is jax, but must be pt or tf":            {"framework": "jax"},
		"intra_op_threads is -1, but must be a whole":       {"intra_op_threads": int64(-1)},
		"optimum_model is maybe, but must be true or false": {"optimum_model": "maybe"},
	} {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: tiny("llama"), Extra: extra})
		require.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err))
	}
}

func TestSettingsWithNoEffectAreReportedByName(t *testing.T) {
	var log bytes.Buffer
	host := orttest.Host(t)
	host.Logger = slog.New(slog.NewTextHandler(&log, nil))
	spec := withKwargs(tiny("llama"), `{"torch_dtype": "float64", "token": "not-for-the-log", "low_cpu_mem_usage": true, "load_in_8bit": false, "rope_speed": 1}`)
	spec.Extra["framework"], spec.Extra["inter_op_threads"], spec.Extra["intra_op_threads"] = "tf", "4", "1"
	spec.MaxBatchSize, spec.MaxBatchTime = 8, time.Second
	loadOn(t, host, spec)
	for _, name := range []string{"model_kwargs.torch_dtype", "model_kwargs.token", "model_kwargs.low_cpu_mem_usage", "framework", "inter_op_threads"} {
		assert.Contains(t, log.String(), "setting="+name)
	}
	assert.Contains(t, log.String(), "max_batch_size")
	assert.Contains(t, log.String(), "rope_speed")
	assert.NotContains(t, log.String(), "not-for-the-log")
	assert.NotContains(t, log.String(), "setting=intra_op_threads")
}

func TestModelKwargsSetPrecisionConfigAndDefaults(t *testing.T) {
	host, files := orttest.Host(t), tiny("llama")
	want := files.expected(t)[0]
	plain := loadOn(t, host, withKwargs(files, `{"max_new_tokens": 3}`))
	assert.Equal(t, want.Tokens[:3], tokenIDs(plain.one(t, v2.Parameters{"max_new_tokens": nil}, want.Prompt)))

	s, p, err := new(runtime).open(t.Context(), withKwargs(files, `{"torch_dtype": "torch.float16"}`))
	require.NoError(t, err)
	for dtype, want := range map[string]onnxpb.DataType{"auto": onnxpb.DataType_FLOAT16, "bf16": onnxpb.DataType_BFLOAT16, "fp32": 0} {
		target, err := subject{Model: s, pipeline: p, t: t}.chooseTarget(dtype, false)
		require.NoError(t, err)
		assert.Equal(t, want, target.Weights, dtype)
	}

	s, p, err = new(runtime).open(t.Context(), withKwargs(files, `{"torch_dtype": "bfloat16"}`))
	require.NoError(t, err)
	exact, err := subject{Model: s, pipeline: p, t: t}.chooseTarget("auto", false)
	require.NoError(t, err)
	assert.Zero(t, exact.Weights, "a stored wish keeps the answers that it had")

	// The cache on this host has the graph of the plain config.
	overridden := loadOn(t, host, withKwargs(files, `{"rope_theta": 10.0}`)).one(t, nil, want.Prompt)
	assert.Equal(t, load(t, files.edited(t, map[string]any{"rope_theta": 10})).one(t, nil, want.Prompt), overridden)
	assert.NotEqual(t, plain.one(t, nil, want.Prompt), overridden)
}

func TestAnotherModelsTokenizerReplacesTheOwn(t *testing.T) {
	files, want := tiny("llama").edited(t, nil), tiny("llama").expected(t)[0]
	for _, name := range []string{"tokenizer.json", "added_tokens.json"} {
		require.NoError(t, os.WriteFile(files.path(name), []byte("damaged"), 0o644))
	}
	host, spec, output := orttest.Host(t), runtimes.Spec{Files: files, Tokenizer: tiny("gpt2")}, folder(t.TempDir())
	assert.Equal(t, want.Tokens, tokenIDs(loadOn(t, host, spec).one(t, nil, want.Prompt)))

	require.NoError(t, New(host, Options{}).(runtimes.Preparer).Prepare(t.Context(), spec, string(output)))
	assert.Equal(t, want.Tokens, tokenIDs(load(t, output).one(t, nil, want.Prompt)))

	spec.Tokenizer = folder(t.TempDir())
	_, err := New(host, Options{}).Load(t.Context(), spec)
	assert.ErrorContains(t, err, "has no tokenizer files")
}
