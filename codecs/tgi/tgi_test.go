package tgi

import (
	"context"
	"errors"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// scriptedModel emits its chunks and then fails. It is its own backend.
type scriptedModel struct {
	codecs.Backend
	codecs.TextModel
	result codecs.Result
	chunks []codecs.Chunk
	err    error
}

func (m scriptedModel) Acquire(_ context.Context, _ string, _ []string) (codecs.TextModel, func(), error) {
	return m, func() {}, nil
}

func (scriptedModel) TextInfo() codecs.TextInfo {
	return codecs.TextInfo{Task: codecs.TaskTextGeneration}
}

func (m scriptedModel) Respond(_ context.Context, _ *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	for _, chunk := range m.chunks {
		if err := emit(&m.result, chunk); err != nil {
			return nil, err
		}
	}
	return nil, m.err
}

func (m scriptedModel) stream() (reply *httptest.ResponseRecorder, reported error) {
	routes := Routes(m, codecs.RouteOptions{OnError: func(_ context.Context, err error) { reported = err }})
	reply = httptest.NewRecorder()
	rest.NewHandler(nil, rest.Options{Routes: routes}).
		ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/generate_stream", strings.NewReader(`{"inputs": "Hi"}`)))
	return reply, reported
}

func TestAnErrorBeforeTheFirstTokenHasAStatus(t *testing.T) {
	for _, tc := range []struct {
		err    error
		status int
		body   string
	}{
		{v2.Errorf(v2.Overloaded, "full"), 429, `{"error": "full", "error_type": "overloaded"}`},
		{errors.New("no kernel"), 424, `{"error": "Request failed during generation: no kernel", "error_type": "generation"}`},
		{&v2.StatusError{Status: 403, Message: "not for you"}, 403, `{"error": "not for you"}`},
	} {
		reply, reported := scriptedModel{err: tc.err}.stream()
		assert.Equal(t, tc.status, reply.Code)
		assert.JSONEq(t, tc.body, reply.Body.String())
		assert.Equal(t, tc.status == 429, reply.Header().Get("Retry-After") != "")
		assert.ErrorIs(t, reported, tc.err)
	}
}

func TestALaterErrorIsTheLastEvent(t *testing.T) {
	// The chunk's text is what a hook left of the token's.
	chunk := codecs.Chunk{Text: "[name]\n\n", Token: codecs.Token{ID: 7, Text: "Ann", Logprob: float32(math.Inf(-1))}}
	reply, reported := scriptedModel{chunks: []codecs.Chunk{chunk}, err: errors.New("no kernel")}.stream()
	assert.Equal(t, http.StatusOK, reply.Code)
	assert.Equal(t, `data: {"index":1,"token":{"id":7,"text":"[name]\n\n","logprob":-3.4028235e+38,"special":false},"generated_text":null,"details":null}

data: {"error":"Request failed during generation: no kernel","error_type":"generation"}

`, reply.Body.String())
	assert.EqualError(t, reported, "no kernel")
}

func TestAPromptThatAHookHeldBackIsNoTokensText(t *testing.T) {
	model := scriptedModel{
		result: codecs.Result{Options: codecs.GenerateOptions{ReturnFullText: true}, Prompts: []string{"The mill stood"}},
		chunks: []codecs.Chunk{{Text: "The mill "}, {}, {Text: "stood, "}, {Text: "stood"}},
	}
	reply, _ := model.stream()
	var texts []string
	for _, found := range regexp.MustCompile(`"text":"(.*?)"`).FindAllStringSubmatch(reply.Body.String(), -1) {
		texts = append(texts, found[1])
	}
	assert.Equal(t, []string{"", "", ", ", "stood"}, texts)
}
