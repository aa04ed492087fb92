package codecs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
)

func TestTheRequestChoosesBetweenBeamsAndSampling(t *testing.T) {
	searches := resolve.Config{ModelDefaults: kwargs(t, `{"num_beams": 4}`)}
	call, reply := accepted(t, searches, promptWith(t, `{"temperature": 0.7}`))
	assert.True(t, call.Options.DoSample)
	assert.Zero(t, call.Options.NumBeams)
	assert.Contains(t, reply.Parameters["warnings"], "the default of 4 beams had no effect")

	samples := resolve.Config{ModelDefaults: kwargs(t, `{"do_sample": true}`)}
	call, _ = accepted(t, samples, promptWith(t, `{"num_beams": 3, "num_return_sequences": 3}`))
	assert.False(t, call.Options.DoSample)
	assert.Equal(t, 3, call.Options.NumBeams)

	for _, both := range []layers{{model: `{"num_beams": 2, "do_sample": true}`}, {request: `{"num_beams": 2, "do_sample": true}`}} {
		options, _ := both.resolve(t)
		assert.Equal(t, []any{2, true}, []any{options.NumBeams, options.DoSample}, "%+v", both)
	}

	assert.Contains(t, refusal(t, samples, promptWith(t, `{"num_beams": 2, "top_p": 0.5}`)), "cannot be combined with sampling")
	assert.Contains(t, refusal(t, searches, promptWith(t, `{"num_return_sequences": 5}`)), "5 exceeds num_beams, which is 4")
}

func TestAConflictInTheModelsDefaultsIsNotBlamedOnItsSettings(t *testing.T) {
	_, err := resolve.Generation(nil, resolve.Config{Task: codecs.TaskTextGeneration, ModelDefaults: kwargs(t, `{"num_beams": 2, "do_sample": true, "typical_p": 0.9}`)})
	assert.ErrorContains(t, err, "the model's generation defaults: typical_p cannot be combined with num_beams")
}
