package openai

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
)

func completeChat(c *call) error {
	// A default length yields to the context, so this is all that the prompt leaves.
	g, err := newGeneration(c, max(c.info.MaxTotalTokens, 1))
	if err != nil {
		return err
	}
	if err := c.takeMessages(); err != nil {
		return err
	}
	tools, _ := c.body["tools"].([]any)
	s := &chatShape{hasTools: len(tools) > 0 && c.body["tool_choice"] != "none", readers: map[int]*callReader{}}
	// A template prints these, so their keys must keep their order.
	for _, name := range []string{"tools", "documents", "chat_template_kwargs"} {
		switch c.body[name].(type) {
		case []any, map[string]any:
			c.body[name] = string(c.textOf(name))
		case nil:
		default:
			return invalid("%s: must be a JSON list or object, not %s", name, route.Describe(c.body[name]))
		}
	}
	if s.hasLogprobs, err = route.TakeBool(c.body, "logprobs"); err != nil {
		return err
	}
	if count := route.Take(c.body, "top_logprobs"); s.hasLogprobs {
		err = g.askForLogprobs("top_logprobs", count)
	} else if count != nil && count != int64(0) {
		err = invalid("top_logprobs: this needs logprobs to be true")
	}
	if err != nil {
		return err
	}
	return g.answer(s, "chatcmpl-", "chat.completion", "chat.completion.chunk")
}

func (c *call) takeMessages() error {
	if kinds, _ := c.body["modalities"].([]any); slices.ContainsFunc(kinds, func(kind any) bool { return kind != "text" }) {
		return invalid("modalities: this server makes only text")
	} else if kinds != nil {
		delete(c.body, "modalities")
	}
	if echo := route.Take(c.body, "echo"); echo != nil && !route.IsFalse(echo) {
		return invalid("echo: a chat's reply holds only the assistant's message")
	}
	if c.info.Task == codecs.TaskTextGeneration && c.body["return_full_text"] == nil {
		c.request.Parameters["return_full_text"] = false
	}
	value := route.Take(c.body, "messages")
	if c.request.Messages, _ = value.([]any); len(c.request.Messages) == 0 && (value != nil || !c.info.HasHandler) {
		return invalid(`messages: must be a list of one or more, such as [{"role": "user", "content": "Hello"}]`)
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
}

type delta struct {
	Role      string      `json:"role,omitempty"`
	Content   *string     `json:"content,omitempty"`
	ToolCalls []callDelta `json:"tool_calls,omitempty"`
}

type chatLogprobs struct {
	Content []chosenToken `json:"content"`
}

type chatToken struct {
	Token   string  `json:"token"`
	Logprob float32 `json:"logprob"`
	Bytes   []int   `json:"bytes"`
}

type chosenToken struct {
	chatToken
	TopLogprobs []chatToken `json:"top_logprobs"`
}

type chatShape struct {
	hasLogprobs, hasTools bool
	// readers has one for each sequence that a stream has begun.
	readers map[int]*callReader
}

func (s *chatShape) whole(index int, g codecs.Generation, _ *codecs.Result) any {
	reader := &callReader{enabled: s.hasTools}
	content, calls := reader.read(g.Text, true)
	m := &message{Role: "assistant", Content: &content}
	for _, call := range calls {
		m.ToolCalls = append(m.ToolCalls, call.toolCall)
	}
	if content == "" && len(calls) > 0 {
		m.Content = nil
	}
	return chatChoice{Index: index, Message: m, Logprobs: s.logprobs(g.Tokens), FinishReason: reader.finishReason(&g)}
}

func (s *chatShape) parts(chunk codecs.Chunk, _ *codecs.Result) (choices []any) {
	reader, begun := s.readers[chunk.Index]
	if !begun {
		reader = &callReader{enabled: s.hasTools}
		s.readers[chunk.Index] = reader
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{Role: "assistant", Content: new("")}})
	}
	content, calls := reader.read(chunk.Text, chunk.Finished != nil)
	logprobs := s.logprobs(tokensOf(chunk, !begun))
	if content != "" || logprobs != nil && len(logprobs.Content) > 0 {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{Content: &content}, Logprobs: logprobs})
	}
	// Many clients read only the first call of an event.
	for _, call := range calls {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{ToolCalls: []callDelta{call}}})
	}
	if chunk.Finished != nil {
		choices = append(choices, chatChoice{Index: chunk.Index, Delta: &delta{}, FinishReason: reader.finishReason(chunk.Finished)})
	}
	return choices
}

// logprobs leaves out special tokens, which are no part of the content.
func (s *chatShape) logprobs(tokens []codecs.Token) *chatLogprobs {
	if !s.hasLogprobs {
		return nil
	}
	l := &chatLogprobs{Content: []chosenToken{}}
	for _, token := range tokens {
		chosen := chosenToken{chatTokenOf(token), []chatToken{}}
		for _, rival := range token.Top {
			chosen.TopLogprobs = append(chosen.TopLogprobs, chatTokenOf(rival))
		}
		if !token.Special {
			l.Content = append(l.Content, chosen)
		}
	}
	return l
}

func chatTokenOf(token codecs.Token) chatToken {
	t := chatToken{token.Text, logprobOf(token), make([]int, len(token.Text))}
	for i, b := range []byte(token.Text) {
		t.Bytes[i] = int(b)
	}
	return t
}
