// Package dequantize reads a checkpoint that was saved with quantized weights as the
// floats that they stand for, which are those that transformers computes with.
package dequantize

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// Key is where config.json describes the quantization.
const Key = "quantization_config"

// WayForward ends the refusal of a quantized checkpoint.
const WayForward = "serve the model that it was made from, with --dtype int8 or int4 to keep it small"

// Format is how one checkpoint's matrices are stored.
type Format struct {
	// Bits is the most that a quantized weight takes.
	Bits int
	// rowBlocks and columnBlocks are the stated sizes of the blocks that share a scale.
	rowBlocks, columnBlocks []int
	// One of markers ends the name of a tensor of each quantized matrix, and describe finds the others.
	markers  []string
	describe func(*layer) *matrix
}

// options are the keys of all methods that say where a weight lies.
type options struct {
	Method           string           `json:"quant_method"`
	Bits             int              `json:"bits"`
	GroupSize        int              `json:"group_size"`
	Version          string           `json:"version"`
	Format           string           `json:"format"`
	CheckpointFormat string           `json:"checkpoint_format"`
	Block            []int            `json:"weight_block_size"`
	Groups           map[string]group `json:"config_groups"`
	Sparsity         struct {
		Format string
	} `json:"sparsity_config"`
}

var methods = map[string]struct {
	read func(options) (*Format, error)
	// refused lists, as [keys.Table] does, the keys that describe other arithmetic.
	refused map[string][]string
}{
	"awq":                {readAWQ, packedRefusals},
	"gptq":               {readGPTQ, packedRefusals},
	"fp8":                {readFP8, map[string][]string{"fmt": {`"e4m3"`}, "expert_dtype": {`"fp8"`}}},
	"compressed-tensors": {readCompressed, map[string][]string{"transform_config": {"{}"}, "moe_sparsity_config": {"{}"}}},
}

// Read takes a parsed config.json. The format is nil unless that says it is quantized.
func Read(config map[string]any) (*Format, error) {
	text, _ := config["text_config"].(map[string]any)
	value := config[Key]
	if value == nil {
		value = text[Key]
	}
	if value == nil {
		return nil, nil
	}
	format, err := read(value)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %s", Key, err, WayForward)
	}
	return format, nil
}

func read(value any) (*Format, error) {
	var o options
	text, err := json.Marshal(value)
	if err = cmp.Or(err, json.Unmarshal(text, &o)); err != nil {
		return nil, err
	}
	method, known := methods[strings.ToLower(o.Method)]
	if !known {
		return nil, fmt.Errorf("quant_method %.40q is not supported, only %s", o.Method, strings.Join(slices.Sorted(maps.Keys(methods)), ", "))
	}
	values, _ := value.(map[string]any)
	if err := (keys.Table{Refused: method.refused}).Check(values, keys.Writer{}); err != nil {
		return nil, err
	}
	return method.read(o)
}

// roundingScales end the names of the tensors with which a GPU would round activations and the cache.
var roundingScales = []string{
	".input_scale", ".input_zero_point", ".output_scale", ".output_zero_point", "activation_scale", ".qscale_act",
	".q_scale", ".k_scale", ".v_scale", ".kv_scale", ".q_zero_point", ".k_zero_point", ".v_zero_point",
}

// Apply puts a matrix of floats in the place of each quantized one. dtype is torch's name for the model's type.
func (f *Format) Apply(checkpoint *weights.Checkpoint, dtype string) error {
	recent := &recentMatrices{}
	for _, name := range checkpoint.Names() {
		if slices.ContainsFunc(roundingScales, func(end string) bool { return strings.HasSuffix(name, end) }) {
			checkpoint.Unlist(name)
		}
		for _, marker := range f.markers {
			stem, isMarked := strings.CutSuffix(name, marker)
			if !isMarked {
				continue
			}
			l := &layer{Format: f, checkpoint: checkpoint, stem: stem, marker: marker, dtype: dtype}
			m := f.describe(l)
			if l.err != nil {
				return fmt.Errorf("%w; %s", l.err, WayForward)
			}
			m.recent = recent
			checkpoint.Replace(m.name, m)
		}
	}
	return nil
}
