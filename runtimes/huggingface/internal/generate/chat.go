package generate

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// prepareChat puts a chat's prompt and the rules of its reply in b.
func (g *Model) prepareChat(ctx context.Context, call resolve.GenerateCall, b *batch, result *codecs.Result) error {
	prompt, err := g.renderChat(ctx, *call.Chat)
	if err != nil {
		return err
	}
	if b.texts, b.literals = []string{prompt.Text}, prompt.Literals; call.Options.PromptOnly {
		return nil
	}
	if b.reply, err = g.newReply(prompt, call); err != nil {
		return err
	}
	result.NewParser = b.reply.NewParser
	if prompt.Format.Unread && len(call.Tools.Callable) > 0 {
		result.Warnings = append(result.Warnings, "the model's response_template declares a format for tool calls that is not supported, so such calls stay in the content")
	}
	return nil
}

func (g *Model) renderChat(ctx context.Context, conversation codecs.Chat) (chat.Prompt, error) {
	if err := checkChatSize(g.MaxTextBytes, conversation); err != nil {
		return chat.Prompt{}, g.asOverflow(err)
	}
	prompt, err := g.chat.Render(ctx, conversation)
	if err == nil {
		err = g.asOverflow(g.CheckTextSize(prompt.Text))
	}
	// A template can make far more of a chat than its request was charged for.
	if growth := len(prompt.Text) - jsontree.SizeOf(conversation.Messages).Bytes; err == nil && growth > 0 {
		err = v2.ChargeReply(ctx, 2*int64(growth), "send fewer tools or messages")
	}
	return prompt, err
}

// literalsAfter places a prompt's literals in a text that starts with prefix.
func literalsAfter(prefix string, literals []tokenizer.Span) []tokenizer.Span {
	spans := make([]tokenizer.Span, len(literals))
	for i, span := range literals {
		spans[i] = tokenizer.Span{Start: len(prefix) + span.Start, End: len(prefix) + span.End}
	}
	return spans
}

// checkChatSize comes before rendering, which copies a chat many times. The
// prompt is then checked exactly.
func checkChatSize(limit int64, chat codecs.Chat) error {
	const slack = 8 // for JSON's keys and punctuation
	size := jsontree.SizeOf(chat.AllVariables())
	if int64(size.Bytes)/slack > limit {
		return codecs.Invalid("a chat of %d bytes exceeds %d times the limit of %d on a text (--max-text-bytes); shorten it", size.Bytes, slack, limit)
	}
	if int64(size.TextBytes) > limit {
		return codecs.Invalid("a chat with %d bytes of text exceeds the limit of %d (--max-text-bytes); shorten it", size.TextBytes, limit)
	}
	return nil
}
