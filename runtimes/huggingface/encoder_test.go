package huggingface

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestEncoderTaskNames(t *testing.T) {
	for _, c := range []struct{ model, task, want string }{
		{"bert-sequence", "sentiment-analysis", codecs.TaskTextClassification},
		{"bert-sequence", "sequence_classification", codecs.TaskTextClassification},
		{"bert-sequence", "feature-extraction", codecs.TaskFeatureExtraction},
		{"bert-tokens", "ner", codecs.TaskTokenClassification},
		{"bert-masks", "fill_mask", codecs.TaskFillMask},
		{"bert-masks", "text_embedding", codecs.TaskSentenceEmbeddings},
		{"bert-ranking", "sentence-ranking", codecs.TaskTextRanking},
		{"sentences-mean", "auto", codecs.TaskSentenceEmbeddings},
	} {
		assert.Equal(t, c.want, loadEncoder(t, runtimes.Spec{Files: tinyEncoder(c.model), Task: c.task}).Info().Task, c)
	}
	regression := tinyEncoder("bert-ranking").edited(t, map[string]any{"problem_type": "regression"})
	assert.Equal(t, codecs.TaskTextClassification, loadEncoder(t, runtimes.Spec{Files: regression}).Info().Task)
	classless := tinyEncoder("bert-spans").edited(t, map[string]any{"architectures": nil})
	classless.encoderCases(t)[0].check(t, loadEncoder(t, runtimes.Spec{Files: classless, Task: codecs.TaskQuestionAnswering}))
}

// replaced is a copy of the folder, with one change to one file.
func (f folder) replaced(t *testing.T, name, old, replacement string) folder {
	edited := f.edited(t, nil)
	data, err := os.ReadFile(edited.path(name))
	require.NoError(t, err)
	require.Contains(t, string(data), old)
	require.NoError(t, os.WriteFile(edited.path(name), []byte(strings.Replace(string(data), old, replacement, 1)), 0o644))
	return edited
}

func TestEncodersThatCannotLoadSayWhy(t *testing.T) {
	with := func(model, key string, value any) runtimes.Spec {
		return runtimes.Spec{Files: tinyEncoder(model).edited(t, map[string]any{key: value})}
	}
	dense := func(name, old, replacement string) runtimes.Spec {
		return runtimes.Spec{Files: tinyEncoder("sentences-dense").replaced(t, name, old, replacement)}
	}
	for want, spec := range map[string]runtimes.Spec{
		`cannot do the task "fill-mask"; use one of token-classification, feature-extraction`: {Files: tinyEncoder("bert-tokens"), Task: "fill-mask"},

		`cannot do the task "text-generation"`:    {Files: tinyEncoder("bert-masks"), Task: "text-generation"},
		`cannot do the task "text-ranking"`:       {Files: tinyEncoder("bert-sequence"), Task: "rerank"},
		`"max_new_tokens" does not apply`:         {Files: tinyEncoder("bert-masks"), Extra: v2.Parameters{"defaults": `{"max_new_tokens": 1}`}},
		`model_type "albert" is not supported`:    with("bert-masks", "model_type", "albert"),
		`position_embedding_type: "relative_key"`: with("bert-masks", "position_embedding_type", "relative_key"),
		`is_decoder`:                                      with("bert-masks", "is_decoder", true),
		`num_attention_heads: 3 does not divide`:          with("bert-masks", "num_attention_heads", 3),
		`has no place for: bert.encoder.layer.1.`:         with("bert-masks", "num_hidden_layers", 1),
		`weight "qa_outputs.weight" is missing`:           with("bert-states", "architectures", []string{"BertForQuestionAnswering"}),
		`but config.json implies [2 16]`:                  with("bert-tokens", "id2label", nil),
		`none for id 0`:                                   with("bert-tokens", "id2label", map[string]string{"1": "X"}),
		`activation_fn "torch.nn.PReLU" is not supported`: with("bert-ranking", "sentence_transformers", map[string]string{"activation_fn": "torch.nn.PReLU"}),
		`but the task needs start_logits`:                 with("export-electra-sequence", "architectures", []string{"ElectraForQuestionAnswering"}),
		`but config.json implies rows of 2`:               with("export-electra-sequence", "id2label", nil),
		`module 2, LSTM in "2_Dense", is not`:             dense(source.ModulesFile, "models.Dense", "models.LSTM"),
		`"custom.Pooling" is the model's own Python code`: dense(source.ModulesFile, "sentence_transformers.models.Pooling", "custom.Pooling"),
		`activation_function "torch.nn.Mish"`:             dense("2_Dense/config.json", "modules.activation.Tanh", "Mish"),
		`a Dense module takes 16 values, but is given 32`: dense("1_Pooling/config.json", `"pooling_mode_max_tokens": false`, `"pooling_mode_max_tokens": true`),
	} {
		host := orttest.Host(t)
		free := host.Memory.Free()
		spec.Device = "cpu"
		_, err := New(host, Options{}).Load(t.Context(), spec)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, free, host.Memory.Free(), want)
	}
}

