package huggingface

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/tasks"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOneCallAtATimeMayMakeMoreSequencesThanFillTheQueue(t *testing.T) {
	texts := func(count int) map[string][]any {
		return map[string][]any{"array_inputs": {strings.Repeat("a ", count)}}
	}
	for name, sized := range map[string]func(sequences int) encoderCase{
		"bert-tokens": func(n int) encoderCase {
			return encoderCase{Inputs: texts(93 + n), Parameters: v2.Parameters{"stride": 93}}
		},
		"bert-spans": func(n int) encoderCase {
			return encoderCase{
				Inputs:     map[string][]any{"question": {"a"}, "context": {strings.Repeat("a ", 3+n)}},
				Parameters: v2.Parameters{"max_seq_len": 8, "doc_stride": 3},
			}
		},
		"bart-entailment": func(n int) encoderCase {
			return encoderCase{Inputs: texts(1), Parameters: v2.Parameters{"candidate_labels": strings.Repeat("a,", n)}}
		},
	} {
		model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder(name)})
		other := &tally{model: model.(interface{ base() *encoderModel }).base()}
		require.NoError(t, other.add(1000))

		_, err := sized(300).run(t.Context(), model)
		require.ErrorContains(t, err, "300 runs pass the limit of 256 (--max-queue)", name)
		assert.Equal(t, v2.Overloaded, v2.KindOf(err), name)
		_, err = sized(3).run(t.Context(), model)
		require.NoError(t, err, name)

		other.end()
		for range 2 {
			_, err = sized(300).run(t.Context(), model)
			require.NoError(t, err, name)
		}
	}
}

// endsOnceAsked is a context whose caller leaves just after the first look at it.
type endsOnceAsked struct {
	context.Context
	leave context.CancelFunc
}

func (c endsOnceAsked) Err() error {
	defer c.leave()
	return c.Context.Err()
}

func TestZeroShotStopsBetweenLabelsWhenItsCallerLeaves(t *testing.T) {
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bart-entailment")}).(tasks.ZeroShotClassifier)
	// Reaching the last label would be an error of its own.
	call := tasks.ZeroShotCall{Texts: []string{"a"}, Labels: append(slices.Repeat([]string{"a"}, 3), strings.Repeat("a ", 200))}
	_, err := model.ClassifyZeroShot(t.Context(), call)
	require.ErrorContains(t, err, "tokens exceed")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	_, err = model.ClassifyZeroShot(endsOnceAsked{ctx, leave}, call)
	assert.ErrorIs(t, err, context.Canceled)
}
