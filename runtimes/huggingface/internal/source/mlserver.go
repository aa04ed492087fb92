package source

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/setting"
	v2 "github.com/ortserve/ortserve/v2"
)

// mlserverSettings are those of MLServer's Hugging Face runtime that the
// repository leaves to this one.
type mlserverSettings struct {
	prefersExport  bool
	framework      string
	interOpThreads int
	// modelKwargs would go to transformers' from_pretrained.
	modelKwargs map[string]any
}

// refusedKwargs choose other weights than the ones that we would load. Each has its fix.
var refusedKwargs = map[string]string{
	"quantization_config": "use load_in_8bit or load_in_4bit in its place",
	"gguf_file":           "use a repository with safetensors weights",
	"variant":             "rename that variant's weights to " + WeightsFile,
	"subfolder":           "download that folder, and name it in pretrained_model",
	"config":              "put the keys to change in model_kwargs itself",
	"generation_config":   "put its keys under generation",
	"state_dict":          "save those weights with save_pretrained, and serve that folder",
	"key_mapping":         "save the model again with save_pretrained, and serve that folder",
	"adapter_kwargs":      "merge the adapter into the model, and serve the result",
}

var (
	dtypeKwargs = []string{"dtype", "torch_dtype", "load_in_8bit", "load_in_4bit"}
	// loaderKwargs steer how PyTorch fetches and loads a model.
	loaderKwargs = []string{
		"adapter_name", "allow_all_kernels", "attn_implementation", "cache_dir", "code_revision", "device_map", "device_mesh", "disable_mmap",
		"distributed_config", "experts_implementation", "export", "force_download", "from_flax", "from_tf", "ignore_mismatched_sizes",
		"kernel_config", "local_files_only", "low_cpu_mem_usage", "max_memory", "offload_buffers", "offload_folder", "offload_state_dict",
		"provider", "provider_options", "proxies", "resume_download", "token", "tp_plan", "tp_size", "trust_remote_code", "use_auth_token",
		"use_flash_attention_2", "use_io_binding", "use_kernels", "use_merged", "use_safetensors", "weights_only",
	}
)

func (m *mlserverSettings) readFramework(value any) error {
	if m.framework = fmt.Sprint(value); !slices.Contains([]string{"", "pt", "tf"}, m.framework) {
		return errors.New("must be pt or tf")
	}
	return nil
}

// checkKwargs names keys alone, since a value may be a token.
func (m *mlserverSettings) checkKwargs() error {
	for _, key := range slices.Sorted(maps.Keys(refusedKwargs)) {
		if isAskedFor(m.modelKwargs[key]) {
			return v2.Errorf(v2.Invalid, "setting model_kwargs.%s is not supported; %s", key, refusedKwargs[key])
		}
	}
	matter := slices.Concat(dtypeKwargs, slices.Collect(maps.Keys(refusedKwargs)), arch.GenerationKeys.Applied)
	for _, key := range slices.Sorted(maps.Keys(m.modelKwargs)) {
		if meant := nearmiss.Of(key, matter); meant != "" && !arch.GenerationKeys.Has(key) && !strings.HasPrefix(key, "_") {
			return v2.Errorf(v2.Invalid, "model_kwargs.%s: no such setting (did you mean %s?); rename or remove it", key, meant)
		}
	}
	return nil
}

func isAskedFor(value any) bool {
	var asked bool
	return value != nil && value != "" && (setting.Bool(&asked)(value) != nil || asked)
}

// WishedDType is the precision that model_kwargs asks for, if any.
func (m *mlserverSettings) WishedDType() string {
	switch {
	case isAskedFor(m.modelKwargs["load_in_8bit"]):
		return "int8"
	case isAskedFor(m.modelKwargs["load_in_4bit"]):
		return "int4"
	}
	wish, _ := cmp.Or(m.modelKwargs["dtype"], m.modelKwargs["torch_dtype"]).(string)
	return wish
}

// applyKwargs lets model_kwargs replace the model's configuration and its
// generation defaults, as from_pretrained does.
func (s *Model) applyKwargs(kwargs map[string]any) {
	s.GenerationKwargs = map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(kwargs)) {
		switch value := kwargs[key]; {
		case slices.Contains(dtypeKwargs, key), refusedKwargs[key] != "":
		case arch.SteersGeneration(key):
			s.GenerationKwargs[key] = value
		case slices.Contains(loaderKwargs, key):
			s.unusedKwargs = append(s.unusedKwargs, key)
		default:
			if _, isConfigured := s.Config[key]; !isConfigured {
				s.addedKwargs = append(s.addedKwargs, key)
			}
			s.Config[key] = value
			s.ConfigText += fmt.Sprintf("\n%s=%#v", key, value)
		}
	}
}

// ReportUnused names each of MLServer's settings that has no effect.
func (s *Model) ReportUnused(generates bool, logger *slog.Logger) {
	unused := s.unusedKwargs
	if !generates {
		unused = slices.AppendSeq(slices.Clip(unused), maps.Keys(s.GenerationKwargs))
	}
	for _, key := range slices.Sorted(slices.Values(unused)) {
		setting.Report(logger, "model_kwargs."+key, "it has no meaning for this model on ONNX Runtime")
	}
	if len(s.addedKwargs) > 0 {
		logger.Warn("model_kwargs adds keys that config.json lacks; they have effect only if the architecture has such options", "keys", s.addedKwargs)
	}
	if s.Settings.framework == "tf" {
		setting.Report(logger, "framework", "the model runs on ONNX Runtime, from its PyTorch weights or an ONNX export")
	}
	if s.Settings.interOpThreads > 1 {
		setting.Report(logger, "inter_op_threads", "operators run one at a time, each on intra_op_threads threads")
	}
	if s.Spec.MaxBatchSize > 1 || s.Spec.MaxBatchTime > 0 {
		setting.Report(logger, "max_batch_size, max_batch_time", "text models always batch, and never wait for a batch to fill; max_sequences caps one")
	}
}
