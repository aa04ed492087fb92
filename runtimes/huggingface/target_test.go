package huggingface

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/fastpath"
	v2 "github.com/ortserve/ortserve/v2"
)

// `pull` must come to the same graph as `serve`, with no GPU to ask.
func TestWhichModelsAreBuiltForPlainAttention(t *testing.T) {
	decoder, encoder := tiny("llama"), tinyEncoder("bert-states")
	for _, c := range []struct {
		files       folder
		dtype, flag string
		setting     any
		plain       bool
	}{
		{decoder, "auto", "", nil, false},
		{decoder, "fp32", "", nil, true},
		{decoder, "int4", "paged_attention", nil, true},
		{decoder, "fp16", "packed_attention", nil, false},
		{decoder, "fp16", "all", "none", false},
		{decoder, "fp16", "", "cuda_graphs,paged_attention", true},
		{encoder, "fp32", "", nil, false},
		{encoder, "fp16", "", []any{"cuda_graphs", "packed_attention"}, true},
		{encoder, "fp16", "", `["all"]`, true},
	} {
		var refused fastpath.List
		require.NoError(t, refused.Set(c.flag))
		r := &runtime{options: Options{NoFastPaths: refused}}
		s, p, err := r.open(t.Context(), runtimes.Spec{Files: c.files, Extra: v2.Parameters{"no_fast_paths": c.setting}})
		require.NoError(t, err)
		target, err := subject{Model: s, pipeline: p, t: t}.chooseTarget(c.dtype, true)
		require.NoError(t, err)
		assert.Equal(t, c.plain, target.PlainAttention, "%+v", c)
	}
	_, _, err := new(runtime).open(t.Context(), runtimes.Spec{Files: decoder, Extra: v2.Parameters{"no_fast_paths": true}})
	assert.ErrorContains(t, err, "setting no_fast_paths is true, but must be all, none, or some of cuda_graphs")
}
