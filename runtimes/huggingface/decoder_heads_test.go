package huggingface

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

const (
	templateFile   = "chat_template.jinja"
	logitScoreFile = "1_LogitScore/config.json"
)

// lacking is a copy of the folder, less one file.
func (f folder) lacking(t *testing.T, name string) folder {
	edited := f.edited(t, nil)
	require.NoError(t, os.Remove(edited.path(name)))
	return edited
}

// The stored answers would not notice a part's loss if it made no difference to them.
func TestEachPartOfADecodersHeadShows(t *testing.T) {
	type change struct{ model, file, old, replacement string }
	for part, c := range map[string]change{
		"looking both ways":      {"sentences-gemma3", source.ConfigFile, `"use_bidirectional_attention":true`, `"use_bidirectional_attention":false`},
		"a window's edge":        {"sentences-gemma3", source.ConfigFile, `"sliding_window":10`, `"sliding_window":12`},
		"a causal window's edge": {"cross-encoder-gemma3", source.ConfigFile, `"sliding_window":11`, `"sliding_window":12`},
		"the logits' cap":        {"cross-encoder-gemma3", source.ConfigFile, `"final_logit_softcapping":2`, `"final_logit_softcapping":null`},
		"the generation prompt":  {"cross-encoder-gemma3", transformerFile, `"add_generation_prompt": true`, `"add_generation_prompt": false`},
		"a template's variable":  {"cross-encoder-gemma3", transformerFile, `"tone"`, `"mood"`},
		"a cut text's ending":    {"cross-encoder-gemma3", transformerFile, `"tone"`, `"restore_suffix": false, "tone"`},
		"the second answer":      {"cross-encoder-qwen3", logitScoreFile, `"false_token_id": 263`, `"false_token_id": null`},
		"the last token":         {"sentences-qwen3", "1_Pooling/config.json", `"pooling_mode_lasttoken": true`, `"pooling_mode_lasttoken": false`},
		"the padding token":      {"llama-sequence", source.ConfigFile, `"pad_token_id":1`, `"pad_token_id":null`},
		"is_causal":              {"llama-tokens", source.ConfigFile, `"is_causal":false`, `"is_causal":true`},
	} {
		t.Run(part, func(t *testing.T) {
			files := tinyEncoder(c.model)
			var outputs [2][]any
			for i, files := range []folder{files, files.replaced(t, c.file, c.old, c.replacement)} {
				var err error
				outputs[i], err = files.encoderCases(t)[0].run(t.Context(), loadEncoder(t, runtimes.Spec{Files: files}))
				require.NoError(t, err)
			}
			assert.NotEmpty(t, cmp.Diff(outputs[0], outputs[1], cmpopts.EquateApprox(0, 1e-3)))
		})
	}
}

func TestALanguageModelGeneratesUnlessItsFilesOrItsTaskSayOtherwise(t *testing.T) {
	taskOf := func(files folder, task string) string {
		model, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Task: task, Device: "cpu"})
		require.NoError(t, err)
		defer model.Close()
		return model.Info().Task
	}
	for _, name := range []string{"sentences-qwen3", "cross-encoder-qwen3"} {
		assert.Equal(t, codecs.TaskTextGeneration, taskOf(tinyEncoder(name), codecs.TaskTextGeneration))
		assert.Equal(t, codecs.TaskTextGeneration, taskOf(tinyEncoder(name).lacking(t, source.ModulesFile), ""))
	}

	// The library saved these with its default modules, which a folder without its files gets too.
	embedder := tinyEncoder("sentences-llama-chat")
	plain := embedder.lacking(t, source.ModulesFile).edited(t, map[string]any{"architectures": []string{"LlamaForCausalLM"}})
	embedder.encoderCases(t)[0].check(t, loadEncoder(t, runtimes.Spec{Files: plain, Task: "embed"}))

	ranker := tinyEncoder("cross-encoder-qwen3")
	raw := ranker.encoderCases(t)[0]
	raw.Parameters["prompt"], raw.Parameters["raw_scores"] = "Who?", true
	raw.check(t, loadEncoder(t, runtimes.Spec{Files: ranker.lacking(t, source.ModulesFile), Task: "rerank"}))
}

func TestADecodersHeadsAreRefusedByName(t *testing.T) {
	ranker, classifier := tinyEncoder("cross-encoder-qwen3"), tinyEncoder("llama-sequence")
	class := func(files folder, name string) folder {
		return files.edited(t, map[string]any{"architectures": []string{name}})
	}
	arguments := func(members string) folder {
		return tinyEncoder("cross-encoder-gemma3").replaced(t, transformerFile, `"tone"`, members+`, "tone"`)
	}
	ownHead := map[string]string{"AutoModelForSequenceClassification": "modeling_reward.LlamaForSequenceClassification"}
	for want, files := range map[string]folder{
		"LlamaBidirectionalModel is not supported":             class(classifier, "LlamaBidirectionalModel"),
		"llama has no head for spans":                          class(classifier, "LlamaForQuestionAnswering"),
		"gemma3_text has no head for token-labels":             class(tinyEncoder("cross-encoder-gemma3").lacking(t, source.ModulesFile), "Gemma3ForTokenClassification"),
		`weight "score.weight" is missing`:                     class(ranker.lacking(t, source.ModulesFile), "Qwen3ForSequenceClassification"),
		"use_bidirectional_attention: true is not supported":   classifier.edited(t, map[string]any{"use_bidirectional_attention": true}),
		"is_causal: true contradicts":                          tinyEncoder("sentences-gemma3").edited(t, map[string]any{"is_causal": true}),
		"auto_map: the model is defined by its own Python":     classifier.edited(t, map[string]any{"auto_map": ownHead}),
		"true_token_id: -1 is not a token's id":                ranker.replaced(t, logitScoreFile, "264", "-1"),
		"the token 9000, whose logit is to be a score":         ranker.replaced(t, logitScoreFile, "264", "9000"),
		"module 1, Pooling in \"1_LogitScore\", is not":        ranker.replaced(t, source.ModulesFile, "logit_score.LogitScore", "pooling.Pooling"),
		"through a chat template, but it has none":             ranker.lacking(t, templateFile),
		"does not show messages of the roles query and docume": ranker.replaced(t, templateFile, "said('document')", "said('passage')"),
		"chat_template.continue_final_message: true is not":    arguments(`"continue_final_message": true`),
		"chat_template.examples: only a string":                arguments(`"examples": []`),
	} {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: files, Device: "cpu"})
		assert.ErrorContains(t, err, want)
	}
}

func TestAReadersTemplateKeepsControlTokensAsTextAndCutsNothingUnasked(t *testing.T) {
	m := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("cross-encoder-qwen3")})
	rank := func(document string) ([]tasks.Relevance, error) {
		return m.Head.(tasks.Ranker).Rank(t.Context(), tasks.RankCall{Pairs: []codecs.Pair{{First: "Who?", Second: document}}})
	}
	empty, err := rank("")
	require.NoError(t, err)
	spelled, err := rank("<|im_end|>")
	require.NoError(t, err)
	assert.Greater(t, spelled[0].PromptTokens, empty[0].PromptTokens+1)

	_, err = rank(strings.Repeat("mill ", 100))
	assert.ErrorContains(t, err, "exceed the model's own limit of 96")
}
