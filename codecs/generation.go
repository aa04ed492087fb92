package codecs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// GenerationConfig is what one generating model adds to the parameter table.
type GenerationConfig struct {
	// Task is [TaskTextGeneration] when empty.
	Task string
	// ModelDefaults is generation_config.json, with eos_token_id filled in.
	ModelDefaults v2.Parameters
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
	strict                  bool
}

// NewGenerationCodec fails on an unknown key or a bad value in config.Settings.
func NewGenerationCodec(config GenerationConfig) (*GenerationCodec, error) {
	task := cmp.Or(config.Task, TaskTextGeneration)
	s := params.NewScope(task, params.Limits(config.Limits), config.VocabSize)
	modelDefaults, unsupported := s.DecodeModelDefaults(config.ModelDefaults)
	settings, err := s.DecodeSettings(config.Settings)
	if err != nil {
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	defaults := overlay(s.Builtin, modelDefaults, settings)
	// Settings must agree among themselves as a request must, though they do
	// not turn sampling on without do_sample.
	asRequest := overlay(params.Values{"do_sample": defaults["do_sample"]}, settings)
	if _, err := resolveOptions(asRequest, defaults, &params.Report{}); err != nil {
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	return &GenerationCodec{task: task, scope: s, modelDefaults: modelDefaults, settings: settings, unsupported: unsupported, strict: config.Strict}, nil
}

// UnsupportedDefaults names the keys of ModelDefaults that would change
// generation in transformers but are not applied: unknown ones, and known ones
// with a value out of range.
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
