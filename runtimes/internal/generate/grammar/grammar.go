// Package grammar holds generated text to a JSON Schema, a regular expression
// or a list of choices, by saying which tokens may come next.
//
// A constraint compiles to a pushdown automaton over bytes, so tokens may split
// characters and span symbols. Its states, and the mask of tokens for each, are
// worked out when a text first reaches them, and are then shared.
package grammar

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
)

func nameOf(s codecs.Constraint) string {
	switch {
	case s.JSONSchema != nil:
		return "json_schema"
	case len(s.Choices) > 0:
		return "choices"
	default:
		return "regex"
	}
}

func compileConstraint(ctx context.Context, s codecs.Constraint) (*program, error) {
	return build(ctx, func(b *builder) nodeID {
		if s.JSONSchema != nil {
			return b.schema(s.JSONSchema)
		} else if len(s.Choices) > 0 {
			var forks []nodeID
			for _, choice := range s.Choices {
				forks = append(forks, b.literal(choice, done))
			}
			return b.either(forks...)
		}
		l, err := b.regex(s.Regex, false)
		if err != nil {
			refuse("%w", err)
		}
		return b.text(l, uncounted, false)
	})
}

// blame says why a constraint cannot be enforced. The fault is the request's.
func blame(ctx context.Context, name string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	return codecs.Refuse(name, "%w", err)
}