func TestEncodersRefuseWithTheCauseAndTheFix(t *testing.T) {
	long := strings.Repeat("a ", 200)
	texts := func(texts ...any) map[string][]any { return map[string][]any{"array_inputs": texts} }
	asked := func(question, context string) map[string][]any {
		return map[string][]any{"question": {question}, "context": {context}}
	}
	for _, c := range []struct {
		model      string
		inputs     map[string][]any
		parameters v2.Parameters
		want       string
	}{
		{"bert-states", texts("a", long), nil, "text 1: the input's 202 tokens exceed the model's own limit of 96 (the positions that it has); shorten it, set truncate, or serve with --auto-truncate"},
		{"sentences-mean", texts(long), v2.Parameters{"prompt": ""}, "202 tokens exceed the model's own limit of 80 (max_seq_length in sentence_bert_config.json)"},
		{"bert-tokens", texts(long), nil, "202 tokens exceed"},
		{"bert-ranking", map[string][]any{"query": {"a"}, "texts": {long}}, nil, "204 tokens exceed"},
		{"bert-states", texts("a"), v2.Parameters{"truncate": 2}, "leaves no room for text"},
		{"sentences-mean", texts("a"), v2.Parameters{"dimensions": 17}, "dimensions: must be from 1 to this model's 16, not 17"},
		{"sentences-mean", texts("a"), v2.Parameters{"prompt_name": "x"}, `prompt_name: "x" is not among this model's prompts, ["document" "query"]`},
		{"bert-tokens", texts(long), v2.Parameters{"stride": 94}, "stride 94 must be less than"},
		{"bert-tokens", texts(strings.Repeat(long, 90)), v2.Parameters{"stride": 93}, "exceeds the limit of 16384 (16 times --max-texts)"},
		{"bert-spans", asked("", "a"), nil, "neither the question nor the context may be empty"},
		{"bert-spans", asked(long, "a"), nil, "shorten it, raise max_seq_len or lower doc_stride"},
		{"bert-spans", asked("a", "a"), v2.Parameters{"max_seq_len": 97}, "max_seq_len: 97 exceeds the model's own limit of 96"},
		{"bert-masks", texts("a"), nil, "there is no [MASK] to fill"},
		{"bert-masks", texts(long + "[MASK]"), v2.Parameters{"truncate": true}, "among the 96 tokens that the model reads"},
		{"bert-masks", texts("[MASK]"), v2.Parameters{"targets": " "}, `targets: " " has no tokens`},
		{"bert-masks", texts(slices.Repeat([]any{strings.Repeat("[MASK]", 90)}, 20)...), v2.Parameters{"top_k": 100}, "lower top_k or split the request"},
		{"bart-entailment", texts("a"), nil, "candidate_labels: give at least one"},
		{"bart-entailment", texts(slices.Repeat([]any{"a"}, 20)...), v2.Parameters{"candidate_labels": strings.Repeat("a,", 1000)}, "needs 20000 runs"},
	} {
		_, err := encoderCase{Inputs: c.inputs, Parameters: c.parameters}.run(t.Context(), loadEncoder(t, runtimes.Spec{Files: tinyEncoder(c.model)}))
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, v2.Invalid, v2.KindOf(err), c.want)
	}
}

func TestTruncationKeepsEitherEnd(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bert-states"), Task: codecs.TaskSentenceEmbeddings}).Head.(tasks.Embedder)
	embed := func(text string, cut tasks.Truncation) []float32 {
		embeddings, err := model.Embed(t.Context(), tasks.EmbedCall{Texts: []string{text}, Truncation: cut})
		require.NoError(t, err)
		return embeddings[0].Vector
	}
	assert.Equal(t, embed("a b", tasks.Truncation{}), embed("a b c d", tasks.Truncation{Enabled: true, Tokens: 4}))
	assert.Equal(t, embed("c d", tasks.Truncation{}), embed("a b c d", tasks.Truncation{Enabled: true, Tokens: 4, Side: "left"}))
	assert.Equal(t, embed(strings.Repeat("a ", 94), tasks.Truncation{}), embed(strings.Repeat("a ", 200), tasks.Truncation{Enabled: true, Tokens: 1000}))
}

func TestAContextWithNoTokensHasNoAnswer(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bert-spans")}).Head.(tasks.Answerer)
	answers, err := model.Answer(t.Context(), tasks.AnswerCall{Pairs: []codecs.Pair{{First: "Who?", Second: " "}}})
	require.NoError(t, err)
	assert.Empty(t, answers[0].Answers)
}

