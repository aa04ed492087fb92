// Package resolve checks a [codecs.Request] against the table of parameters,
// applies the defaults, and makes one typed call on a model's pipeline.
//
// To write a runtime for text, implement [Generator] or [Encoder], and make a
// [codecs.TextModel] of it with [Generation] or [Encoding]. [Perception] is for images and speech.
package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Pipeline is the part of a [codecs.TextModel] that takes no request.
type Pipeline interface {
	TextInfo() codecs.TextInfo
	Tokenize(ctx context.Context, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error)
	Detokenize(ctx context.Context, ids []int32) (text string, spellings []string, err error)
}

// Config is what one model adds to the table.
type Config struct {
	Task string
	// Settings are the user's defaults for the task's parameters, which beat the model's.
	Settings v2.Parameters
	// Strict refuses a request that has an unknown parameter.
	Strict bool
	Limits codecs.Limits
	// ReadsText says that a model of images takes texts too. Then [params.MeansImage] tells them apart.
	ReadsText bool

	// The rest is only for a model that generates. ModelDefaults is generation_config.json.
	ModelDefaults v2.Parameters
	// SpareEOS is the tokenizer's end token. Where nothing sets eos_token_id, it
	// ends a chat, a constrained text, and a request whose API has its own defaults.
	SpareEOS []int32
	// VocabSize bounds token ids, unless it is 0.
	VocabSize int
}

// resolver is what the two kinds of model share. It is safe for concurrent use.
type resolver struct {
	Config
	scope    *params.Scope
	settings params.Values
	shown    v2.Parameters
}

// Defaults are the model's [codecs.TextInfo.Defaults].
func (r *resolver) Defaults() v2.Parameters { return r.shown }

// shownOf leaves out texts, such as a prompt, which an operator may not want read.
func shownOf(defaults params.Values) v2.Parameters {
	shown := v2.Parameters{}
	for name, value := range defaults {
		switch value.(type) {
		case bool, int, float64:
			shown[name] = value
		}
	}
	return shown
}

// newResolver is for a task that has no defaults in the model's files.
func newResolver(config Config) (resolver, error) {
	s := params.NewScope(config.Task, config.Limits, 0)
	settings, err := s.DecodeSettings(config.Settings)
	if err != nil {
		return resolver{}, fmt.Errorf("parameters.extra.defaults: %w", err)
	}
	return resolver{config, s, settings, shownOf(settings)}, nil
}

// decode validates a request's parameters and its API's defaults. It refuses the
// other keys that would change the answer, and reports the rest unless strict. It first
// gives report the caller's names, so that any refusal can be worded with them.
func (r *resolver) decode(req *codecs.Request, report *params.Report) (requested, defaults params.Values, err error) {
	arguments := params.Arguments(req)
	report.Names = r.namesOf(req, arguments)
	requested, unknown, err := r.scope.Decode(arguments)
	if err != nil {
		return nil, nil, unquoted(err, req, r.scope)
	}
	for _, arg := range slices.Concat(req.Strays, params.ArgumentsOf(req.Fields, ""), unknown) {
		report.Ignore(arg, r.scope)
	}
	if err := report.Refusal(r.Strict); err != nil {
		return nil, nil, err
	}
	defaults, _, err = r.scope.Decode(params.ArgumentsOf(req.Defaults, "the API's defaults"))
	return requested, defaults, err
}

// inputs validates a request's parts, which are all token ids or else all texts.
// A lone text is a pair's first.
func (r *resolver) inputs(req *codecs.Request) (pairs []codecs.Pair, ids [][]int32, err error) {
	if err := r.scope.CheckTextCount(len(req.Inputs), "inputs"); err != nil {
		return nil, nil, err
	}
	for _, part := range req.Inputs {
		if tokens, isTokenized := part.(codecs.TokenIDs); isTokenized {
			ids = append(ids, tokens)
		}
	}
	if len(ids) == len(req.Inputs) {
		return nil, ids, nil
	} else if ids != nil {
		return nil, nil, codecs.Invalid("the request has both token ids and texts: send one or the other")
	}
	inputs := params.InputsOf(r.Task)
	pairs, err = inputs.Read(req.Inputs)
	if err != nil && req.Original != nil {
		// The error quotes the item, so it may be only of one that the caller sent.
		_, err = inputs.Read(req.Original.Inputs)
		err = cmp.Or(err, errors.New("the model's handler made an input that is not a text, or a pair of the kind that the task reads"))
	}
	if err != nil {
		return nil, nil, codecs.Refuse("inputs", "%w", err)
	}
	return pairs, nil, r.scope.CheckTextCount(len(pairs), "inputs")
}

func first(p codecs.Pair) string  { return p.First }
func second(p codecs.Pair) string { return p.Second }

func convertAll[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
