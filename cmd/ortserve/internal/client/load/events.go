package load

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"

	"github.com/ortserve/ortserve/v2/sse"
)

// Endpoint is a server that streams server-sent events.
type Endpoint struct {
	Client *http.Client
	URL    string
	APIKey string
}

type tgiEvent struct {
	Token struct{ Text string }
	Whole *string `json:"generated_text"`
}

// TGI generates over text-generation-inference's /generate_stream.
func (e Endpoint) TGI() Call {
	return func(ctx context.Context, prompt Prompt, arrived func()) (reply Reply, err error) {
		body := map[string]any{"inputs": prompt.Text, "parameters": prompt.Parameters}
		err = stream(ctx, e, "/generate_stream", body, func(event tgiEvent) (ends bool) {
			arrived()
			reply.Text += event.Token.Text
			reply.Tokens++
			return event.Whole != nil
		})
		return reply, err
	}
}

type completionEvent struct {
	Choices []struct {
		Text   string
		Reason string `json:"finish_reason"`
	}
	Usage struct {
		Tokens int `json:"completion_tokens"`
	}
}

// OpenAI generates over /v1/completions, greedily unless the prompt says otherwise.
func (e Endpoint) OpenAI(model string) Call {
	return func(ctx context.Context, prompt Prompt, arrived func()) (reply Reply, err error) {
		body := map[string]any{
			"model": model, "prompt": prompt.Text, "temperature": 0,
			"stream": true, "stream_options": map[string]any{"include_usage": true},
		}
		maps.Copy(body, prompt.Parameters)
		for ours, theirs := range map[string]string{"max_new_tokens": "max_tokens", "min_new_tokens": "min_tokens"} {
			if value, found := body[ours]; found {
				body[theirs] = value
				delete(body, ours)
			}
		}
		err = stream(ctx, e, "/v1/completions", body, func(event completionEvent) (ends bool) {
			if len(event.Choices) > 0 && event.Choices[0].Text != "" {
				arrived()
				reply.Text += event.Choices[0].Text
			}
			reply.Tokens = max(reply.Tokens, event.Usage.Tokens)
			return len(event.Choices) > 0 && event.Choices[0].Reason != ""
		})
		return reply, err
	}
}

func stream[Event any](ctx context.Context, e Endpoint, path string, body any, receive func(Event) (ends bool)) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.URL+path, bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/json"); e.APIKey != "" {
		request.Header.Set("Authorization", "Bearer "+e.APIKey)
	}
	response, err := e.Client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 500))
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	ended := false
	for data, err := range sse.Read(response.Body, 64<<20) {
		if err != nil {
			return err
		}
		if string(data) == "[DONE]" {
			continue
		}
		var failure struct{ Error any }
		var event Event
		if json.Unmarshal(data, &failure) != nil || failure.Error != nil || json.Unmarshal(data, &event) != nil {
			return fmt.Errorf("the stream sent %.500s", data)
		}
		ended = receive(event) || ended
	}
	if !ended {
		return errors.New("the stream closed before its text had ended")
	}
	return nil
}
