package huggingface

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

const sentenceConfigFile, transformerFile = "config_sentence_transformers.json", "sentence_bert_config.json"

// prefixed is a copy of a tiny encoder, with more members at the start of one file's first object.
func prefixed(t *testing.T, model, file, members string) folder {
	return tinyEncoder(model).replaced(t, file, "{", "{"+members+",")
}

func TestSentenceFilesAreRefusedByName(t *testing.T) {
	const older, current = "sentences-dense", "sentences-residual"
	changed := func(file, old, replacement string) folder {
		return tinyEncoder(current).replaced(t, file, old, replacement)
	}
	noPooling := tinyEncoder(older).edited(t, nil)
	require.NoError(t, os.RemoveAll(noPooling.path("1_Pooling")))
	for want, files := range map[string]folder{
		`model_type "SparseEncoder" is not supported`:      changed(sentenceConfigFile, `"SentenceTransformer"`, `"SparseEncoder"`),
		`model_type "MultiVectorEncoder" is not supported`: changed(sentenceConfigFile, `"SentenceTransformer"`, `"MultiVectorEncoder"`),
		`none of this CrossEncoder's modules gives scores`: changed(sentenceConfigFile, `"SentenceTransformer"`, `"CrossEncoder"`),
		`truncate_dim: 0 leaves no dimensions`:             prefixed(t, older, sentenceConfigFile, `"truncate_dim": 0`),
		`did you mean truncate_dim?`:                       prefixed(t, older, sentenceConfigFile, `"truncate_dims": 4`),
		`whiten: this key is unknown to sentence-transformers`: prefixed(t, older, sentenceConfigFile, `"whiten": true`).
			replaced(t, sentenceConfigFile, `"sentence_transformers": "5`, `"sentence_transformers": "50`),
		`module 1, Router in "1_Pooling", is not supported`:    changed(source.ModulesFile, "pooling.Pooling", "router.Router"),
		`has no 1_Pooling/config.json`:                         noPooling,
		`tokenizer_name_or_path: "other" is not supported`:     prefixed(t, older, transformerFile, `"tokenizer_name_or_path": "other"`),
		`transformer_task: "fill-mask" is not supported`:       prefixed(t, older, transformerFile, `"transformer_task": "fill-mask"`),
		`config_args.num_hidden_layers: this key is not`:       prefixed(t, older, transformerFile, `"config_args": {"num_hidden_layers": 1}`),
		`processing_kwargs.text.add_special_tokens: false`:     prefixed(t, older, transformerFile, `"processing_kwargs": {"text": {"add_special_tokens": false}}`),
		`only the last_hidden_state of the method forward`:     changed(transformerFile, "last_hidden_state", "pooler_output"),
		`through a chat template, but it has none`:             changed(transformerFile, `"text": {`, `"message": {`),
		`pooling_mode: "median" is not cls, max`:               changed("1_Pooling/config.json", `"cls"`, `"median"`),
		`1_Pooling/config.json: attention_heads: this key`:     prefixed(t, older, "1_Pooling/config.json", `"attention_heads": 2`),
		`include_prompt: must be true or false`:                changed("1_Pooling/config.json", `true`, `0`),
		`2_Dense/config.json: module_input_name: "token_embed`: prefixed(t, older, "2_Dense/config.json", `"module_input_name": "token_embeddings"`),
		`implies ["linear.bias" "linear.weight" "residual.wei`: prefixed(t, older, "2_Dense/config.json", `"use_residual": true`),
		`activation_function "mine.Tanh" is not supported`:     changed("2_Dense/config.json", "torch.nn.modules.activation", "mine"),
		`3_Normalize/config.json: module_input_name`:           changed("3_Normalize/config.json", "sentence_embedding", "token_embeddings"),
	} {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Device: "cpu"})
		assert.ErrorContains(t, err, want)
	}
}

func TestSentenceFilesInOtherSpellings(t *testing.T) {
	renamed := tinyEncoder("sentences-dense").edited(t, nil)
	require.NoError(t, os.Rename(renamed.path(transformerFile), renamed.path("sentence_roberta_config.json")))
	limitedBy := func(members string) folder {
		return tinyEncoder("sentences-dense").replaced(t, transformerFile, `"max_seq_length": 80`, `"max_seq_length": 20, `+members)
	}
	for _, files := range []folder{
		renamed,
		limitedBy(`"tokenizer_args": {"model_max_length": 80}, "model_args": {"trust_remote_code": true}`),
		limitedBy(`"processor_kwargs": {"model_max_length": 30}, "processing_kwargs": {"text": {"max_length": 80, "truncation": true}}`),
		tinyEncoder("sentences-dense").replaced(t, "1_Pooling/config.json", `"pooling_mode_mean_tokens": false,`, ""),
	} {
		tinyEncoder("sentences-dense").encoderCases(t)[0].check(t, loadEncoder(t, runtimes.Spec{Files: files}))
	}
}

func TestTruncateDimIsTheWidthInTheMetadata(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("sentences-residual")})
	assert.Equal(t, []int64{-1, 10}, model.Info().Outputs[0].Shape)
}

func TestZeroShotNeedsToKnowWhichLabelIsEntailment(t *testing.T) {
	unnamed := tinyEncoder("xlm-roberta-entailment").edited(t, map[string]any{"id2label": nil, "label2id": nil, "num_labels": 3})
	for _, label := range []string{"", "LABEL_3"} {
		spec := runtimes.Spec{Files: unnamed, Device: "cpu", Task: codecs.TaskZeroShotClassification, Extra: v2.Parameters{"entailment_label": label}}
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), spec)
		require.ErrorContains(t, err, "set entailment_label")
		assert.ErrorContains(t, err, `["LABEL_0" "LABEL_1" "LABEL_2"]`)
	}
	model := loadEncoder(t, runtimes.Spec{Files: unnamed, Extra: v2.Parameters{"entailment_label": "LABEL_0"}})
	for _, c := range tinyEncoder("xlm-roberta-entailment").encoderCases(t) {
		if c.Task == codecs.TaskZeroShotClassification {
			c.check(t, model)
		}
	}
}

