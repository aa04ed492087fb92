package codecs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestAnAPIsDefaultsYieldToAllButTheBuiltInOnes(t *testing.T) {
	model := new(scriptedGenerator).model(t, resolve.Config{
		ModelDefaults: kwargs(t, `{"eos_token_id": 2, "top_k": 20, "min_p": 0.2}`), Settings: kwargs(t, `{"min_p": 0.3, "top_p": 0.3}`),
	})
	req := &codecs.Request{
		Inputs: codecs.PartsOf("Hi"), Parameters: kwargs(t, `{"top_p": 0.4}`),
		Defaults: kwargs(t, `{"temperature": 0.1, "top_k": 10, "min_p": 0.1, "top_p": 0.1, "normalize": true}`),
	}
	for skip, topK := range map[bool]int{false: 20, true: 10} {
		req.SkipModelDefaults = skip
		result, err := model.Respond(t.Context(), req, nil)
		require.NoError(t, err)
		o := result.Options
		assert.Equal(t, []any{0.1, topK, 0.3, 0.4, []int32{2}}, []any{o.Temperature, o.TopK, o.MinP, o.TopP, o.EOSTokenIDs})
		assert.Empty(t, result.Ignored)
	}
}

func TestAHookSeesAndReplacesAParameterUnderItsOwnName(t *testing.T) {
	model := new(scriptedGenerator).model(t, resolve.Config{})
	req := &codecs.Request{Inputs: codecs.PartsOf("Hi"), Parameters: kwargs(t, `{"max_tokens": -5}`)}
	params.ScopeOf(codecs.TaskTextGeneration, codecs.Limits{}).SetArguments(req, params.Arguments(req))
	assert.Equal(t, v2.Parameters{"max_new_tokens": int64(-5)}, req.Parameters)
	_, err := model.Respond(t.Context(), req, nil)
	assert.ErrorContains(t, err, "max_tokens: must be an integer of 1 or more")

	req.Parameters["max_new_tokens"] = int64(5)
	result, err := model.Respond(t.Context(), req, nil)
	require.NoError(t, err)
	assert.Equal(t, 5, result.Options.MaxNewTokens)
}
