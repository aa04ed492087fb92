package rest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

const generatePath = "/v2/models/writer/generate"

func TestGenerateBecomesAnInferRequest(t *testing.T) {
	service, requests := recording()
	s := serve(t, service, rest.Options{})
	s.post(generatePath, `{"id":"7","text_input":"Hi","max_tokens":5,"parameters":{"details":true,"temperature":1.0}}`)
	assert.Equal(t, &v2.InferRequest{
		ModelName:  "writer",
		ID:         "7",
		Parameters: v2.Parameters{"details": true, "temperature": 1.0},
		Inputs:     []v2.Tensor{text("text_input", "Hi")},
		Outputs:    []v2.RequestedOutput{{Name: "text_output"}, {Name: "details"}},
		Fields:     v2.Parameters{"max_tokens": int64(5)},
	}, <-requests)

	s.post(generatePath, `{"text_input":[""],"parameters":{"details":false,"n":1}}`)
	req := <-requests
	assert.Equal(t, []v2.Tensor{text("text_input", "")}, req.Inputs)
	assert.Equal(t, []v2.RequestedOutput{{Name: "text_output"}}, req.Outputs)
}

func TestGenerate(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	s.post(generatePath, `{"text_input":"Hi"}`).requireJSON(t, `{"model_name":"writer","text_output":"Hello world"}`)
	s.post("/v2/models/writer/versions/3/generate", `{"text_input":"Hi","parameters":{"details":true,"colour":"red"}}`).requireJSON(t, `{
		"model_name":"writer","model_version":"3","text_output":"Hello world",
		"parameters":{"ignored_parameters":"colour","warnings":"unknown parameter"},
		"details":{"finish_reason":"length","logprobs":[`+token("Hello")+","+token(" world")+`]}}`)
}

func TestGenerateStream(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	events := s.post(generatePath+"_stream", `{"text_input":"Hi","parameters":{"details":true}}`).events(t)
	require.Len(t, events, 2)
	assert.JSONEq(t, `{"model_name":"writer","text_output":"Hello","token":`+token("Hello")+`}`, events[0])
	assert.JSONEq(t, `{"model_name":"writer","text_output":" world","token":`+token(" world")+`,
		"details":{"finish_reason":"length","token":`+token(" world")+`}}`, events[1])

	events = s.post(generatePath+"_stream", `{"text_input":"Hi","parameters":{"colour":1}}`).events(t)
	assert.Contains(t, events[0], `"ignored_parameters":"colour"`)
	assert.Equal(t, []string{inferOutput}, s.post("/v2/models/echo/generate_stream", inferBody).events(t))
}

func TestGenerateRefusals(t *testing.T) {
	s := serve(t, &fake{infer: func(_ context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
		texts, err := req.Inputs[0].Strings()
		return &v2.InferResponse{Outputs: []v2.Tensor{map[string]v2.Tensor{
			"two":     text("text_output", "a", "b"),
			"other":   text("label", "a"),
			"numbers": v2.NewTensor("text_output", []int64{1}, []int8{1}),
			"binary":  text("text_output", "\xff"),
		}[texts[0]]}}, err
	}}, rest.Options{})
	for body, want := range map[string]string{
		`{"prompt":"Hi"}`:           `needs a string "text_input"`,
		`{"text_input":7}`:          `needs a string "text_input"`,
		`{"text_input":["a","b"]}`:  "text_input has 2 texts",
		`{"text_input":"","n":"3"}`: "n is 3, but generate answers with one text; for more, call infer",
		`{"text_input":"","parameters":{"num_return_sequences":2}}`: "num_return_sequences is 2",
		`{"text_input":"","parameters":{"extra":{"n":2.0}}}`:        "n is 2",
		`{"text_input":"","outputs":[{"name":"output"}]}`:           "call infer",
		`{"text_input":"two"}`:                                      "made 2 sequences",
		`{"text_input":"other"}`:                                    "has no output text_output",
		`{"text_input":"numbers"}`:                                  "not BYTES",
		`{"text_input":"binary"}`:                                   "binary_data",
	} {
		s.post(generatePath, body).requireError(t, 400, want)
		s.post(generatePath+"_stream", body).requireError(t, 400, want)
	}
}

func TestErrorAfterTheFirstEventIsAnEvent(t *testing.T) {
	s := serve(t, &fake{stream: func(_ context.Context, _ *v2.InferRequest, send sender) error {
		_ = send(&v2.InferResponse{Outputs: []v2.Tensor{text("text_output", "one\n\ndata: two")}})
		return v2.Errorf(v2.Overloaded, "fell\nbehind")
	}}, rest.Options{})
	assert.Equal(t, []string{`{"model_name":"writer","text_output":"one\n\ndata: two"}`, `{"error":"fell\nbehind","status":429}`},
		s.post(generatePath+"_stream", `{"text_input":""}`).events(t))

	err := s.restClient().InferStream(t.Context(), &v2.InferRequest{ModelName: "writer"}, func(*v2.InferResponse) error { return nil })
	require.EqualError(t, err, "fell\nbehind")
	assert.Equal(t, v2.Overloaded, v2.KindOf(err))
}

// Python's splitlines breaks at all three.
func TestEventsHoldNoUnicodeLineBreak(t *testing.T) {
	const breaks, escaped = "\u0085\u2028\u2029", `"\u0085\u2028\u2029"`
	s := serve(t, &fake{stream: func(_ context.Context, req *v2.InferRequest, send sender) error {
		_ = send(written(req, breaks, `{"token":{"text":"`+breaks+`"}}`))
		return v2.Errorf(v2.Invalid, breaks)
	}}, rest.Options{})
	events := s.post(generatePath+"_stream", `{"text_input":"","details":true}`).events(t)
	assert.Equal(t, []string{
		`{"model_name":"writer","text_output":` + escaped + `,"token":{"text":` + escaped + `}}`, `{"error":` + escaped + `,"status":400}`,
	}, events)
}

func TestStreamsOfNothingAndOfBinary(t *testing.T) {
	s := serve(t, &fake{stream: func(context.Context, *v2.InferRequest, sender) error { return nil }}, rest.Options{})
	assert.Empty(t, s.post(inferPath+"_stream", inferBody).events(t))
	s.post(inferPath+"_stream", `{"parameters":{"binary_data_output":true}}`).requireError(t, 400, "cannot carry binary outputs")
}
