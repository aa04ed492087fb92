package codecs_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/anthropic"
	"github.com/ortserve/ortserve/codecs/endpoints"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/codecs/tgi"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// server has every API in front of one model, written as a runtime would write it.
type server struct {
	v2.Service
	handler http.Handler
	info    codecs.TextInfo
	tensors.Model

	// deltas, unless nil, are what any reply parses to.
	deltas []codecs.Delta
	// call, encoded and perceived are the last that reached the model.
	call      resolve.GenerateCall
	encoded   resolve.EncodeCall
	perceived resolve.MediaCall
}

func newServer(t require.TestingT, task string, settings v2.Parameters) *server {
	s := &server{info: codecs.TextInfo{Name: "m", Device: "cpu", Task: task, MaxTotalTokens: 64, Limits: codecs.Limits{}.WithDefaults()}}
	var err error
	if config := (resolve.Config{Task: task, VocabSize: 100, Settings: settings}); codecs.Generates(task) {
		s.TextModel, err = resolve.Generation(s, config)
	} else if codecs.MediumOf(task) != "" {
		config.ReadsText = task == codecs.TaskImageFeatureExtraction
		s.TextModel, err = resolve.Perception(s, config)
	} else {
		s.TextModel, err = resolve.Encoding(s, config)
	}
	require.NoError(t, err)
	s.handler = rest.NewHandler(s, rest.Options{Routes: slices.Concat(
		anthropic.Routes(s, codecs.RouteOptions{}), tgi.Routes(s, codecs.RouteOptions{}),
		openai.Routes(s, codecs.RouteOptions{Version: "1.0"}), endpoints.Routes(s, codecs.RouteOptions{}),
	)})
	return s
}

// post takes headers as names and values in turn.
func (s *server) post(path, body string, headers ...string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	s.call, s.encoded = resolve.GenerateCall{}, resolve.EncodeCall{}
	s.handler.ServeHTTP(reply, request)
	return reply
}

// accept returns the call that a request makes.
func (s *server) accept(t testing.TB, path, body string, headers ...string) resolve.GenerateCall {
	t.Helper()
	reply := s.post(path, body, headers...)
	require.Equal(t, http.StatusOK, reply.Code, "%s %s: %s", path, body, reply.Body)
	return s.call
}

func (s *server) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	return s.Model.Infer(ctx, req)
}

func (s *server) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return s.Model.InferStream(ctx, req, send)
}

func (s *server) TextInfo() codecs.TextInfo     { return s.info }
func (s *server) TextModels() []codecs.TextInfo { return []codecs.TextInfo{s.info} }

func (s *server) Acquire(_ context.Context, name string, tasks []string) (codecs.TextModel, func(), error) {
	if name != "" && name != s.info.Name || len(tasks) > 0 && !slices.Contains(tasks, s.info.Task) {
		return nil, nil, v2.Errorf(v2.NotFound, "no such model")
	}
	return s, func() {}, nil
}

func (*server) Tokenize(_ context.Context, text string, _ bool) ([]codecs.TokenSpan, error) {
	return []codecs.TokenSpan{{Text: text, End: len(text)}}, nil
}

func (*server) Detokenize(_ context.Context, ids []int32) (string, []string, error) {
	return strings.Repeat("x", len(ids)), slices.Repeat([]string{"x"}, len(ids)), nil
}

// promptsOf stands in for a tokenizer and a chat template.
func promptsOf(call resolve.GenerateCall) []string {
	if call.Chat != nil {
		return []string{"Hi"}
	}
	return append(convertAll(call.TokenIDs, func(ids []int32) string { return strings.Repeat("x", len(ids)) }), call.Texts...)
}

func (s *server) Parse(string, bool) []codecs.Delta { return s.deltas }

// Generate says each prompt again, as one token.
func (s *server) Generate(_ context.Context, call resolve.GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) error {
	s.call, result.Prompts = call, promptsOf(call)
	if s.deltas != nil {
		result.NewParser = func(codecs.ParseOptions) codecs.Parser { return s }
	}
	for _, text := range result.Prompts {
		for range call.Options.NumReturnSequences {
			token := codecs.Token{ID: 1, Text: text, Logprob: -1}
			g := codecs.Generation{Text: text, FinishReason: codecs.FinishLength, PromptTokens: 1, GeneratedTokens: 1, Tokens: []codecs.Token{token}}
			if emit != nil {
				if err := emit(codecs.Chunk{Index: len(result.Generations), Text: text, Token: token, Finished: &g}); err != nil {
					return err
				}
			}
			result.Generations = append(result.Generations, g)
		}
	}
	return nil
}

// Encode gives each text a vector, and a result that any task's reply can be made of.
func (s *server) Encode(_ context.Context, call resolve.EncodeCall) (*codecs.Result, error) {
	s.encoded = call
	n := len(call.Texts) + len(call.TokenIDs)
	return &codecs.Result{
		Output:     slices.Repeat([]any{codecs.ZeroShotLabels{Labels: []string{"a"}, Scores: []float32{1}}}, n),
		Embeddings: slices.Repeat([][]float32{{3, 4}}, n),
		Readings:   slices.Repeat([]codecs.Reading{{PromptTokens: 1}}, n),
	}, nil
}
