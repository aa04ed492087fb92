package huggingface

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

func (s *source) readChatTemplates(ctx context.Context) (err error) {
	s.chat, err = chat.Load(s.names, func(name string) ([]byte, error) { return s.read(ctx, name) }, s.tokenizer.SpecialTokens(), s.tokenizer.Controls)
	return err
}

// chatTemplates warns of a broken one, which does not keep the model from serving texts.
func (l *loader) chatTemplates() *chat.Templates {
	if err := l.source.chat.Problem(); err != nil {
		l.logger.Warn("chats with this model will fail", "error", err)
	}
	return l.source.chat
}

// RenderChat implements [codecs.ChatRenderer].
func (g *generator) RenderChat(ctx context.Context, conversation codecs.Chat) (codecs.ChatPrompt, error) {
	if err := checkChatSize(g.maxTextBytes, conversation); err != nil {
		return codecs.ChatPrompt{}, g.asOverflow(err)
	}
	prompt, err := g.chat.Render(ctx, conversation)
	if err == nil {
		err = g.asOverflow(checkTextSize(g.maxTextBytes, prompt.Text))
	}
	// A template can make far more of a chat than its request was charged for.
	if growth := len(prompt.Text) - len(conversation.Messages); err == nil && growth > 0 {
		err = v2.ChargeReply(ctx, 2*int64(growth), "send fewer tools or messages")
	}
	return prompt, err
}

// literalsAfter places a call's literals in a text that starts with prefix.
func literalsAfter(prefix string, o *codecs.GenerateOptions) []tokenizer.Span {
	spans := make([]tokenizer.Span, len(o.Literals))
	for i, span := range o.Literals {
		spans[i] = tokenizer.Span{Start: len(prefix) + span.Start, End: len(prefix) + span.End}
	}
	return spans
}

// CheckConstraint implements [codecs.ChatRenderer]. What it compiles is cached.
func (g *generator) CheckConstraint(ctx context.Context, constraint codecs.Constraint) error {
	_, err := g.constraints.Compile(ctx, grammar.Spec(constraint), codecs.CacheSalt(ctx))
	return engineError(err)
}

var _ codecs.ChatRenderer = (*generator)(nil)
