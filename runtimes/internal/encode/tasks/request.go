package tasks

import (
	"cmp"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
)

// request reads a call's parameters, and gathers the warnings about them.
type request struct {
	// The model reads pairs, and a reply repeats shown.
	pairs, shown []codecs.Pair
	tokenIDs     [][]int32
	lone         bool
	values       values
	warnings     []string
}

// values are validated parameters.
type values map[string]any

func (v values) has(name string) bool { return v[name] != nil }

// valueOf is zero for a parameter that is unset or holds another type.
func valueOf[T any](v values, name string) T {
	value, _ := v[name].(T)
	return value
}

func (r *request) warn(format string, args ...any) {
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *request) texts() []string {
	return convertAll(r.pairs, func(p codecs.Pair) string { return p.First })
}

func (r *request) truncation() Truncation {
	v := r.values
	if v["truncate"] == false {
		if v.has("max_length") {
			r.warn("max_length had no effect: truncate is false")
		}
		return Truncation{}
	}
	count, length := valueOf[int](v, "truncate"), valueOf[int](v, "max_length")
	return Truncation{
		Enabled: v.has("truncate") || length > 0,
		Tokens:  min(cmp.Or(count, length), cmp.Or(length, count)),
		Side:    valueOf[string](v, "truncation_direction"),
	}
}

func (r *request) scoreFunction() ScoreFunction {
	if valueOf[bool](r.values, "raw_scores") {
		r.warnOverridden("function_to_apply", "raw_scores")
		return ScoreRaw
	}
	return ScoreFunction(valueOf[string](r.values, "function_to_apply"))
}

func (r *request) prompt() Prompt {
	r.warnOverridden("prompt_name", "prompt")
	return Prompt{Text: optional[string](r.values, "prompt"), Name: valueOf[string](r.values, "prompt_name")}
}

func (r *request) embedCall(texts []string) EmbedCall {
	return EmbedCall{
		Texts: texts, TokenIDs: r.tokenIDs, Truncation: r.truncation(), Prompt: r.prompt(),
		Dimensions: valueOf[int](r.values, "dimensions"), Normalize: optional[bool](r.values, "normalize"),
	}
}

func (r *request) aggregation() Aggregation {
	r.warnOverridden("aggregation_strategy", "grouped_entities")
	switch {
	case !r.values.has("grouped_entities"):
		if r.values.has("ignore_subwords") {
			r.warn("ignore_subwords had no effect: it needs grouped_entities")
		}
		return Aggregation(valueOf[string](r.values, "aggregation_strategy"))
	case !valueOf[bool](r.values, "grouped_entities"):
		return AggregateNone
	case valueOf[bool](r.values, "ignore_subwords"):
		return AggregateFirst
	default:
		return AggregateSimple
	}
}

func (r *request) warnOverridden(loser, winner string) {
	if r.values.has(loser) && r.values.has(winner) {
		r.warn("%s had no effect: %s takes precedence", loser, winner)
	}
}

// optional is nil for a parameter that is unset.
func optional[T any](v values, name string) *T {
	if value, ok := v[name].(T); ok {
		return &value
	}
	return nil
}
