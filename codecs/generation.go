package codecs

import (
	"context"
	"fmt"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// GenerationConfig is what one text-generation model adds to the parameter table.
type GenerationConfig struct {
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

// GenerationCodec answers V2 requests with a [Generator]. It is safe for
// concurrent use.
type GenerationCodec struct {
	scope       *scope
	defaults    values
	unsupported []string
	strict      bool
}

// NewGenerationCodec fails on an unknown key or a bad value in config.Settings.
func NewGenerationCodec(config GenerationConfig) (*GenerationCodec, error) {
	s := newScope(taskTextGeneration, config.Limits, config.VocabSize)
	modelDefaults, unsupported := s.decodeModelDefaults(config.ModelDefaults)
	settings, err := s.decodeSettings(config.Settings)
	if err != nil {
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	defaults := overlay(s.builtin, modelDefaults, settings)
	// Settings must agree among themselves as a request must, though they do
	// not turn sampling on without do_sample.
	asRequest := overlay(values{"do_sample": defaults["do_sample"]}, settings)
	if _, err := resolveOptions(asRequest, defaults, &report{}); err != nil {
		return nil, fmt.Errorf("parameters.extra.generation: %w", err)
	}
	return &GenerationCodec{scope: s, defaults: defaults, unsupported: unsupported, strict: config.Strict}, nil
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
		Parameters: v2.Parameters{"content_type": contentString},
	}}
}

// Outputs describes the outputs of a request that selects none.
func (c *GenerationCodec) Outputs() []v2.TensorMetadata {
	return convertAll(usualOutputs(), output.metadata)
}

// Infer answers a request in one reply.
func (c *GenerationCodec) Infer(ctx context.Context, g Generator, req *v2.InferRequest) (*v2.InferResponse, error) {
	call, encoder, err := c.prepare(req)
	if err != nil {
		return nil, err
	}
	generations, err := g.Generate(ctx, call, nil)
	if err != nil {
		return nil, err
	}
	if want := len(call.Texts) * call.Options.NumReturnSequences; len(generations) != want {
		return nil, v2.Errorf(v2.Internal, "the model returned %d sequences instead of %d", len(generations), want)
	}
	return encoder.reply(generations)
}

// InferStream answers a request in parts, each with the new text of one sequence.
func (c *GenerationCodec) InferStream(ctx context.Context, g Generator, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	call, encoder, err := c.prepare(req)
	if err != nil {
		return err
	}
	_, err = g.Generate(ctx, call, func(chunk Chunk) error {
		if chunk.Text == "" && chunk.Finished == nil && !call.Options.Details {
			return nil
		}
		part, err := encoder.part(chunk)
		if err != nil {
			return err
		}
		return send(part)
	})
	return err
}

func (c *GenerationCodec) prepare(req *v2.InferRequest) (GenerateCall, *encoder, error) {
	request, err := c.scope.read(req)
	if err != nil {
		return GenerateCall{}, nil, err
	}
	call, err := c.resolve(request)
	if err != nil {
		return GenerateCall{}, nil, err
	}
	outputs, err := selectOutputs(req.Outputs, call.Options.Details)
	if err != nil {
		return GenerateCall{}, nil, err
	}
	call.Options.Details = hasOutput(outputs, detailsOutput)
	return call, newEncoder(request, call.Options, outputs), nil
}