func TestEveryTaskSaysWhichTextsItCut(t *testing.T) {
	long := "[MASK]" + strings.Repeat(" a", 200)
	for _, c := range []struct{ model, task, partner, want string }{
		{"bert-states", codecs.TaskFeatureExtraction, "", "96"},
		{"sentences-mean", codecs.TaskSentenceEmbeddings, "", "80"},
		{"sentences-mean", codecs.TaskSentenceSimilarity, "source_sentence", "80"},
		{"cross-encoder-head", codecs.TaskTextRanking, "query", "40"},
		{"bert-sequence", codecs.TaskTextClassification, "", "96"},
		{"xlm-roberta-entailment", codecs.TaskZeroShotClassification, "candidate_labels", "96"},
		{"bert-tokens", codecs.TaskTokenClassification, "", "96"},
		{"bert-masks", codecs.TaskFillMask, "", "96"},
	} {
		model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder(c.model), Task: c.task})
		ask := func(texts ...string) (warnings any, truncated []bool) {
			req := &v2.InferRequest{
				Inputs:     []v2.Tensor{v2.NewBytesTensor("text_inputs", []int64{-1}, texts)},
				Parameters: v2.Parameters{"truncate": true}, Outputs: []v2.RequestedOutput{{Name: "truncated"}},
			}
			if c.partner != "" {
				req.Inputs = append(req.Inputs, v2.NewBytesTensor(c.partner, []int64{1}, []string{"a"}))
			}
			reply, err := model.Infer(t.Context(), req)
			require.NoError(t, err, c.task)
			truncated, err = v2.Values[bool](reply.Outputs[0])
			require.NoError(t, err)
			return reply.Parameters["warnings"], truncated
		}
		warnings, truncated := ask("[MASK]", long)
		assert.Equal(t, "text 1 was truncated to "+c.want+" tokens", warnings, c.task)
		assert.Equal(t, []bool{false, true}, truncated, c.task)
		warnings, _ = ask(long, "[MASK]", long, long, long, long, long, long, long, long)
		assert.Equal(t, "9 texts were truncated to "+c.want+" tokens: 0, 2, 3, 4, 5, 6, 7, 8, ...", warnings, c.task)
		warnings, _ = ask("[MASK]")
		assert.Nil(t, warnings, c.task)
	}
}

func TestOnlyALimitThatTheFlagSetsNamesTheFlag(t *testing.T) {
	long := encoderCase{Inputs: map[string][]any{"text_inputs": {strings.Repeat("a ", 200)}}}
	for maxContext, want := range map[int]string{
		50: "202 tokens exceed the limit of 50 (--max-context)",
		90: "202 tokens exceed the model's own limit of 72 (model_max_length in tokenizer_config.json)",
	} {
		model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("sentences-residual"), Extra: v2.Parameters{"max_context": maxContext}})
		_, err := long.run(t.Context(), model)
		assert.ErrorContains(t, err, want)
	}
}

// That number is what sentence-transformers saves for a tokenizer with no limit.
func TestAnEndlessMaxSeqLengthLeavesThePositions(t *testing.T) {
	files := tinyEncoder("sentences-dense").replaced(t, transformerFile, `"max_seq_length": 80`, `"max_seq_length": 1000000000000000019884624838656`)
	long := encoderCase{Inputs: map[string][]any{"text_inputs": {strings.Repeat("a ", 200)}}}
	_, err := long.run(t.Context(), loadEncoder(t, runtimes.Spec{Files: files}))
	assert.ErrorContains(t, err, "the positions that it has")
}

func TestAnAnswererThatReadsTheContextFirstIsRefused(t *testing.T) {
	for _, files := range []folder{
		prefixed(t, "bert-spans", "tokenizer_config.json", `"padding_side": "left"`),
		tinyEncoder("bert-spans").replaced(t, "tokenizer.json", `"padding":null`, `"padding": {"direction": "Left", "pad_token": "[PAD]"}`),
	} {
		requireRefusal(t, files, `padding_side "left" puts the context before the question`)
	}
}

func TestOtherTasksReadNoFileOfSentenceTransformers(t *testing.T) {
	files := prefixed(t, "sentences-dense", sentenceConfigFile, "not JSON")
	assert.Equal(t, "feature-extraction", loadEncoder(t, runtimes.Spec{Files: files, Task: "feature-extraction"}).Info().Task)
}

// The ids are those of sentence-transformers for the same files.
func TestLowerCasingAlsoAppliesToAddedTokens(t *testing.T) {
	const token = `"content": "The", "single_word": false, "lstrip": false, "rstrip": false, "normalized": true, "special": false`
	files := tinyEncoder("sentences-dense").
		replaced(t, "tokenizer.json", `"added_tokens":[`, `"added_tokens":[{"id": 287, `+token+`},`).
		replaced(t, "tokenizer_config.json", `"added_tokens_decoder": {`, `"added_tokens_decoder": {"287": {`+token+`},`)
	ids, err := loadEncoder(t, runtimes.Spec{Files: files}).Tokenizer.IDs("The the", true)
	require.NoError(t, err)
	assert.Equal(t, []int32{0, 287, 225, 287, 2}, ids)
}
