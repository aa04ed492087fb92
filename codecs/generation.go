package codecs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// GenerationConfig is what one generating model adds to the parameter table.
type GenerationConfig struct {
	// Task is [TaskTextGeneration] when empty.
	Task string
	// ModelDefaults is generation_config.json.
	ModelDefaults v2.Parameters
	// SpareEOS is the tokenizer's end token. Where nothing sets eos_token_id, it
	// ends a chat, a constrained text, and a request whose API has its own defaults.
	SpareEOS []int32
	// Settings is parameters.extra.generation, which beats ModelDefaults.
	Settings v2.Parameters
	// Strict refuses a request that has an unknown parameter.
	Strict bool
	// VocabSize bounds token ids, unless it is 0.
	VocabSize int
	Limits    Limits
}

// GenerationCodec answers requests with a [Generator]. It is safe for
// concurrent use.
type GenerationCodec struct {
	task                    string
	scope                   *params.Scope
	modelDefaults, settings params.Values
	unsupported             []string
	spareEOS                []int32
	strict                  bool
}

// NewGenerationCodec fails on an unknown key in config.Settings, and on a bad
// value there or in config.ModelDefaults.
func NewGenerationCodec(config GenerationConfig) (*GenerationCodec, error) {
	task := cmp.Or(config.Task, TaskTextGeneration)
	s := params.NewScope(task, params.Limits(config.Limits), config.VocabSize)
	modelDefaults, unsupported, err := s.DecodeModelDefaults(config.ModelDefaults, config.Settings)
	if err != nil {
		return nil, badModelDefaults(err)
	}
	settings, err := s.DecodeSettings(config.Settings)
	if err != nil {
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	defaults := overlay(s.Builtin, modelDefaults, settings)
	// Settings must agree among themselves as a request must, though they do
	// not turn sampling on without do_sample.
	asRequest := overlay(settings, params.Values{"do_sample": defaults["do_sample"]})
	if _, err := resolveOptions(asRequest, defaults, &params.Report{}); err != nil {
		if len(settings) == 0 {
			return nil, badModelDefaults(err)
		}
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	return &GenerationCodec{task: task, scope: s, modelDefaults: modelDefaults, settings: settings, unsupported: unsupported, spareEOS: config.SpareEOS, strict: config.Strict}, nil
}

func badModelDefaults(err error) error {
	return v2.Errorf(v2.Invalid, "the model's generation defaults: %w; correct it, or replace it in parameters.extra.generation", err)
}

// modelTokenDefaults are part of a model's vocabulary more than of its style.
var modelTokenDefaults = []string{"eos_token_id", "forced_bos_token_id", "suppress_tokens", "begin_suppress_tokens", "bad_words_ids"}

// defaultsFor merges all that a request's own parameters may replace.
func (c *GenerationCodec) defaultsFor(req *Request, requested, apiDefaults params.Values) params.Values {
	modelDefaults := c.modelDefaults
	if req.SkipModelDefaults {
		modelDefaults = maps.Clone(modelDefaults)
		maps.DeleteFunc(modelDefaults, func(name string, _ any) bool { return !slices.Contains(modelTokenDefaults, name) })
	}
	defaults := overlay(c.scope.Builtin, apiDefaults, modelDefaults, c.settings)
	if req.Messages != nil {
		defaults["return_full_text"], defaults["add_special_tokens"] = false, false
	}
	if !defaults.Has("eos_token_id") && (len(apiDefaults) > 0 || req.Messages != nil || setsConstraint(requested) || setsConstraint(defaults)) {
		defaults["eos_token_id"] = c.spareEOS
	}
	return defaults
}

// UnsupportedDefaults names the keys of ModelDefaults that would change
// generation in transformers but are not applied: a caller should refuse the model.
func (c *GenerationCodec) UnsupportedDefaults() []string { return slices.Clone(c.unsupported) }

// Inputs describes the one input that a request needs. Parameters that may come
// as inputs are left out, because model metadata cannot mark them optional.
func (c *GenerationCodec) Inputs() []v2.TensorMetadata {
	return []v2.TensorMetadata{{
		Name: "text_inputs", Datatype: v2.Bytes, Shape: []int64{-1},
		Parameters: v2.Parameters{"content_type": convention.String},
	}}
}

// Outputs describes the outputs of a request that selects none.
func (c *GenerationCodec) Outputs() []v2.TensorMetadata {
	return convertAll(usualOutputs(), output.metadata)
}

// TextInfo has the task and the limits. The rest is the model's to fill in.
func (c *GenerationCodec) TextInfo() TextInfo {
	return TextInfo{Task: c.task, Limits: Limits(c.scope.Limits)}
}
