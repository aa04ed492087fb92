package huggingface

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
)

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
	model := loadEncoder(t, runtimes.Spec{Files: tinyEncoder("bart-entailment")}).Head.(tasks.ZeroShotClassifier)
	// Reaching the last label would be an error of its own.
	call := tasks.ZeroShotCall{Texts: []string{"a"}, Labels: append(slices.Repeat([]string{"a"}, 3), strings.Repeat("a ", 200))}
	_, err := model.ClassifyZeroShot(t.Context(), call)
	require.ErrorContains(t, err, "tokens exceed")
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	_, err = model.ClassifyZeroShot(endsOnceAsked{ctx, leave}, call)
	assert.ErrorIs(t, err, context.Canceled)
}
