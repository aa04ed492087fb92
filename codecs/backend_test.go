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
	"github.com/ortserve/ortserve/codecs/endpoints"
	"github.com/ortserve/ortserve/codecs/openai"
	"github.com/ortserve/ortserve/codecs/tgi"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// server has every API in front of one model, written as a runtime would write it.
type server struct {
	v2.Service
	handler http.Handler
	info    codecs.TextInfo
	// One of the two codecs is set.
	generation *codecs.GenerationCodec
	encoder    *codecs.EncoderCodec

	// call and encoded are the last that reached the model.
	call    codecs.GenerateCall
	encoded codecs.EncodeCall
	chat    codecs.Chat
}

func newServer(t require.TestingT, task string, settings v2.Parameters) *server {
	s := &server{}
	var err error
	if slices.Contains(codecs.GenerativeTasks(), task) {
		s.generation, err = codecs.NewGenerationCodec(codecs.GenerationConfig{Task: task, VocabSize: 100, Settings: settings})
		require.NoError(t, err)
		s.info = s.generation.TextInfo()
	} else {
		s.encoder, err = codecs.NewEncoderCodec(codecs.EncoderConfig{Task: task, Settings: settings})
		require.NoError(t, err)
		s.info = s.encoder.TextInfo()
	}
	s.info.Name, s.info.Device, s.info.MaxTotalTokens = "m", "cpu", 64
	s.handler = rest.NewHandler(s, rest.Options{Routes: slices.Concat(
		tgi.Routes(s, tgi.Options{}), openai.Routes(s, openai.Options{Version: "1.0"}), endpoints.Routes(s, endpoints.Options{}),
	)})
	return s
}

// post takes headers as names and values in turn.
func (s *server) post(path, body string, headers ...string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	s.call, s.encoded = codecs.GenerateCall{}, codecs.EncodeCall{}
	s.handler.ServeHTTP(reply, request)
	return reply
}

// accept returns the call that a request makes.
func (s *server) accept(t testing.TB, path, body string, headers ...string) codecs.GenerateCall {
	t.Helper()
	reply := s.post(path, body, headers...)
	require.Equal(t, http.StatusOK, reply.Code, "%s %s: %s", path, body, reply.Body)
	return s.call
}

func (s *server) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	return codecs.Infer(ctx, s, req)
}

func (s *server) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return codecs.InferStream(ctx, s, req, send)
}

func (s *server) TextInfo() codecs.TextInfo     { return s.info }
func (s *server) TextModels() []codecs.TextInfo { return []codecs.TextInfo{s.info} }

func (s *server) Acquire(_ context.Context, name string, tasks []string) (codecs.TextModel, func(), error) {
	if name != "" && name != s.info.Name || len(tasks) > 0 && !slices.Contains(tasks, s.info.Task) {
		return nil, nil, v2.Errorf(v2.NotFound, "no such model")
	}
	return s, func() {}, nil
}

func (s *server) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	if s.encoder != nil {
		return s.encoder.Respond(ctx, s, req)
	}
	return s.generation.Respond(ctx, s, req, emit)
}

func (*server) Tokenize(_ context.Context, text string, _ bool) ([]codecs.TokenSpan, error) {
	return []codecs.TokenSpan{{Text: text, End: len(text)}}, nil
}

func (*server) Detokenize(_ context.Context, ids []int32) (string, error) {
	return strings.Repeat("x", len(ids)), nil
}

func (s *server) RenderChat(_ context.Context, chat codecs.Chat) (codecs.ChatPrompt, error) {
	s.chat = chat
	return codecs.ChatPrompt{Text: "Hi"}, nil
}

func (*server) CheckConstraint(context.Context, codecs.Constraint) error { return nil }

// Generate says each prompt again, as one token.
func (s *server) Generate(_ context.Context, call codecs.GenerateCall, emit func(codecs.Chunk) error) (all []codecs.Generation, _ error) {
	s.call = call
	for _, text := range call.Texts {
		for range call.Options.NumReturnSequences {
			token := codecs.Token{ID: 1, Text: text, Logprob: -1}
			g := codecs.Generation{Text: text, FinishReason: codecs.FinishLength, PromptTokens: 1, GeneratedTokens: 1, Tokens: []codecs.Token{token}}
			if emit != nil {
				if err := emit(codecs.Chunk{Index: len(all), Text: text, Token: token, Finished: &g}); err != nil {
					return nil, err
				}
			}
			all = append(all, g)
		}
	}
	return all, nil
}

// Encode gives each text a vector, and a result that any task's reply can be made of.
func (s *server) Encode(_ context.Context, call codecs.EncodeCall) (*codecs.Encoding, error) {
	s.encoded = call
	n := len(call.Texts)
	return &codecs.Encoding{
		Output: slices.Repeat([]any{map[string]any{"labels": []string{"a"}, "scores": []float32{1}}}, n),
		Tensors: map[string]v2.Tensor{
			"embedding":     v2.NewTensor("", []int64{int64(n), 2}, slices.Repeat([]float32{3, 4}, n)),
			"prompt_tokens": v2.NewTensor("", []int64{int64(n)}, slices.Repeat([]int64{1}, n)),
		},
	}, nil
}
