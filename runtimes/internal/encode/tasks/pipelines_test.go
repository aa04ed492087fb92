package tasks

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/codecs/tensors"
	v2 "github.com/ortserve/ortserve/v2"
)

// scriptedEncoder records its call, and gives every text the same result.
type scriptedEncoder struct{ call any }

func scripted[Text, Result any](m *scriptedEncoder, call any, texts []Text, result func() Result) []Result {
	m.call = call
	return convertAll(texts, func(Text) Result { return result() })
}

var seven = Reading{PromptTokens: 7}

func (*scriptedEncoder) Compare(a, b []float32) float32 { return float32(Similarities["cosine"](a, b)) }

func (m *scriptedEncoder) Embed(_ context.Context, c EmbedCall) ([]Embedding, error) {
	return scripted(m, c, c.Texts, func() Embedding { return Embedding{[]float32{3, 4}, seven} }), nil
}

func (m *scriptedEncoder) ExtractFeatures(_ context.Context, c FeaturesCall) ([]Features, error) {
	return scripted(m, c, c.Texts, func() Features { return Features{[][]float32{{1, 2}, {3, 4}}, Reading{PromptTokens: 2}} }), nil
}

func (m *scriptedEncoder) Rank(_ context.Context, c RankCall) ([]Relevance, error) {
	score := float32(0)
	return scripted(m, c, c.Pairs, func() Relevance { score++; return Relevance{score, seven} }), nil
}

func twoLabels() Classification {
	return Classification{[]codecs.LabelScore{{Label: "no", Score: 0.25}, {Label: "yes", Score: 0.75}}, seven}
}

func (m *scriptedEncoder) Classify(_ context.Context, c ClassifyCall) ([]Classification, error) {
	return scripted(m, c, c.Texts, twoLabels), nil
}

func (m *scriptedEncoder) ClassifyZeroShot(_ context.Context, c ZeroShotCall) ([]Classification, error) {
	return scripted(m, c, c.Texts, twoLabels), nil
}

func (m *scriptedEncoder) ClassifyTokens(_ context.Context, c TokensCall) ([]Entities, error) {
	return scripted(m, c, c.Texts, func() Entities { return Entities{[]Entity{{Group: "PER", Score: 0.5, Word: "Zoë", End: 3}}, seven} }), nil
}

func (m *scriptedEncoder) Answer(_ context.Context, c AnswerCall) ([]Answers, error) {
	return scripted(m, c, c.Pairs, func() Answers { return Answers{[]Answer{{0.5, 1, 4, "old"}}, seven} }), nil
}

func (m *scriptedEncoder) FillMasks(_ context.Context, c FillCall) ([]Fills, error) {
	return scripted(m, c, c.Texts, func() Fills { return Fills{[][]Fill{{{0.5, 9, "a", "a b"}, {0.25, 8, "c", "c b"}}}, seven, nil} }), nil
}

type taskModel struct {
	resolve.Pipeline
	task   string
	encode Pipeline
}

func (m taskModel) TextInfo() codecs.TextInfo { return codecs.TextInfo{Task: m.task} }

