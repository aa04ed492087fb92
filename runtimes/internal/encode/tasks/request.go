package tasks

import (
	"cmp"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
)

// request reads a call's parameters.
type request struct{ resolve.EncodeCall }

func (r *request) texts() []string {
	return convertAll(r.Texts, func(p codecs.Pair) string { return p.First })
}

func (r *request) truncation() Truncation {
	v := r.Parameters
	if v["truncate"] == false {
		if v.Has("max_length") {
			r.Warn("max_length had no effect: truncate is false")
		}
		return Truncation{}
	}
	count, length := params.ValueOf[int](v, "truncate"), params.ValueOf[int](v, "max_length")
	return Truncation{
		Enabled: v.Has("truncate") || length > 0,
		Tokens:  min(cmp.Or(count, length), cmp.Or(length, count)),
		Side:    params.ValueOf[string](v, "truncation_direction"),
	}
}

func (r *request) scoreFunction() ScoreFunction {
	if params.ValueOf[bool](r.Parameters, "raw_scores") {
		r.warnOverridden("function_to_apply", "raw_scores")
		return ScoreRaw
	}
	return ScoreFunction(params.ValueOf[string](r.Parameters, "function_to_apply"))
}

func (r *request) prompt() Prompt {
	r.warnOverridden("prompt_name", "prompt")
	return Prompt{Text: optional[string](r.Parameters, "prompt"), Name: params.ValueOf[string](r.Parameters, "prompt_name")}
}

func (r *request) embedCall(texts []string) EmbedCall {
	return EmbedCall{
		Texts: texts, TokenIDs: r.TokenIDs, Truncation: r.truncation(), Prompt: r.prompt(),
		Dimensions: params.ValueOf[int](r.Parameters, "dimensions"), Normalize: optional[bool](r.Parameters, "normalize"),
	}
}

func (r *request) aggregation() Aggregation {
	r.warnOverridden("aggregation_strategy", "grouped_entities")
	switch {
	case !r.Parameters.Has("grouped_entities"):
		if r.Parameters.Has("ignore_subwords") {
			r.Warn("ignore_subwords had no effect: it needs grouped_entities")
		}
		return Aggregation(params.ValueOf[string](r.Parameters, "aggregation_strategy"))
	case !params.ValueOf[bool](r.Parameters, "grouped_entities"):
		return AggregateNone
	case params.ValueOf[bool](r.Parameters, "ignore_subwords"):
		return AggregateFirst
	default:
		return AggregateSimple
	}
}

func (r *request) warnOverridden(loser, winner string) {
	if r.Parameters.Has(loser) && r.Parameters.Has(winner) {
		r.Warn("%s had no effect: %s takes precedence", codecs.Field(loser), codecs.Field(winner))
	}
}

// optional is nil for a parameter that is unset.
func optional[T any](v params.Values, name string) *T {
	if value, ok := v[name].(T); ok {
		return &value
	}
	return nil
}
