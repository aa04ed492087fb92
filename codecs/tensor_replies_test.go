package codecs_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	v2 "github.com/ortserve/ortserve/v2"
)

// scriptedGenerator records its call. It continues each text with "!" unless it has a script.
type scriptedGenerator struct {
	resolve.Pipeline
	limits      codecs.Limits
	call        *resolve.GenerateCall
	generations []codecs.Generation
	chunks      []codecs.Chunk
	err         error
}

func (g *scriptedGenerator) TextInfo() codecs.TextInfo {
	return codecs.TextInfo{Task: codecs.TaskTextGeneration, Limits: g.limits.WithDefaults()}
}

func (g *scriptedGenerator) Generate(_ context.Context, call resolve.GenerateCall, result *codecs.Result, emit func(codecs.Chunk) error) error {
	g.call = &call
	for _, chunk := range g.chunks {
		if err := emit(chunk); err != nil {
			return err
		}
	}
	if result.Generations = g.generations; g.generations != nil || g.err != nil {
		return g.err
	}
	for _, text := range promptsOf(call) {
		for range call.Options.NumReturnSequences {
			result.Generations = append(result.Generations, codecs.Generation{Text: text + "!", FinishReason: codecs.FinishLength, PromptTokens: len(text), GeneratedTokens: 1})
		}
	}
	return nil
}

func (g *scriptedGenerator) model(t testing.TB, config resolve.Config) tensors.Model {
	t.Helper()
	config.Task, g.limits = codecs.TaskTextGeneration, config.Limits
	model, err := resolve.Generation(g, config)
	require.NoError(t, err)
	return tensors.Model{TextModel: model}
}

func convertAll[From, To any](items []From, convert func(From) To) (converted []To) {
	for _, item := range items {
		converted = append(converted, convert(item))
	}
	return converted
}

func kwargs(t testing.TB, text string) v2.Parameters {
	t.Helper()
	value, err := v2.ParseJSON([]byte(text))
	require.NoError(t, err)
	return value.(map[string]any)
}

func textInput(name string, texts ...string) v2.Tensor {
	return v2.NewBytesTensor(name, []int64{int64(len(texts))}, texts)
}

func labelled(input v2.Tensor, contentType string) v2.Tensor {
	input.Parameters = v2.Parameters{"content_type": contentType}
	return input
}

func promptWith(t testing.TB, parameters string, more ...v2.Tensor) *v2.InferRequest {
	t.Helper()
	return &v2.InferRequest{Parameters: kwargs(t, parameters), Inputs: append([]v2.Tensor{textInput("text_inputs", "Hi")}, more...)}
}

// accepted returns the call that req makes, and its reply.
func accepted(t *testing.T, config resolve.Config, req *v2.InferRequest) (resolve.GenerateCall, *v2.InferResponse) {
	t.Helper()
	var g scriptedGenerator
	reply, err := g.model(t, config).Infer(t.Context(), req)
	require.NoError(t, err)
	return *g.call, reply
}

// refusal returns the message of the 400 that req gets before any generation.
func refusal(t *testing.T, config resolve.Config, req *v2.InferRequest) string {
	t.Helper()
	var g scriptedGenerator
	model := g.model(t, config)
	_, err := model.Infer(t.Context(), req)
	require.Error(t, err)
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
	assert.EqualError(t, model.InferStream(t.Context(), req, nil), err.Error())
	assert.Nil(t, g.call)
	return err.Error()
}

// outputValues checks each output's shape and lists its name and then its elements.
func outputValues(t *testing.T, reply *v2.InferResponse) [][]any {
	t.Helper()
	return convertAll(reply.Outputs, func(tensor v2.Tensor) []any {
		_, err := tensor.ResolveShape()
		require.NoError(t, err)
		elements, err := arrays.Elements(tensor)
		require.NoError(t, err)
		return append([]any{tensor.Name}, elements...)
	})
}

func selecting(req *v2.InferRequest, names ...string) *v2.InferRequest {
	req.Outputs = convertAll(names, func(name string) v2.RequestedOutput { return v2.RequestedOutput{Name: name} })
	return req
}

