package openai

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func completeChat(c *call) error {
	// A default length yields to the context, so this is all that the prompt leaves.
	g, err := newGeneration(c, max(c.Info.MaxTotalTokens, 1))
	if err != nil {
		return err
	}
	if err := c.takeMessages(); err != nil {
		return err
	}
	tools, _ := c.Body["tools"].(jsontree.Array)
	s := &chatShape{sequences: map[int]*chatSequence{}}
	s.parsing = codecs.ParseOptions{Calls: len(tools) > 0 && c.Body["tool_choice"] != "none", Hooked: c.Info.HasHandler}
	for _, name := range apicall.TemplateMembers {
		switch c.Body[name].(type) {
		case nil, jsontree.Array, jsontree.Object:
		default:
			return codecs.Refuse(name, "must be a JSON list or object, not %s", route.Describe(c.Body[name]))
		}
	}
	if s.hasLogprobs, err = route.TakeBool(c.Body, "logprobs"); err != nil {
		return err
	}
	if count := route.Take(c.Body, "top_logprobs"); s.hasLogprobs {
		err = g.askForLogprobs("top_logprobs", count)
	} else if count != nil && count != int64(0) {
		err = codecs.Refuse("top_logprobs", "this needs logprobs to be true")
	}
	if err != nil {
		return err
	}
	return g.answer(s, "chatcmpl-", "chat.completion", "chat.completion.chunk")
}

func (c *call) takeMessages() error {
	if kinds, _ := c.Body["modalities"].([]any); slices.ContainsFunc(kinds, func(kind any) bool { return kind != "text" }) {
		return codecs.Refuse("modalities", "this server makes only text")
	} else if kinds != nil {
		delete(c.Body, "modalities")
	}
	if echo := route.Take(c.Body, "echo"); echo != nil && !route.IsFalse(echo) {
		return codecs.Refuse("echo", "a chat's reply holds only the assistant's message")
	}
	if c.Info.Task == codecs.TaskTextGeneration && c.Body["return_full_text"] == nil {
		c.Request.Parameters["return_full_text"] = false
	}
	value := route.Take(c.Body, "messages")
	if c.Request.Messages, _ = value.([]any); len(c.Request.Messages) == 0 && (value != nil || !c.Info.HasHandler) {
		return codecs.Refuse("messages", `must be a list of one or more, such as [{"role": "user", "content": "Hello"}]`)
	}
	return nil
}

type chatChoice struct {
	Index        int           `json:"index"`
	Message      *message      `json:"message,omitempty"`
	Delta        *delta        `json:"delta,omitempty"`
	Logprobs     *chatLogprobs `json:"logprobs"`
	FinishReason *string       `json:"finish_reason"`
}

type message struct {
	Role string `json:"role"`
	// Content is null in a message that has only calls.
	Content   *string    `json:"content"`
	ToolCalls []toolCall `json:"tool_calls,omitempty"`
	thoughts
}

// thoughts are a model's reasoning, under vLLM's name and under llama.cpp's.
type thoughts struct {
	Reasoning        string `json:"reasoning,omitempty"`
	ReasoningContent string `json:"reasoning_content,omitempty"`
}

type delta struct {
	Role      string      `json:"role,omitempty"`
	Content   *string     `json:"content,omitempty"`
	ToolCalls []callDelta `json:"tool_calls,omitempty"`
	thoughts
}

type chatShape struct {
	hasLogprobs bool
	parsing     codecs.ParseOptions
	// sequences has each one that has begun.
	sequences map[int]*chatSequence
}

func (s *chatShape) whole(index int, g codecs.Generation, result *codecs.Result) any {
	sequence := &chatSequence{parser: result.NewParser(s.parsing)}
	m, _ := sequence.message(g.Text)
	logprobs := s.logprobs(sequence, codecs.Chunk{Text: g.Text, Finished: &g}, result)
	return chatChoice{Index: index, Message: m, Logprobs: logprobs, FinishReason: sequence.finishReason(&g)}
}

func (s *chatShape) parts(chunk codecs.Chunk, result *codecs.Result) (choices []any) {
	sequence := s.sequences[chunk.Index]
	if sequence == nil {
		sequence = &chatSequence{parser: result.NewParser(s.parsing)}
		s.sequences[chunk.Index] = sequence
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{Role: "assistant", Content: new("")}})
	}
	reasoning, content, calls := sequence.read(chunk.Text, chunk.Finished != nil)
	logprobs := s.logprobs(sequence, chunk, result)
	if reasoning != "" {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{thoughts: thoughts{reasoning, reasoning}}, Logprobs: logprobs})
		logprobs = nil
	}
	if content != "" || logprobs != nil && len(logprobs.Content) > 0 {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{Content: &content}, Logprobs: logprobs})
	}
	// Many clients read only the first call of an event.
	for _, call := range calls {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{ToolCalls: []callDelta{call}}})
	}
	if chunk.Finished != nil {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{}, FinishReason: sequence.finishReason(chunk.Finished)})
	}
	return choices
}

func (s *chatShape) logprobs(sequence *chatSequence, chunk codecs.Chunk, result *codecs.Result) *chatLogprobs {
	if !s.hasLogprobs {
		return nil
	}
	return chatLogprobsOf(sequence.tokens.push(chunk), result.Options.KeepSpecialTokens)
}
