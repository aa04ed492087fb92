package main

import (
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/models/server"
)

func settled(t *testing.T, arguments string) (*serveFlags, error) {
	f := &serveFlags{modelFlags: modelFlags{Options: server.DefaultOptions()}}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetNormalizeFunc(dashesForUnderscores)
	f.register(flags)
	require.NoError(t, flags.Parse(strings.Fields(arguments)))
	require.Empty(t, flags.Args())
	return f, f.kserve.settle(&f.Options)
}

func TestOtherServersArgumentsApply(t *testing.T) {
	f, err := settled(t, "--model_name=a --max-context=5 --model_id org/m --model_revision=v1 --tokenizer_revision=v1 --max_model_len 2K --served-model-name=b "+
		"--max-num-seqs 3 --no-fast-paths=device_picks --enforce-eager --no-enable-prefix-caching --gpu_memory_utilization 0.5")
	require.NoError(t, err)
	sources, err := f.kserve.sources(nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"b=org/m@v1"}, sources)
	o := f.HuggingFace
	assert.Equal(t, []any{2048, 3, 0, 0.5, "device_picks,cuda_graphs"}, []any{o.MaxContext, o.MaxSequences, o.PrefixTokens, o.DeviceShare, o.NoFastPaths.String()})
	assert.Empty(t, f.kserve.foreign.ignored)
}

func TestOnlyItsOwnArgumentsMakeModelsAnswerAsKServesRuntime(t *testing.T) {
	for arguments, want := range map[string]bool{
		"--model_name=a --model_dir=/mnt/models --task=fill_mask --max_model_len=8": false,
		"--backend=auto": true, "--backend=auto --backend=vllm": false, "--return_probabilities": true, "--disable_lower_case": true,
	} {
		f, err := settled(t, arguments)
		require.NoError(t, err)
		assert.Equal(t, want, f.HuggingFace.KServe.Predictions.ByDefault, arguments)
	}
}

func TestHarmlessArgumentsAreReported(t *testing.T) {
	f, err := settled(t, "--workers 2 --enable_docs_url True --trust_remote_code --tensor-parallel-size=2 --tensor-parallel-size=1 "+
		"--model_dir=/mnt/models --model_revision=v1 --backend=huggingface --served_model_name=b")
	require.NoError(t, err)
	var log strings.Builder
	f.kserve.foreign.report(f.newLogger(&log))
	for _, name := range []string{"workers", "enable-docs-url", "trust-remote-code", "tensor-parallel-size", "model-revision", "served-model-name"} {
		assert.Contains(t, log.String(), "argument=--"+name+" ")
	}
	assert.Empty(t, f.kserve.name)
}

func TestArgumentsThatWouldChangeAnswersAreRefused(t *testing.T) {
	for arguments, want := range map[string]string{
		"--tensor_parallel_size=2":                   "--tensor-parallel-size is not supported: a model runs on one device",
		"--lora-modules=a=b":                         "give each adapter as a source",
		"--quantization awq":                         "--dtype int8",
		"--predictor_host=triton":                    "--predictor-host",
		"--model_id=org/m --tokenizer_revision=v2":   "pretrained_tokenizer",
		"--model_id=org/m@v1 --model_revision=v2":    "give one of them",
		"--return_probabilities --return_raw_logits": "exclude each other",
	} {
		_, err := settled(t, arguments)
		assert.ErrorContains(t, err, want, arguments)
	}
}

func TestTheManualHasEveryHiddenFlag(t *testing.T) {
	page, err := os.ReadFile(moduleRoot + "docs/reference/kserve.md")
	require.NoError(t, err)
	newServeCommand().Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden && !strings.Contains(dashed(string(page)), "`--"+flag.Name+"`") {
			t.Errorf("docs/reference/kserve.md lacks --%s", flag.Name)
		}
	})
}
