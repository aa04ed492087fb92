package e2e

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// scriptedTools are those that the scripted model calls, in turn.
var scriptedTools = []struct{ definition, name, arguments, result string }{
	{`{"type": "function", "function": {"name": "find_home", "parameters": {"properties": {"person": {"type": "string"}}}}}`, "find_home", `{"person": "Ada"}`, "Lisbon"},
	{`{"type": "function", "function": {"name": "read_sky", "parameters": {"properties": {"city": {"type": "string"}}}}}`, "read_sky", `{"city": "Lisbon"}`, "sunny"},
}

const scriptedAnswer = "Ada needs no umbrella."

// carriedMessage is OpenAI's message, or a delta of one.
type carriedMessage struct {
	Role      string        `json:"role"`
	Content   string        `json:"content"`
	Reasoning string        `json:"reasoning,omitempty"`
	Calls     []carriedCall `json:"tool_calls,omitempty"`
	CallID    string        `json:"tool_call_id,omitempty"`
}

type carriedCall struct {
	Index    int    `json:"index,omitempty"`
	ID       string `json:"id"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func (m *carriedMessage) add(delta carriedMessage) {
	m.Role, m.Content, m.Reasoning = m.Role+delta.Role, m.Content+delta.Content, m.Reasoning+delta.Reasoning
	for _, call := range delta.Calls {
		if call.ID != "" {
			m.Calls = append(m.Calls, call)
		} else {
			m.Calls[call.Index].Function.Arguments += call.Function.Arguments
		}
	}
}

func checkToolLoop(t *testing.T, answer func(chat []carriedMessage) carriedMessage) {
	chat := []carriedMessage{{Role: "user", Content: "Should Ada take an umbrella?"}}
	for _, tool := range scriptedTools {
		said := answer(chat)
		assert.Equal(t, []string{"assistant", "Let me see.", ""}, []string{said.Role, strings.TrimSpace(said.Reasoning), said.Content})
		require.Len(t, said.Calls, 1)
		assert.Equal(t, tool.name, said.Calls[0].Function.Name)
		assert.JSONEq(t, tool.arguments, said.Calls[0].Function.Arguments)
		chat = append(chat, said, carriedMessage{Role: "tool", CallID: said.Calls[0].ID, Content: tool.result})
	}
	said := answer(chat)
	assert.Equal(t, scriptedAnswer, said.Content)
	assert.Empty(t, said.Calls)
}

type inferInParts func(context.Context, *v2.InferRequest, func(*v2.InferResponse) error) error

func inOnePart(infer func(context.Context, *v2.InferRequest) (*v2.InferResponse, error)) inferInParts {
	return func(ctx context.Context, request *v2.InferRequest, send func(*v2.InferResponse) error) error {
		reply, err := infer(ctx, request)
		if err != nil {
			return err
		}
		return send(reply)
	}
}

func textsInput(name string, texts ...string) v2.Tensor {
	return v2.NewBytesTensor(name, []int64{int64(len(texts))}, texts)
}

func TestChatWithToolsOverV2(t *testing.T) {
	const redact = `def on_chunk(text, request): return text.replace("Ada", "X")`
	server := servertest.Start(t, scriptedModel, "redacted="+addModel(t, t.TempDir(), scriptedModel, "handler.star", redact))
	tools := textsInput("tools", scriptedTools[0].definition, scriptedTools[1].definition)
	for name, infer := range map[string]inferInParts{
		"REST": inOnePart(server.REST.Infer), "gRPC": inOnePart(server.GRPC.Infer), "REST stream": server.REST.InferStream, "gRPC stream": server.GRPC.InferStream,
	} {
		// join gives each sequence's message.
		join := func(t *testing.T, request *v2.InferRequest, count int) []carriedMessage {
			said := make([]carriedMessage, count)
			require.NoError(t, infer(t.Context(), request, func(part *v2.InferResponse) error {
				first, _ := part.Parameters["index"].(int64)
				for i, text := range outputStrings(t, part, "message") {
					var delta carriedMessage
					require.NoError(t, json.Unmarshal([]byte(text), &delta))
					if said[int(first)+i].add(delta); request.Outputs != nil {
						assert.Equal(t, delta.Content, outputStrings(t, part, "content")[i])
					}
				}
				return nil
			}))
			return said
		}
		t.Run(name+"/a loop", func(t *testing.T) {
			checkToolLoop(t, func(chat []carriedMessage) carriedMessage {
				return join(t, &v2.InferRequest{ModelName: "scripted", Inputs: []v2.Tensor{textsInput("messages", jsonOf(t, chat)), tools}}, 1)[0]
			})
		})
		t.Run(name+"/several sequences", func(t *testing.T) {
			for _, said := range join(t, &v2.InferRequest{
				ModelName: "scripted", Inputs: []v2.Tensor{textsInput("messages", `{"role": "user", "content": "It is sunny."}`)},
				Parameters: v2.Parameters{"n": int64(2), "do_sample": true, "return_full_text": true}, Outputs: []v2.RequestedOutput{{Name: "content"}, {Name: "message"}},
			}, 2) {
				assert.Equal(t, scriptedAnswer, said.Content)
			}
		})
		t.Run(name+"/a hook covers a call's arguments", func(t *testing.T) {
			said := join(t, &v2.InferRequest{
				ModelName: "redacted", Inputs: []v2.Tensor{textsInput("messages", `{"role": "user", "content": "Hi"}`)},
				Parameters: v2.Parameters{"tools": scriptedTools[0].definition, "tool_choice": "required"},
			}, 1)[0]
			require.Len(t, said.Calls, 1)
			assert.JSONEq(t, `{"person": "X"}`, said.Calls[0].Function.Arguments)
		})
	}

	for streams, infer := range map[bool]inferInParts{false: inOnePart(server.REST.Infer), true: server.REST.InferStream} {
		t.Run("as Seldon's agent translates it", func(t *testing.T) {
			checkToolLoop(t, func(chat []carriedMessage) (said carriedMessage) {
				request := &v2.InferRequest{ModelName: "scripted", Inputs: append(seldonInputs(t, chat), tools)}
				request.Parameters = v2.Parameters{"llm_parameters": map[string]any{"stream": streams}}
				require.NoError(t, infer(t.Context(), request, func(part *v2.InferResponse) error {
					var reply struct {
						Choices []struct{ Message, Delta carriedMessage }
					}
					if text := outputStrings(t, part, "output_all")[0]; text != "[DONE]" {
						require.NoError(t, json.Unmarshal([]byte(text), &reply))
						said.add(reply.Choices[0].Message)
						said.add(reply.Choices[0].Delta)
					}
					return nil
				}))
				return said
			})
		})
	}
}

func seldonInputs(t *testing.T, chat []carriedMessage) []v2.Tensor {
	if len(chat) == 1 {
		return []v2.Tensor{textsInput("role", chat[0].Role), textsInput("content", chat[0].Content)}
	}
	var roles, contents, calls, ids []string
	for _, message := range chat {
		made := ""
		if message.Calls != nil {
			made = jsonOf(t, []string{jsonOf(t, message.Calls[0])})
		}
		roles, contents = append(roles, message.Role), append(contents, jsonOf(t, []string{message.Content}))
		calls, ids = append(calls, made), append(ids, message.CallID)
	}
	return []v2.Tensor{textsInput("role", roles...), textsInput("content", contents...), textsInput("tool_calls", calls...), textsInput("tool_call_id", ids...)}
}
