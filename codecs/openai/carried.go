package openai

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// These are for a request that another protocol has carried here, in a body
// whose objects are maps. The model is already chosen, and fits the call.

// Chat answers the body of a chat completion, which it consumes.
func Chat(ctx context.Context, model codecs.TextModel, body v2.Parameters, out Output) (err error) {
	for _, name := range apicall.TemplateMembers {
		if body[name], err = params.TreeOf(body[name], params.ChatKeys); err != nil {
			return codecs.Refuse(name, "%v", err)
		}
	}
	if body["response_format"], err = params.TreeOf(body["response_format"], nil); err != nil {
		return codecs.Refuse("response_format", "%v", err)
	}
	return completeChat(&call{apicall.New(ctx, model, body, out)})
}

// Embed answers the body of a request for embeddings, which it consumes.
func Embed(ctx context.Context, model codecs.TextModel, body v2.Parameters, out Output) error {
	return embed(&call{apicall.New(ctx, model, body, out)})
}

// Content is the text of the first choice in a reply or an event that [Chat] gave.
func Content(reply any) string {
	var text *string
	if c, _ := reply.(completion); len(c.Choices) > 0 {
		switch choice, _ := c.Choices[0].(chatChoice); {
		case choice.Index > 0:
		case choice.Message != nil:
			text = choice.Message.Content
		case choice.Delta != nil:
			text = choice.Delta.Content
		}
	}
	if text == nil {
		return ""
	}
	return *text
}

// Failure is the body that reports an error, to encode as JSON.
func Failure(err error) any {
	_, body := failureOf(err)
	return body
}