func TestANaNFailsOnlyTheTextThatCausesIt(t *testing.T) {
	files := tinyEncoder("bert-states").edited(t, nil)
	data, err := os.ReadFile(files.path(source.WeightsFile))
	require.NoError(t, err)
	headerEnd := 8 + int(binary.LittleEndian.Uint64(data))
	var header map[string]struct {
		Offsets []int `json:"data_offsets"`
	}
	require.NoError(t, json.Unmarshal(data[8:headerEnd], &header))
	const maskID, rowBytes = 4, 2 * 16
	binary.LittleEndian.PutUint16(data[headerEnd+header["embeddings.word_embeddings.weight"].Offsets[0]+maskID*rowBytes:], math.MaxUint16)
	require.NoError(t, os.WriteFile(files.path(source.WeightsFile), data, 0o644))

	model := loadEncoder(t, runtimes.Spec{Files: files, Task: codecs.TaskSentenceEmbeddings})
	before := model.Counts()
	_, err = model.Head.(tasks.Embedder).Embed(t.Context(), tasks.EmbedCall{Texts: []string{"a", "a [MASK] b", "a b"}})
	require.ErrorContains(t, err, "NaN or infinite")
	after := model.Counts()
	assert.Equal(t, before.Rows+2, after.Rows, "its neighbours are whole")
	assert.Equal(t, before.Executions+2, after.Executions, "and only it runs again")
}

func TestPulledEncodersLoad(t *testing.T) {
	for _, name := range []string{"sentences-dense", "export-electra-states"} {
		output := folder(t.TempDir())
		preparer := New(orttest.Host(t), Options{}).(runtimes.Preparer)
		require.NoError(t, preparer.Prepare(t.Context(), runtimes.Spec{Files: tinyEncoder(name), Device: "cpu"}, string(output)))
		tinyEncoder(name).encoderCases(t)[0].check(t, loadEncoder(t, runtimes.Spec{Files: output}))
	}
}

func TestADynamicallyQuantizedExportRunsTextsOneByOne(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("export-electra-sequence").quantized(t)})
	before := model.Counts().Executions
	_, err := model.Head.(tasks.Classifier).Classify(t.Context(), tasks.ClassifyCall{Texts: []codecs.Pair{{First: "a"}, {First: "b"}, {First: "c"}}})
	require.NoError(t, err)
	assert.Equal(t, before+3, model.Counts().Executions)
}

// quantized passes the export's logits through 8 bits, scaled by the batch.
func (f folder) quantized(t *testing.T) folder {
	edited := f.edited(t, nil)
	data, err := os.ReadFile(edited.path("model.onnx"))
	require.NoError(t, err)
	var model onnxpb.Model
	require.NoError(t, proto.Unmarshal(data, &model))
	nodes := model.Graph.Node
	nodes[len(nodes)-1].Output[0] = "exact"
	model.Graph.Node = append(model.Graph.Node,
		&onnxpb.Node{OpType: new("DynamicQuantizeLinear"), Input: []string{"exact"}, Output: []string{"bytes", "scale", "zero"}},
		&onnxpb.Node{OpType: new("DequantizeLinear"), Input: []string{"bytes", "scale", "zero"}, Output: []string{"logits"}})
	data, err = proto.Marshal(&model)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(edited.path("model.onnx"), data, 0o644))
	return edited
}

func TestAnExportWithNoTokenizerIsLeftToTheONNXRuntime(t *testing.T) {
	runtime := New(orttest.Host(t), Options{})
	assert.False(t, runtime.Recognizes([]string{"config.json", "preprocessor_config.json", "onnx/model.onnx"}))
	assert.True(t, runtime.Recognizes([]string{"config.json", "vocab.txt", "onnx/model.onnx"}))
}

func TestEncodersMayUseFloat32OnCUDA(t *testing.T) {
	s := newSubject(t, tinyEncoder("bert-states"))
	for dtype, want := range map[string]onnxpb.DataType{"fp32": onnxpb.DataType_FLOAT, "auto": onnxpb.DataType_FLOAT16} {
		target, err := s.chooseTarget(dtype, true)
		require.NoError(t, err)
		assert.Equal(t, want, target.Float)
	}
}

func TestTheConfigLimitsATextWhereTheTokenizerDoesNot(t *testing.T) {
	files := tinyEncoder("bert-states").edited(t, nil)
	require.NoError(t, os.Remove(files.path("tokenizer_config.json")))
	model := loadEncoder(t, runtimes.Spec{Files: files})
	long := encoderCase{Inputs: map[string][]any{"array_inputs": {strings.Repeat("a ", 200)}}}
	_, err := long.run(t.Context(), model)
	require.ErrorContains(t, err, "202 tokens exceed the model's own limit of 96")
	assert.Equal(t, v2.Invalid, v2.KindOf(err))

	long.Parameters = v2.Parameters{"truncate": true}
	_, err = long.run(t.Context(), model)
	assert.NoError(t, err)
}
