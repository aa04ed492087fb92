package onnx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/setting"
)

// session is what mlserver_onnx's settings say of ONNX Runtime's session.
type session struct {
	sessionThreads int
	configEntries  map[string]string
	// passedOver names the harmless keys that are set.
	passedOver []string
}

// sessionOptions are the attributes of Python's onnxruntime.SessionOptions.
var sessionOptions = keys.Table{
	Applied: []string{"intra_op_num_threads"},
	Harmless: []string{
		// How the same work is ordered and fused.
		"execution_mode", "execution_order", "graph_optimization_level", "inter_op_num_threads", "use_per_session_threads",
		"use_deterministic_compute",
		// How memory is kept.
		"enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse",
		// What the library writes down.
		"enable_profiling", "profile_file_prefix", "optimized_model_filepath", "log_severity_level", "log_verbosity_level", "logid",
	},
}

const noFallbackEntry = "session.disable_cpu_ep_fallback"

// configEntries leaves out those that read or write files, among the many that the library has.
var configEntries = keys.Table{
	Applied: []string{
		noFallbackEntry, "optimization.enable_gelu_approximation", "optimization.disable_specified_optimizers",
		"session.disable_quant_qdq", "session.disable_double_qdq_remover", "session.enable_quant_qdq_cleanup", "session.qdqisint8allowed",
		"session.x64quantprecision", "session.qdq_matmulnbits_accuracy_level", "mlas.enable_gemm_fastmath_arm64_bfloat16",
	},
	Harmless: []string{
		// Threads and memory.
		"session.intra_op.allow_spinning", "session.inter_op.allow_spinning", "session.force_spinning_stop", "session.dynamic_block_base",
		"session.intra_op_thread_affinities", "session.disable_prepacking", "session.use_env_allocators",
		"session.use_device_allocator_for_initializers",
		// Numbers under 1e-38.
		"session.set_denormal_as_zero",
	},
}

// readKeys returns the applied members of an object, as text.
func (s *session) readKeys(name string, value any, table keys.Table) (members map[string]string, err error) {
	if err := setting.ProviderOptions(&members)(value); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if !table.Has(key) {
			return nil, fmt.Errorf("must not have %.80q, which is not supported", key)
		}
		if slices.Contains(table.Harmless, key) {
			s.passedOver = append(s.passedOver, name+"."+key)
			delete(members, key)
		}
	}
	return members, nil
}

func (s *session) readOptions(value any) error {
	options, err := s.readKeys("session_options", value, sessionOptions)
	// Zero asks for the default.
	if threads := options["intra_op_num_threads"]; threads != "" && threads != "0" {
		return setting.Threads(&s.sessionThreads)(threads)
	}
	return err
}

func (s *session) readConfigEntries(value any) (err error) {
	s.configEntries, err = s.readKeys("session_config_entries", value, configEntries)
	return err
}

func (s *session) sessionConfig(device ort.Device) map[string]string {
	config := maps.Clone(s.configEntries)
	if !device.CUDA {
		delete(config, noFallbackEntry)
	}
	return config
}
