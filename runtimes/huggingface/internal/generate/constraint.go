package generate

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// newConstraints reads the vocabulary when a request first needs it.
func newConstraints(t *tokenizer.Tokenizer, logits int) *grammar.Compiler {
	return grammar.NewCompiler(func() []grammar.Token {
		tokens := make([]grammar.Token, min(t.VocabSize(), logits))
		unknown, hasUnknown := t.Unknown()
		for id := range int32(len(tokens)) {
			if !t.IsSpecial(id) && (!hasUnknown || id != unknown) {
				tokens[id].Usable = true
				tokens[id].Bytes, tokens[id].Opening = t.TokenBytes(id)
			} else {
				tokens[id].Bytes = t.Token(id)
			}
		}
		return tokens
	})
}

// compileAhead compiles before a reply has begun, while its warnings can still be sent.
func (g *Model) compileAhead(ctx context.Context, b batch, result *codecs.Result) error {
	if b.reply.switchesGrammars() {
		return g.compileReply(ctx, b.reply, &b.options, result)
	} else if b.options.Constraint.IsZero() {
		return nil
	}
	compiled, err := g.constraints.Compile(ctx, b.options.Constraint, b.options.CacheSalt)
	if err == nil {
		result.Warnings = append(result.Warnings, compiled.Warnings()...)
	}
	return err
}

// constrain compiles on the caller's goroutine, and finds the first mask there too.
func (g *Model) constrain(ctx context.Context, requests []engine.Request, o *codecs.GenerateOptions) error {
	if o.Constraint.IsZero() {
		return nil
	}
	if err := checkEndToken(o); err != nil {
		return err
	}
	compiled, err := g.constraints.Compile(ctx, o.Constraint, o.CacheSalt)
	for i := 0; i < len(requests) && err == nil; i++ {
		hasText := slices.ContainsFunc(requests[i].Prompt, func(id int32) bool { return !g.Tokenizer.IsSpecial(id) })
		requests[i].Sampling.Constraint, err = compiled.Start(ctx, !hasText)
	}
	return err
}

func checkEndToken(o *codecs.GenerateOptions) error {
	if len(o.EOSTokenIDs) == 0 {
		return codecs.Invalid("%s, %s and %s need an end token; set %s",
			codecs.Field("json_schema"), codecs.Field("regex"), codecs.Field("choices"), codecs.Field("eos_token_id"))
	}
	return nil
}
