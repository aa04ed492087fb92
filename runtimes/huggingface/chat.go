package huggingface

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/chat"
)

func (s *source) readChatTemplates(ctx context.Context) (err error) {
	s.chat, err = chat.Load(s.names, func(name string) ([]byte, error) { return s.read(ctx, name) }, s.tokenizer.SpecialTokens())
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
	return g.chat.Render(ctx, conversation)
}