func TestGenerationReplyMatchesItsMetadata(t *testing.T) {
	inputs, outputs := tensors.Metadata(codecs.TaskTextGeneration, 0)
	require.Len(t, inputs, 1)
	input := textInput(inputs[0].Name, "a", "bc")
	input.Shape, input.Parameters = inputs[0].Shape, inputs[0].Parameters

	_, reply := accepted(t, resolve.Config{Strict: true}, &v2.InferRequest{Inputs: []v2.Tensor{input}})
	assert.Equal(t, [][]any{
		{"output", `[{"generated_text": "a!"}]`, `[{"generated_text": "bc!"}]`},
		{"generated_text", "a!", "bc!"},
		{"finish_reason", "length", "length"},
		{"prompt_tokens", int64(1), int64(2)},
		{"generated_tokens", int64(1), int64(1)},
	}, outputValues(t, reply))
	assert.Nil(t, reply.Parameters)
	assert.Equal(t, outputs, convertAll(reply.Outputs, func(o v2.Tensor) v2.TensorMetadata {
		return v2.TensorMetadata{Name: o.Name, Datatype: o.Datatype, Shape: append([]int64{-1}, o.Shape[1:]...), Parameters: o.Parameters}
	}))
}

func TestOutputIsMLServersByteForByte(t *testing.T) {
	data, err := os.ReadFile("testdata/pipeline_replies.json")
	require.NoError(t, err)
	var cases []struct {
		Name                    string
		ContentType             string `json:"content_type"`
		Count                   int64
		Data, Generated, Output []string
	}
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	for _, tc := range cases {
		g := scriptedGenerator{generations: convertAll(tc.Generated, func(text string) codecs.Generation { return codecs.Generation{Text: text} })}
		reply, err := g.model(t, resolve.Config{}).Infer(t.Context(), &v2.InferRequest{
			Inputs:     []v2.Tensor{labelled(textInput(tc.Name, tc.Data...), tc.ContentType)},
			Parameters: v2.Parameters{"do_sample": true, "num_return_sequences": tc.Count},
		})
		require.NoError(t, err)
		want := labelled(v2.NewBytesTensor("output", []int64{int64(len(tc.Output)), 1}, tc.Output), "hg_jsonlist")
		assert.Equal(t, want, reply.Outputs[0], "%s as %s", tc.Name, tc.ContentType)
	}
}

func TestOutputsSelectAndOrder(t *testing.T) {
	call, reply := accepted(t, resolve.Config{}, selecting(promptWith(t, `{}`), "prompt_tokens", "text_output", "prompt_tokens"))
	assert.Equal(t, [][]any{{"prompt_tokens", int64(2)}, {"text_output", "Hi!"}}, outputValues(t, reply))
	assert.False(t, call.Options.Details)

	call, reply = accepted(t, resolve.Config{}, selecting(promptWith(t, `{}`), "details"))
	assert.Equal(t, [][]any{{"details", `{"finish_reason":"length","logprobs":[]}`}}, outputValues(t, reply))
	assert.True(t, call.Options.Details)

	assert.Contains(t, refusal(t, resolve.Config{}, selecting(promptWith(t, `{}`), "logits")),
		`unknown output "logits": this model has output, generated_text,`)
}

func TestDetailsOutput(t *testing.T) {
	g := scriptedGenerator{generations: []codecs.Generation{{FinishReason: codecs.FinishTime, Tokens: []codecs.Token{
		{ID: 7, Text: " a", Logprob: -0.1}, {ID: 2, Text: "end", Logprob: float32(math.Inf(-1)), Special: true},
	}}}}
	reply, err := g.model(t, resolve.Config{}).Infer(t.Context(), selecting(promptWith(t, `{"details": true}`), "finish_reason"))
	require.NoError(t, err)
	assert.Equal(t, [][]any{
		{"finish_reason", "max_time"},
		{"details", `{"finish_reason":"length","logprobs":[{"id":7,"text":" a","logprob":-0.1,"special":false},` +
			`{"id":2,"text":"end","logprob":-3.4028235e+38,"special":true}]}`},
	}, outputValues(t, reply))
}

func TestSeedIsReportedWhenSampling(t *testing.T) {
	drawn := map[uint64]bool{}
	for range 20 {
		call, reply := accepted(t, resolve.Config{Settings: kwargs(t, `{"seed": 5}`)}, promptWith(t, `{"do_sample": true, "seed": -1}`))
		assert.Less(t, call.Options.Seed, uint64(1<<53))
		assert.Equal(t, v2.Parameters{"seed": int64(call.Options.Seed)}, reply.Parameters)
		drawn[call.Options.Seed] = true
	}
	assert.Len(t, drawn, 20)

	_, reply := accepted(t, resolve.Config{}, promptWith(t, `{"do_sample": true, "seed": 18446744073709551615}`))
	assert.Equal(t, v2.Parameters{"seed": uint64(math.MaxUint64)}, reply.Parameters)
	_, reply = accepted(t, resolve.Config{}, promptWith(t, `{"seed": 3}`))
	assert.Nil(t, reply.Parameters)
}

