package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// protoFalse is how the text format spells false.
var protoFalse = []string{"false", "f", "0"}

// appliedParameters are those that readParameters itself reads.
var appliedParameters = []string{"task", "dtype", "device", "intra_op_thread_count", "gpu_mem_limit"}

// harmlessBackendParameters are the others of Triton's core and its onnxruntime backend.
var harmlessBackendParameters = []string{
	// Threads, and which calls share a run.
	"execution_mode", "inter_op_thread_count", "TRITON_BATCH_STRATEGY_PATH",
	// How memory is kept.
	"enable_mem_arena", "enable_mem_pattern", "arena_extend_strategy",
	"memory.enable_memory_arena_shrinkage", "session.use_device_allocator_for_initializers",
	// How CUDA goes about the same work.
	"cudnn_conv_algo_search", "do_copy_in_default_stream",
}

// passOverOtherFields gives a fate to the fields of ModelConfig that no reader applies.
func passOverOtherFields(top *object) {
	top.refuse("ensemble_scheduling", `set platform: "ensemble" and no backend, or remove it`)
	top.refuse("sequence_batching", "make the state an input and an output, and remove it")
	top.refuse("batch_input", "have callers send that input, and remove it")
	top.refuse("batch_output", "give the output a row for each input row, and remove it")
	top.refuse("cc_model_filenames", "name one graph with default_model_filename, and remove it")
	top.refuse("runtime", "remove it to run the graph on ONNX Runtime", "libtriton_onnxruntime.so")
	top.child("model_operations").refuse("op_library_filename", "export the model without custom operators, and remove it")
	top.child("model_repository_agents").refuse("agents", "check or decrypt the files beforehand, and remove it")
	// Speed, metrics, and a cache of answers.
	top.harmless("optimization", "model_warmup", "metric_tags", "model_metrics", "response_cache")
	// Any model answers on a stream here.
	top.harmless("model_transaction_policy")
}

var errUnknownField = errors.New("Triton's model configuration has no such field") //nolint:staticcheck // It starts with a name.

// firstUnknown fails, as Triton does, for a field that has no fate.
func (o *object) firstUnknown() error {
	for _, key := range slices.Sorted(maps.Keys(o.unread)) {
		if !slices.Contains(o.harmlessKeys, key) {
			if err := checkSpelling(o.prefix+key, key, o.harmlessKeys); err != nil {
				return err
			}
			return fmt.Errorf("%s%.80s: %w; remove it", o.prefix, key, errUnknownField)
		}
	}
	for _, child := range o.children {
		if err := child.firstUnknown(); err != nil {
			return err
		}
	}
	return nil
}
