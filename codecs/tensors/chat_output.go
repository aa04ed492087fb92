package tensors

import (
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/openai"
	v2 "github.com/ortserve/ortserve/v2"
)

var (
	// messageOutput has OpenAI's form, as the input of messages does, so that a caller can send it back.
	messageOutput = onRequest(vectorOf("message", v2.Bytes))
	contentOutput = onRequest(vectorOf("content", v2.Bytes))
)

// chatWriter takes a reply's sequences apart, for those two outputs.
type chatWriter struct {
	isHooked bool
	// readers has each sequence of a stream that has begun.
	readers map[int]*openai.MessageReader
	// messages and contents are the elements of the reply or the part that is being written.
	messages [][]byte
	contents []string
}

func (c *chatWriter) readWhole(result *codecs.Result) error {
	for i, g := range result.Generations {
		if err := c.add(c.newReader(result).Whole(afterPrompt(result, i, g.Text))); err != nil {
			return err
		}
	}
	return nil
}

func (c *chatWriter) readPart(result *codecs.Result, chunk codecs.Chunk) error {
	if c.readers[chunk.Index] == nil {
		c.readers[chunk.Index], chunk.Text = c.newReader(result), afterPrompt(result, chunk.Index, chunk.Text)
	}
	c.messages, c.contents = nil, nil
	return c.add(c.readers[chunk.Index].Delta(chunk.Text, chunk.Finished != nil))
}

// afterPrompt leaves out a prompt that starts a sequence's text, since that may show calls of its own.
func afterPrompt(result *codecs.Result, sequence int, text string) string {
	if !result.Options.ReturnFullText {
		return text
	}
	return strings.TrimPrefix(text, result.Prompts[sequence/result.Options.NumReturnSequences])
}

func (c *chatWriter) newReader(result *codecs.Result) *openai.MessageReader {
	return openai.NewMessageReader(result.NewParser(codecs.ParseOptions{Calls: result.HasTools, Hooked: c.isHooked}))
}

func (c *chatWriter) add(message any, content string) error {
	line, err := route.Line(message)
	c.messages, c.contents = append(c.messages, line), append(c.contents, content)
	return err
}