func (m taskModel) Encode(ctx context.Context, call resolve.EncodeCall) (*codecs.Result, error) {
	return m.encode(ctx, call)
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

func encoded(t *testing.T, config resolve.Config, req *v2.InferRequest) (any, *v2.InferResponse, error) {
	t.Helper()
	var model scriptedEncoder
	pipeline, err := NewPipeline(config.Task, &model)
	require.NoError(t, err)
	text, err := resolve.Encoding(taskModel{task: config.Task, encode: pipeline}, config)
	require.NoError(t, err)
	reply, err := tensors.Model{TextModel: text}.Infer(t.Context(), req)
	return model.call, reply, err
}

func inputsOf(inputs ...v2.Tensor) *v2.InferRequest { return &v2.InferRequest{Inputs: inputs} }

// usualRequest sends two texts to each input that the task's metadata lists.
func usualRequest(t *testing.T, task, parameters string) *v2.InferRequest {
	inputs, _ := tensors.Metadata(task, 0)
	req := inputsOf(convertAll(inputs, func(input v2.TensorMetadata) v2.Tensor { return textInput(input.Name, "a", "b") })...)
	req.Parameters = kwargs(t, parameters)
	return req
}

func TestEncoderRepliesMatchTheirMetadata(t *testing.T) {
	plain := map[string]string{
		codecs.TaskFeatureExtraction:      `["last_hidden_state",1,2,3,4,1,2,3,4],["prompt_tokens",2,2]`,
		codecs.TaskSentenceEmbeddings:     `["embedding",3,4,3,4],["prompt_tokens",7,7]`,
		codecs.TaskSentenceSimilarity:     `["score",1,1]`,
		codecs.TaskTextRanking:            `["score",1,2],["ranking",1,0],["prompt_tokens",7,7]`,
		codecs.TaskTextClassification:     `["label","yes","yes"],["score",0.75,0.75],["prompt_tokens",7,7]`,
		codecs.TaskZeroShotClassification: `["label","yes","no","yes","no"],["score",0.75,0.25,0.75,0.25],["prompt_tokens",7,7]`,
		codecs.TaskTokenClassification:    `["label","PER","PER"],["score",0.5,0.5],["word","Zoë","Zoë"],["start",0,0],["end",3,3],["text_index",0,1],["prompt_tokens",7,7]`,
		codecs.TaskQuestionAnswering:      `["answer","old","old"],["score",0.5,0.5],["start",1,1],["end",4,4],["text_index",0,1],["prompt_tokens",7,7]`,
		codecs.TaskFillMask:               `["token_str","a","c","a","c"],["token",9,8,9,8],["score",0.5,0.25,0.5,0.25],["text_index",0,1],["prompt_tokens",7,7]`,
	}
	for task := range plain {
		t.Run(task, func(t *testing.T) {
			_, outputs := tensors.Metadata(task, 2)
			_, reply, err := encoded(t, resolve.Config{Task: task}, usualRequest(t, task, `{}`))
			require.NoError(t, err)
			require.Len(t, reply.Outputs, len(outputs))
			for i, want := range outputs {
				got := reply.Outputs[i]
				assert.Equal(t, []any{want.Name, want.Datatype, want.Parameters}, []any{got.Name, got.Datatype, got.Parameters})
				require.Len(t, got.Shape, len(want.Shape), want.Name)
				for axis, size := range want.Shape {
					assert.True(t, size == -1 || size == got.Shape[axis], want.Name)
				}
			}
			values := outputValues(t, reply)
			if task != codecs.TaskSentenceEmbeddings {
				require.Equal(t, "output", values[0][0])
				values = values[1:]
			}
			text, err := json.Marshal(values)
			require.NoError(t, err)
			assert.JSONEq(t, "["+plain[task]+"]", string(text))
		})
	}
}

func TestEncoderParametersReachTheCall(t *testing.T) {
	texts, lone, pairs := []string{"a", "b"}, []codecs.Pair{{First: "a"}, {First: "b"}}, []codecs.Pair{{First: "a", Second: "a"}, {First: "b", Second: "b"}}
	for _, c := range []struct {
		task, settings, parameters string
		want                       any
	}{
		{codecs.TaskFeatureExtraction, `{}`, `{"tokenize_kwargs": {"truncation": true}, "truncation_direction": "Left"}`, FeaturesCall{texts, Truncation{true, 0, "left"}}},
		{codecs.TaskFeatureExtraction, `{}`, `{"truncate": 9, "max_length": "7"}`, FeaturesCall{texts, Truncation{Enabled: true, Tokens: 7}}},
		{codecs.TaskFeatureExtraction, `{"max_length": 7}`, `{"truncate": false}`, FeaturesCall{Texts: texts}},
		{codecs.TaskFeatureExtraction, `{"truncate": false}`, `{"max_length": 7}`, FeaturesCall{texts, Truncation{Enabled: true, Tokens: 7}}},
		{codecs.TaskSentenceEmbeddings, `{}`, `{"normalize": false, "dimensions": 1, "prompt": ""}`, EmbedCall{Texts: texts, Prompt: Prompt{Text: new("")}, Dimensions: 1, Normalize: new(false)}},
		{codecs.TaskSentenceEmbeddings, `{"prompt": "x"}`, `{"prompt_name": "query"}`, EmbedCall{Texts: texts, Prompt: Prompt{Name: "query"}}},
		{codecs.TaskTextRanking, `{}`, `{"raw_scores": true}`, RankCall{Pairs: pairs, Function: ScoreRaw}},
		{codecs.TaskTextClassification, `{"raw_scores": true}`, `{"function_to_apply": "SIGMOID"}`, ClassifyCall{Texts: lone, Function: ScoreSigmoid, TopK: 1}},
		{codecs.TaskZeroShotClassification, `{}`, `{"candidate_labels": "x, y,", "multi_class": 1}`, ZeroShotCall{Texts: texts, Labels: []string{"x", "y"}, MultiLabel: true}},
		{codecs.TaskZeroShotClassification, `{"hypothesis_template": "{}!"}`, `{"candidate_labels": "[\"x, y\"]"}`, ZeroShotCall{Texts: texts, Labels: []string{"x, y"}, Template: "{}!"}},
		{codecs.TaskTokenClassification, `{}`, `{"stride": 0, "ignore_labels": []}`, TokensCall{Texts: texts, IgnoreLabels: []string{}, Stride: new(0)}},
		{codecs.TaskTokenClassification, `{"aggregation_strategy": "max"}`, `{"grouped_entities": true, "ignore_subwords": true}`, TokensCall{Texts: texts, Aggregation: AggregateFirst}},
		{
			codecs.TaskQuestionAnswering, `{"topk": 2, "max_answer_len": 3}`, `{"max_seq_len": 40, "doc_stride": 5, "handle_impossible_answer": true, "align_to_words": false}`,
			AnswerCall{pairs, 2, 40, new(5), 3, true, true},
		},
		{codecs.TaskFillMask, `{}`, `{"targets": "x", "top_k": 2}`, FillCall{Texts: texts, TopK: 2, Targets: []string{"x"}}},
	} {
		call, reply, err := encoded(t, resolve.Config{Task: c.task, Settings: kwargs(t, c.settings), Strict: true}, usualRequest(t, c.task, c.parameters))
		require.NoError(t, err, c.parameters)
		assert.Equal(t, c.want, call, c.parameters)
		assert.Empty(t, reply.Parameters, c.parameters)
	}
}

func TestEachTaskHasItsOwnAllowlist(t *testing.T) {
	req := usualRequest(t, codecs.TaskFillMask, `{"temperature": 1, "stride": 2}`)
	_, reply, err := encoded(t, resolve.Config{Task: codecs.TaskFillMask}, req)
	require.NoError(t, err)
	assert.Equal(t, "stride,temperature", reply.Parameters["ignored_parameters"])
	_, _, err = encoded(t, resolve.Config{Task: codecs.TaskFillMask}, usualRequest(t, codecs.TaskFillMask, `{"target": "x"}`))
	require.ErrorContains(t, err, "did you mean targets?")

	_, _, err = encoded(t, resolve.Config{Task: codecs.TaskFillMask, Strict: true}, req)
	assert.ErrorContains(t, err, "strict_parameters")
	_, err = resolve.Encoding(nil, resolve.Config{Task: codecs.TaskFillMask, Settings: kwargs(t, `{"stride": 2}`)})
	assert.EqualError(t, err, `parameters.extra.defaults: parameter "stride" does not apply to this model's task, fill-mask`)
}

func jsonInput(name string, elements ...string) v2.Tensor {
	return labelled(textInput(name, elements...), "hg_jsonlist")
}

func TestWaysToSendPairs(t *testing.T) {
	want := []codecs.Pair{{First: "q", Second: "a"}, {First: "q", Second: "b"}}
	for _, req := range []*v2.InferRequest{
		inputsOf(textInput("documents", "a", "b"), labelled(textInput("query", "q"), "raw")),
		inputsOf(textInput("query", "q", "q"), textInput("array_inputs", "a", "b")),
		inputsOf(jsonInput("inputs", `["q", "a"]`, `[["q", "b"]]`)),
		inputsOf(labelled(textInput("inputs", `{"query": "q", "texts": ["a", "b"]}`), "hg_json")),
	} {
		call, _, err := encoded(t, resolve.Config{Task: codecs.TaskTextRanking, Strict: true}, req)
		require.NoError(t, err)
		assert.Equal(t, want, call.(RankCall).Pairs)
	}
	call, _, err := encoded(t, resolve.Config{Task: codecs.TaskTextClassification}, inputsOf(textInput("text_pair", "a", "b"), textInput("text", "q")))
	require.NoError(t, err)
	assert.Equal(t, want, call.(ClassifyCall).Texts)
}

func TestBadEncoderRequests(t *testing.T) {
	for want, c := range map[string]struct {
		task string
		req  *v2.InferRequest
	}{
		"two BYTES inputs, named question and context":  {codecs.TaskQuestionAnswering, inputsOf(textInput("question", "q"))},
		"the text has no question":                      {codecs.TaskQuestionAnswering, inputsOf(textInput("context", "c"))},
		"it has 3 texts, but question has 2":            {codecs.TaskQuestionAnswering, inputsOf(textInput("question", "q", "q"), textInput("context", "a", "b", "c"))},
		`input "query" appears twice`:                   {codecs.TaskTextRanking, inputsOf(textInput("query", "q"), textInput("query", "q"), textInput("texts", "a"))},
		"is not valid UTF-8":                            {codecs.TaskTextRanking, inputsOf(textInput("query", "\xff"), textInput("texts", "a"))},
		"texts has no texts":                            {codecs.TaskTextRanking, inputsOf(jsonInput("inputs", `{"query": "q", "texts": []}`))},
		"the object has no query":                       {codecs.TaskTextRanking, inputsOf(jsonInput("inputs", `{"text": "a"}`))},
		`the object has the key "pair"`:                 {codecs.TaskTextClassification, inputsOf(jsonInput("args", `{"text": "a", "pair": "b"}`))},
		"must be a text, a list of two or an object":    {codecs.TaskTextClassification, inputsOf(jsonInput("inputs", `["a", "b", "c"]`))},
		"element 1: must be a JSON string, not 5":       {codecs.TaskFillMask, inputsOf(jsonInput("args", `"a"`, `5`))},
		"has 4 texts, which exceeds the limit of 3":     {codecs.TaskTextRanking, inputsOf(jsonInput("inputs", `{"query": "q", "texts": ["a", "b", "c", "d"]}`))},
		"must be none, simple, first, average or max":   {codecs.TaskTokenClassification, usualRequest(t, codecs.TaskTokenClassification, `{"aggregation_strategy": "mean"}`)},
		"has no {} to put the label in":                 {codecs.TaskZeroShotClassification, usualRequest(t, codecs.TaskZeroShotClassification, `{"hypothesis_template": "x"}`)},
		"candidate_labels: more than 1024 strings":      {codecs.TaskZeroShotClassification, usualRequest(t, codecs.TaskZeroShotClassification, `{"candidate_labels": "`+strings.Repeat("a,", 2000)+`"}`)},
		`unknown output "logits": this model has embed`: {codecs.TaskSentenceEmbeddings, selecting(inputsOf(textInput("args", "a")), "logits")},
	} {
		call, _, err := encoded(t, resolve.Config{Task: c.task, Limits: codecs.Limits{MaxTexts: 3}}, c.req)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err), want)
		assert.Nil(t, call, want)
	}
}
