package openai

import (
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
)

// defaultTextTokens is OpenAI's max_tokens for /v1/completions.
const defaultTextTokens = 16

func completeText(c *call) error {
	g, err := newGeneration(c, defaultTextTokens)
	if err != nil {
		return err
	}
	if err := c.takeTextsOrIDs("prompt"); err != nil {
		return err
	}
	if err := c.checkHandlerGetsText("prompt"); err != nil {
		return err
	}
	echoes, err := route.TakeBool(c.Body, "echo")
	if err != nil {
		return err
	}
	if c.Info.Task == codecs.TaskTextGeneration && c.Body["return_full_text"] == nil {
		c.Request.Parameters["return_full_text"] = echoes
	} else if echoes {
		return codecs.Refuse("echo", "this needs a model that continues its prompt, and no return_full_text")
	}
	for _, name := range []string{"max_tokens", "max_completion_tokens"} {
		if count, err := params.DecodeInteger(c.Body[name]); echoes && err == nil && count == 0 {
			c.Request.EchoOnly = true
			delete(c.Body, name)
		}
	}
	s := &textShape{sequences: map[int]*tokenQueue{}}
	if count := route.Take(c.Body, "logprobs"); count != nil && count != false {
		if err := g.askForLogprobs("logprobs", count); err != nil {
			return err
		}
		s.hasLogprobs, c.Request.Parameters["decoder_input_details"] = true, echoes
	}
	return g.answer(s, "cmpl-", "text_completion", "text_completion")
}

type textChoice struct {
	Index        int           `json:"index"`
	Text         string        `json:"text"`
	Logprobs     *textLogprobs `json:"logprobs"`
	FinishReason *string       `json:"finish_reason"`
}

type textShape struct {
	hasLogprobs bool
	sequences   map[int]*tokenQueue
}

func (s *textShape) whole(index int, g codecs.Generation, result *codecs.Result) any {
	return s.parts(codecs.Chunk{Index: index, Text: g.Text, Prompt: g.Prompt, Finished: &g}, result)[0]
}

func (s *textShape) parts(chunk codecs.Chunk, _ *codecs.Result) []any {
	choice := textChoice{Index: chunk.Index, Text: chunk.Text, FinishReason: finishReason(chunk.Finished)}
	if s.hasLogprobs {
		if s.sequences[chunk.Index] == nil {
			s.sequences[chunk.Index] = &tokenQueue{}
		}
		choice.Logprobs = textLogprobsOf(s.sequences[chunk.Index].push(chunk))
	}
	if chunk.Text == "" && chunk.Finished == nil && (choice.Logprobs == nil || len(choice.Logprobs.Tokens) == 0) {
		return nil
	}
	return []any{choice}
}
