package openai

import (
	"math"
	"slices"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

// defaultTextTokens is OpenAI's max_tokens for /v1/completions.
const defaultTextTokens = 16

func completeText(c *call) error {
	g, err := newGeneration(c, defaultTextTokens)
	if err != nil {
		return err
	}
	if err := c.takePrompt(); err != nil {
		return err
	}
	echoes, err := route.TakeBool(c.body, "echo")
	if err != nil {
		return err
	}
	if c.info.Task == codecs.TaskTextGeneration && c.body["return_full_text"] == nil {
		c.request.Parameters["return_full_text"] = echoes
	} else if echoes {
		return invalid("echo: this needs a model that continues its prompt, and no return_full_text")
	}
	if g.scoresOnly = echoes && c.body["max_tokens"] == int64(0); g.scoresOnly {
		c.body["max_tokens"] = int64(1)
	}
	s := &textShape{scoresOnly: g.scoresOnly, offsets: map[int]int{}}
	if count := route.Take(c.body, "logprobs"); count != nil && count != false {
		if err := g.askForLogprobs("logprobs", count); err != nil {
			return err
		}
		s.hasLogprobs, c.request.Parameters["decoder_input_details"] = true, echoes
	}
	return g.answer(s, "cmpl-", "text_completion", "text_completion")
}

// takePrompt also reads a list of token ids, or a list of such lists.
func (c *call) takePrompt() error {
	prompts, _ := c.body["prompt"].([]any)
	if len(prompts) == 0 || slices.ContainsFunc(prompts, func(item any) bool { _, isText := item.(string); return isText }) {
		return c.takeTexts("prompt")
	}
	if c.info.HasHandler {
		return invalid("prompt: this model's handler reads text, not token ids (in lm-eval, set tokenized_requests=False)")
	}
	if _, isNested := prompts[0].([]any); !isNested {
		prompts = []any{prompts}
	}
	for _, prompt := range prompts {
		items, isList := prompt.([]any)
		if !isList {
			return invalid("prompt: must be one list of token ids or a list of such lists, but holds %s beside a list", route.Describe(prompt))
		}
		ids := make([]int32, len(items))
		for i, item := range items {
			id, isInteger := item.(int64)
			if ids[i] = int32(id); !isInteger || id < 0 || id > math.MaxInt32 {
				return invalid("prompt: %s is neither a text nor a token id", route.Describe(item))
			}
		}
		c.request.TokenIDs = append(c.request.TokenIDs, ids)
	}
	delete(c.body, "prompt")
	c.request.Names["inputs"] = "prompt"
	return nil
}

type textChoice struct {
	Index        int           `json:"index"`
	Text         string        `json:"text"`
	Logprobs     *textLogprobs `json:"logprobs"`
	FinishReason *string       `json:"finish_reason"`
}

type textLogprobs struct {
	Tokens        []string             `json:"tokens"`
	TokenLogprobs []*float32           `json:"token_logprobs"`
	TopLogprobs   []map[string]float32 `json:"top_logprobs"`
	TextOffset    []int                `json:"text_offset"`
}

type textShape struct {
	hasLogprobs, scoresOnly bool
	// offsets has, for each sequence, how many characters come before its next token.
	offsets map[int]int
}

func (s *textShape) whole(index int, g codecs.Generation, result *codecs.Result) any {
	return s.choice(codecs.Chunk{Index: index, Text: g.Text, Prompt: g.Prompt, Finished: &g}, g.Tokens, result)
}

func (s *textShape) parts(chunk codecs.Chunk, result *codecs.Result) []any {
	if chunk.Text == "" && chunk.Finished == nil && !s.hasLogprobs {
		return nil
	}
	_, begun := s.offsets[chunk.Index]
	return []any{s.choice(chunk, tokensOf(chunk, !begun), result)}
}

func (s *textShape) choice(chunk codecs.Chunk, tokens []codecs.Token, result *codecs.Result) textChoice {
	choice := textChoice{Index: chunk.Index, Text: chunk.Text, FinishReason: finishReason(chunk.Finished)}
	var prompt string
	if i := chunk.Index / max(1, result.Options.NumReturnSequences); i < len(result.Prompts) {
		prompt = result.Prompts[i]
	}
	if s.scoresOnly {
		choice.Text, choice.FinishReason, tokens = chunk.Text[:min(len(prompt), len(chunk.Text))], new("length"), nil
	}
	if !s.hasLogprobs {
		return choice
	}
	offset, begun := s.offsets[chunk.Index]
	if !begun && len(chunk.Prompt) == 0 {
		offset = utf8.RuneCountInString(prompt)
	}
	l := &textLogprobs{[]string{}, []*float32{}, []map[string]float32{}, []int{}}
	for _, token := range slices.Concat(chunk.Prompt, tokens) {
		var logprob *float32
		var top map[string]float32
		if !math.IsNaN(float64(token.Logprob)) {
			logprob, top = new(logprobOf(token)), topByText(token)
		}
		l.Tokens, l.TokenLogprobs = append(l.Tokens, token.Text), append(l.TokenLogprobs, logprob)
		l.TopLogprobs, l.TextOffset = append(l.TopLogprobs, top), append(l.TextOffset, offset)
		if !token.Special {
			offset += utf8.RuneCountInString(token.Text)
		}
	}
	s.offsets[chunk.Index], choice.Logprobs = offset, l
	return choice
}

// topByText always has the chosen token. Of two others with one text, the likelier stays.
func topByText(token codecs.Token) map[string]float32 {
	top := map[string]float32{}
	for _, rival := range slices.Backward(token.Top) {
		top[rival.Text] = logprobOf(rival)
	}
	top[token.Text] = logprobOf(token)
	return top
}
