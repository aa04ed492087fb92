package openai

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// failing is a backend whose one model emits some chunks and then fails.
type failing struct {
	codecs.Backend
	codecs.TextModel
	chunks int
	err    error
}

func (f failing) TextModels() []codecs.TextInfo { return []codecs.TextInfo{f.TextInfo()} }

func (failing) TextInfo() codecs.TextInfo {
	return codecs.TextInfo{Name: "m", Task: codecs.TaskTextGeneration}
}

func (f failing) Acquire(_ context.Context, _ string, _ []string) (codecs.TextModel, func(), error) {
	return f, func() {}, nil
}

func (f failing) Respond(_ context.Context, _ *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	for range f.chunks {
		if err := emit(&codecs.Result{}, codecs.Chunk{Text: "a"}); err != nil {
			return nil, err
		}
	}
	return nil, f.err
}

func TestAStreamsErrorIsAStatusUntilItsFirstEvent(t *testing.T) {
	stream := func(backend failing) *httptest.ResponseRecorder {
		w, body := httptest.NewRecorder(), strings.NewReader(`{"prompt": "a", "stream": true}`)
		Routes(backend, codecs.RouteOptions{})[0].Handler.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/completions", body))
		return w
	}
	early := stream(failing{err: v2.Errorf(v2.Overloaded, "full")})
	assert.Equal(t, http.StatusTooManyRequests, early.Code)
	assert.NotEmpty(t, early.Header().Get("Retry-After"))
	assert.JSONEq(t, `{"error": {"message": "full", "type": "rate_limit_error", "param": null, "code": "rate_limit_exceeded"}}`, early.Body.String())

	late := stream(failing{chunks: 1, err: v2.Errorf(v2.NotReady, "closed")})
	assert.Equal(t, http.StatusOK, late.Code)
	events := strings.Split(late.Body.String(), "\n\n")
	assert.Equal(t, []string{`data: {"error":{"message":"closed","type":"server_error","param":null,"code":null}}`, "data: [DONE]", ""}, events[1:])
}

func TestAStreamThatWasHeldBackKeepsItsLogprobs(t *testing.T) {
	whole := codecs.Generation{Text: "ab", Tokens: []codecs.Token{{ID: 1, Bytes: "a"}, {ID: 2, Bytes: "b", Offset: 1}}}
	chunk := codecs.Chunk{Text: whole.Text, Finished: &whole}

	text := (&textShape{hasLogprobs: true, sequences: map[int]*tokenQueue{}}).parts(chunk, &codecs.Result{})
	assert.Equal(t, []string{"a", "b"}, text[0].(textChoice).Logprobs.Tokens)
	chat := (&chatShape{hasLogprobs: true, sequences: map[int]*chatSequence{0: {parser: scriptedParser{{Text: "ab"}}}}}).parts(chunk, &codecs.Result{})
	assert.Len(t, chat[0].(chatChoice).Logprobs.Content, 2)
}

type scriptedParser []codecs.Delta

func (p scriptedParser) Parse(string, bool) []codecs.Delta { return p }

func TestACallHasItsIDAndNameOnce(t *testing.T) {
	sequence := chatSequence{parser: scriptedParser{
		{Kind: codecs.DeltaCallArguments, Text: "}"},
		{Kind: codecs.DeltaCallName, Text: "g", Call: 1},
		{Kind: codecs.DeltaCallArguments, Text: "{", Call: 1},
	}}
	_, _, calls := sequence.read("", false)
	require.Len(t, calls, 2)
	assert.Regexp(t, `^[A-Z0-9]{9}$`, calls[1].ID)
	assert.Equal(t, []callDelta{
		{0, toolCall{Function: function{Arguments: "}"}}},
		{1, toolCall{calls[1].ID, "function", function{"g", "{"}}},
	}, calls)
}