var interleavedChunks = []codecs.Chunk{
	{Index: 0, Token: codecs.Token{ID: 1}},
	{Index: 1, Text: "b", Token: codecs.Token{ID: 2, Text: "b", Logprob: -1}},
	{Index: 0, Text: "é", Token: codecs.Token{ID: 3}, Finished: &codecs.Generation{Text: "é", FinishReason: codecs.FinishLength, PromptTokens: 4, GeneratedTokens: 2}},
	{Index: 1, Token: codecs.Token{ID: 0, Special: true}, Finished: &codecs.Generation{Text: "b", FinishReason: codecs.FinishEOS, PromptTokens: 4, GeneratedTokens: 2}},
}

func streamedParts(t *testing.T, req *v2.InferRequest) (parts []*v2.InferResponse) {
	t.Helper()
	err := (&scriptedGenerator{chunks: interleavedChunks}).model(t, resolve.Config{}).InferStream(t.Context(), req,
		func(part *v2.InferResponse) error {
			parts = append(parts, part)
			return nil
		})
	require.NoError(t, err)
	return parts
}

func TestStreamedParts(t *testing.T) {
	parts := streamedParts(t, promptWith(t, `{"n": 2, "do_sample": true, "seed": 9, "colour": 1}`))
	assert.Equal(t, []v2.Parameters{
		{"index": int64(1), "seed": int64(9), "ignored_parameters": "colour", "warnings": `unknown parameter "colour"`},
		{"index": int64(0)},
		{"index": int64(1)},
	}, convertAll(parts, func(part *v2.InferResponse) v2.Parameters { return part.Parameters }))

	part := func(output, text, reason string, promptTokens, generatedTokens int64) [][]any {
		return [][]any{
			{"output", output}, {"generated_text", text}, {"finish_reason", reason},
			{"prompt_tokens", promptTokens}, {"generated_tokens", generatedTokens},
		}
	}
	assert.Equal(t, part(`[{"generated_text": "b"}]`, "b", "", 0, 0), outputValues(t, parts[0]))
	assert.Equal(t, part(`[{"generated_text": "\u00e9"}]`, "é", "length", 4, 2), outputValues(t, parts[1]))
	assert.Equal(t, part(`[{"generated_text": ""}]`, "", "eos_token", 4, 2), outputValues(t, parts[2]))
}

func TestStreamedDetailsCoverEveryToken(t *testing.T) {
	parts := streamedParts(t, selecting(promptWith(t, `{"details": true}`), "text_output"))
	assert.Equal(t, []any{
		`{"token":{"id":1,"text":"","logprob":0,"special":false}}`,
		`{"token":{"id":2,"text":"b","logprob":-1,"special":false}}`,
		`{"finish_reason":"length","token":{"id":3,"text":"","logprob":0,"special":false}}`,
		`{"finish_reason":"eos_token","token":{"id":0,"text":"","logprob":0,"special":true}}`,
	}, convertAll(parts, func(part *v2.InferResponse) any { return outputValues(t, part)[1][1] }))
}

func TestGenerationErrorsPassThrough(t *testing.T) {
	gone := errors.New("gone")
	_, err := (&scriptedGenerator{err: v2.Errorf(v2.Overloaded, "full")}).model(t, resolve.Config{}).Infer(t.Context(), promptWith(t, `{}`))
	assert.Equal(t, v2.Overloaded, v2.KindOf(err))
	_, err = (&scriptedGenerator{generations: []codecs.Generation{}}).model(t, resolve.Config{}).Infer(t.Context(), promptWith(t, `{}`))
	require.ErrorContains(t, err, "0 sequences instead of 1")
	err = (&scriptedGenerator{chunks: interleavedChunks}).model(t, resolve.Config{}).InferStream(t.Context(), promptWith(t, `{}`), func(*v2.InferResponse) error { return gone })
	require.ErrorIs(t, err, gone)
}
