package resolve

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// generation answers requests with a [Generator].
type generation struct {
	Generator
	resolver
	modelDefaults params.Values
}

// Generation makes a model of g, which it does not call yet. It fails on an unknown
// key in config.Settings, and on a bad value there or in config.ModelDefaults.
func Generation(g Generator, config Config) (codecs.TextModel, error) {
	s := params.NewScope(config.Task, config.Limits, config.VocabSize)
	modelDefaults, err := s.DecodeModelDefaults(config.ModelDefaults, config.Settings)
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
	return &generation{g, resolver{config, s, settings, shownOf(overlay(modelDefaults, settings))}, modelDefaults}, nil
}

func badModelDefaults(err error) error {
	return codecs.Invalid("the model's generation defaults: %w; correct it, or replace it in parameters.extra.generation", err)
}

// modelTokenDefaults are part of a model's vocabulary more than of its style.
var modelTokenDefaults = []string{"eos_token_id", "forced_bos_token_id", "suppress_tokens", "begin_suppress_tokens", "bad_words_ids"}

// defaultsFor merges all that a request's own parameters may replace.
func (g *generation) defaultsFor(req *codecs.Request, requested, apiDefaults params.Values) params.Values {
	modelDefaults := g.modelDefaults
	if req.SkipModelDefaults {
		modelDefaults = maps.Clone(modelDefaults)
		maps.DeleteFunc(modelDefaults, func(name string, _ any) bool { return !slices.Contains(modelTokenDefaults, name) })
	}
	defaults := overlay(g.scope.Builtin, apiDefaults, modelDefaults, g.settings)
	if req.Messages != nil {
		defaults["return_full_text"], defaults["add_special_tokens"] = false, false
	}
	if !defaults.Has("eos_token_id") && (len(apiDefaults) > 0 || req.Messages != nil || setsConstraint(requested) || setsConstraint(defaults)) {
		defaults["eos_token_id"] = g.SpareEOS
	}
	return defaults
}
