package resolve

import (
	"cmp"
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// spanCost is the memory of a token and its place, of which each byte of a text may be one.
const spanCost = 64

// shortenPairs applies a ranking's limits on each side of a pair, and lists the pairs that lost text.
func (e *encoding) shortenPairs(ctx context.Context, call *EncodeCall) (shortened []int, _ error) {
	whole := call.Texts
	for side, name := range []string{"max_tokens_per_query", "max_tokens_per_doc"} {
		limit := params.ValueOf[int](call.Parameters, name)
		if limit == 0 {
			continue
		}
		call.Texts = slices.Clone(call.Texts)
		var last, start string // Most often all the pairs have one query.
		count := 0
		for i := range call.Texts {
			text := [...]*string{&call.Texts[i].First, &call.Texts[i].Second}[side]
			if *text != last {
				var err error
				if start, err = e.firstTokens(ctx, *text, limit); err != nil {
					return nil, err
				}
			}
			if last, *text = *text, start; len(start) < len(last) {
				count++
			}
		}
		if count > 0 {
			call.Warn("%s cut %d of the %d pairs", codecs.Field(name), count, len(whole))
		}
	}
	for i, pair := range call.Texts {
		if pair != whole[i] {
			shortened = append(shortened, i)
		}
	}
	return shortened, nil
}

func (e *encoding) firstTokens(ctx context.Context, text string, limit int) (string, error) {
	cost := spanCost * int64(len(text))
	if err := cmp.Or(ctx.Err(), v2.ChargeReply(ctx, cost, "send shorter texts")); err != nil {
		return "", err
	}
	spans, err := e.Tokenize(ctx, text, false)
	if len(spans) > limit {
		text = text[:spans[limit-1].End]
	}
	return text, cmp.Or(err, v2.ChargeReply(ctx, -cost, ""))
}
