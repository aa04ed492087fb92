package codecs_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAKeyThatWouldChangeTheAnswerIsRefusedInEveryPlace(t *testing.T) {
	for name, value := range map[string]any{
		"guided_grammar": `root ::= "a"`, "use_beam_search": true, "penalty_alpha": 0.6, "num_beam_groups": int64(2),
		"prefix": "A", "prompt_logprobs": int64(0), "repeat_penalty": 1.1, "max_new_token": int64(5), "maxNewTokens": int64(5), "guided_gramar": "a",
	} {
		asParameter, inBundle, asField := promptWith(t, `{}`), promptWith(t, `{}`), promptWith(t, `{}`)
		asParameter.Parameters[name], inBundle.Parameters["extra"], asField.Fields = value, map[string]any{name: value}, v2.Parameters{name: value}
		for _, req := range []*v2.InferRequest{asParameter, inBundle, asField} {
			assert.Contains(t, refusal(t, resolve.Config{}, req), name)
		}
	}
	for _, input := range []v2.Tensor{oneElement("num_beam_groups", int64(4)), oneElement("max_new_token", int64(4)), textInput("guided_grammar", "a")} {
		assert.Contains(t, refusal(t, resolve.Config{}, promptWith(t, `{}`, input)), input.Name)
	}
	assert.Contains(t, refusal(t, resolve.Config{}, promptWith(t, `{"temprature": 1}`)), "did you mean temperature?")
}

func TestKeysThatCannotChangeTheAnswerAreReported(t *testing.T) {
	const parameters = `{"bos_token_id": 1, "pad_token_id": 0, "use_cache": true, "user": "u", "store": false, "top_n": 3, "type": "a", "extra": {"user": 1},
		"use_beam_search": "False", "guidance_scale": 1.0, "guided_grammar": null, "force_words_ids": [], "response_format": {"type": "text"}}`
	_, reported := layers{request: parameters}.resolve(t)
	assert.Equal(t, "bos_token_id,force_words_ids,guidance_scale,guided_grammar,pad_token_id,response_format,store,top_n,type,use_beam_search,use_cache,user",
		sortedNames(reported["ignored_parameters"]))
	assert.Equal(t, reported["warnings"].(string)+"; this model has strict_parameters set",
		refusal(t, resolve.Config{Strict: true}, promptWith(t, parameters)))
}

func sortedNames(list any) string {
	return strings.Join(slices.Sorted(strings.SplitSeq(list.(string), ",")), ",")
}

func TestEncoderTasksRefuseKeysToo(t *testing.T) {
	for _, tc := range []struct {
		task, name        string
		changing, neutral any
	}{
		{codecs.TaskSentenceEmbeddings, "precision", "int8", "float32"},
		{codecs.TaskFeatureExtraction, "normalize", true, false},
		{codecs.TaskTextClassification, "add_special_tokens", false, true},
		{codecs.TaskTokenClassification, "is_split_into_words", true, false},
	} {
		decode := func(value any) error {
			request := &codecs.Request{Inputs: []codecs.Part{codecs.Pair{First: "a", Second: "b"}}, Parameters: v2.Parameters{tc.name: value}}
			_, err := newServer(t, tc.task, nil).Respond(t.Context(), request, nil)
			return err
		}
		require.ErrorContains(t, decode(tc.changing), tc.name+": ")
		require.NoError(t, decode(tc.neutral))
	}
}
