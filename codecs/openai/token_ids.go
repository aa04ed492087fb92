package openai

import (
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

// takeTextsOrIDs also reads a list of token ids, or a list of such lists.
func (c *call) takeTextsOrIDs(name string) error {
	prompts, _ := c.Body[name].([]any)
	if len(prompts) == 0 || slices.ContainsFunc(prompts, func(item any) bool { _, isText := item.(string); return isText }) {
		return c.takeTexts(name)
	}
	if _, isNested := prompts[0].([]any); !isNested {
		prompts = []any{prompts}
	}
	for _, prompt := range prompts {
		items, isList := prompt.([]any)
		if !isList {
			return codecs.Refuse(name, "must be one list of token ids or a list of such lists, but holds %s beside a list", route.Describe(prompt))
		}
		ids, err := tokenIDs(name, items)
		if err != nil {
			return err
		}
		c.Request.Inputs = append(c.Request.Inputs, ids)
	}
	delete(c.Body, name)
	c.Request.Names["inputs"] = name
	return nil
}

func tokenIDs(field string, items []any) (codecs.TokenIDs, error) {
	ids := make(codecs.TokenIDs, len(items))
	for i, item := range items {
		id, isInteger := item.(int64)
		if ids[i] = int32(id); !isInteger || id < 0 || id > math.MaxInt32 {
			return nil, codecs.Refuse(field, "%s is not a token id", route.Describe(item))
		}
	}
	return ids, nil
}

// sentIDs is nil for a request that has texts.
func (c *call) sentIDs() (lists []codecs.TokenIDs) {
	for _, part := range c.Request.Inputs {
		if ids, isIDs := part.(codecs.TokenIDs); isIDs {
			lists = append(lists, ids)
		}
	}
	return lists
}

func (c *call) checkHandlerGetsText(name string) error {
	if c.Info.HasHandler && c.sentIDs() != nil {
		return codecs.Refuse(name, "this model's handler reads text, not token ids (in lm-eval, set tokenized_requests=False)")
	}
	return nil
}
