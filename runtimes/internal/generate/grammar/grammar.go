// Package grammar holds generated text to a JSON Schema, a regular expression
// or a list of choices, or to a [Form] that sets schemas among literal text, by
// saying which tokens may come next.
//
// A constraint compiles to a pushdown automaton over bytes, so tokens may split
// characters and span symbols. Its states, and the mask of tokens for each, are
// worked out when a text first reaches them, and are then shared.
package grammar

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
)

// blame says why a constraint cannot be enforced. The fault is the request's.
func blame(ctx context.Context, name string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return codecs.Refuse(name, "%w", err)
}
