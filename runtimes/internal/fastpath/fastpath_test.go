package fastpath

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func passes() error { return nil }

func TestAListTakesNamesAllOrNone(t *testing.T) {
	for text, want := range map[string]List{
		"": nil, "none": nil, "all": all, "cuda_graphs": {Graphs}, "Paged-Attention, device_picks": {PagedAttention, Picks},
	} {
		list := List{FusedProducts}
		require.NoError(t, list.Set(text))
		assert.Equal(t, want, list, text)
	}
	assert.ErrorContains(t, new(List).Set("cuda_graphs,graphs"), "some of cuda_graphs, device_picks, paged_attention")
	for _, path := range all {
		assert.NotEmpty(t, costs[path], path)
	}
}

func TestAPathIsOnOnlyIfItIsAllowedAndPasses(t *testing.T) {
	var log strings.Builder
	set := NewSet(List{Graphs}, slog.New(slog.NewTextHandler(&log, nil)))
	assert.False(t, set.Try(Graphs, func() error { panic("a refused path is not checked") }))
	assert.True(t, set.Try(Picks, passes))
	assert.Empty(t, log.String())

	assert.False(t, set.Try(PagedAttention, func() error { return errors.New("it disagrees") }))
	assert.Regexp(t, `level=ERROR .* path=paged_attention cause="it disagrees" cost="each step`, log.String())
	assert.True(t, set.Allows(PagedAttention))
	assert.Equal(t, map[string]bool{"cuda_graphs": false, "device_picks": true, "paged_attention": false}, set.Enabled())
}

func TestAPathThatFailsLaterStaysOff(t *testing.T) {
	var log strings.Builder
	set := NewSet(nil, slog.New(slog.NewTextHandler(&log, nil)))
	require.True(t, set.Try(Graphs, passes))
	set.Fail(Graphs, errors.New("first"))
	set.Fail(Graphs, errors.New("second"))
	assert.False(t, set.Try(Graphs, passes))
	assert.Equal(t, map[string]bool{"cuda_graphs": false}, set.Enabled())
	assert.Equal(t, 1, strings.Count(log.String(), "\n"))
}

func TestANilSetAllowsAllThatPass(t *testing.T) {
	var set *Set
	assert.True(t, set.Try(Graphs, passes))
	assert.False(t, set.Try(Graphs, func() error { return errors.New("no") }))
	assert.Empty(t, set.Enabled())
}
