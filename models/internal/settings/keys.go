package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
)

// table has every key of one of MLServer's classes of settings. Each is also a variable.
type table struct {
	prefix string
	// A reader applies or refuses each of read. The harmless cannot change an answer.
	read, harmless []string
}

var (
	serverKeys = table{
		prefix: "MLSERVER_",
		read: []string{
			"host", "http_port", "grpc_port", "metrics_port", "metrics_endpoint", "load_models_at_startup", "grpc_max_message_length",
			"server_name", "server_version", "debug", "use_structured_logging", "model_repository_implementation", "cors_settings",
		},
		harmless: []string{
			// Python's processes and environments, and a cache of answers.
			"parallel_workers", "parallel_workers_timeout", "environments_dir", "cache_enabled", "cache_size",
			// The folder on the command line replaces the first. Only a refused class takes the second.
			"model_repository_root", "model_repository_implementation_args",
			// Ways in.
			"root_path", "gzip_enabled", "kafka_enabled", "kafka_servers", "kafka_topic_input", "kafka_topic_output",
			// What the server says of itself.
			"extensions", "metrics_rest_server_prefix", "metrics_dir", "logging_settings", "tracing_server",
		},
	}
	modelKeys = table{
		prefix: "MLSERVER_MODEL_",
		read:   []string{"name", "implementation", "platform", "inputs", "outputs", "max_batch_size", "max_batch_time", "parameters"},
		// Metadata, Python's processes, and a cache of answers.
		harmless: []string{"versions", "parallel_workers", "warm_workers", "cache_enabled"},
	}
	parameterKeys = table{
		prefix: "MLSERVER_MODEL_",
		read:   []string{"uri", "version", "content_type", "extra"},
		// Python's environments and processes, and a choice that only other runtimes have.
		harmless: []string{"environment_path", "environment_tarball", "inference_pool_gid", "autogenerate_inference_pool_gid", "format"},
	}
	// huggingFaceKeys are in parameters.extra. The runtime reads those that this package does not.
	huggingFaceKeys = table{
		prefix: "MLSERVER_MODEL_HUGGINGFACE_",
		read: []string{
			"task", "task_suffix", "pretrained_model", "pretrained_tokenizer", "model_kwargs",
			"framework", "optimum_model", "device", "inter_op_threads", "intra_op_threads",
		},
	}
	// onnxKeys are in parameters.extra too. As variables, they are for mlserver_onnx's models alone.
	onnxKeys = table{
		prefix: "MLSERVER_MODEL_ONNX_",
		read:   []string{"providers", "provider_options", "session_options", "session_config_entries"},
		// Logging, and how CUDA's work is launched and awaited.
		harmless: []string{"run_options", "cuda_graph", "cuda_blocking_sync"},
	}
)

func (t table) keys() []string { return slices.Concat(t.read, t.harmless) }

func (t table) variable(key string) string { return t.prefix + strings.ToUpper(key) }

// fromVariables has the keys whose variables are set.
func (t table) fromVariables(getenv func(string) string) map[string]any {
	members := map[string]any{}
	for _, key := range t.keys() {
		if value := getenv(t.variable(key)); value != "" {
			members[key] = value
		}
	}
	return members
}

// CheckVariable fails if name is a slip for one of MLServer's variables that has an effect.
func CheckVariable(name string) error {
	// The shared start would make every name count as long.
	rest, isMLServers := strings.CutPrefix(strings.ToUpper(name), serverKeys.prefix)
	if !isMLServers {
		return nil
	}
	known := []string{"MODELS_DIR"}
	for _, t := range []table{serverKeys, modelKeys, parameterKeys, huggingFaceKeys, onnxKeys} {
		if slices.ContainsFunc(t.harmless, func(key string) bool { return t.variable(key) == serverKeys.prefix+rest }) {
			return nil
		}
		for _, key := range t.read {
			known = append(known, strings.TrimPrefix(t.variable(key), serverKeys.prefix))
		}
	}
	meant := nearmiss.Of(rest, known)
	if slices.Contains(known, rest) {
		meant = rest
	}
	if meant == "" || name == serverKeys.prefix+meant {
		return nil
	}
	return fmt.Errorf("%s: no such variable (did you mean %s%s?); rename or unset it", name, serverKeys.prefix, meant)
}
