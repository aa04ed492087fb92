package generate

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func TestAHugeChatIsRefusedBeforeItIsRendered(t *testing.T) {
	chat := codecs.Chat{Messages: jsontree.Array{jsontree.Object{}.With("role", "user").With("content", strings.Repeat("x", 1000))}}
	_, err := (&Model{Base: pipeline.Base{MaxTextBytes: 100}}).renderChat(t.Context(), chat)
	assert.ErrorContains(t, err, "exceeds 8 times the limit of 100 on a text (--max-text-bytes)")
	assert.ErrorAs(t, err, new(*codecs.ContextError))
	assert.Equal(t, v2.Invalid, v2.KindOf(err))
}

func TestToolsAreCompiledUnderTheCallsSalt(t *testing.T) {
	g, call := chatModel(t, "hermes", ""), chatCall(params.Tool{Name: "f", Parameters: jsontree.Object{}.With("type", "object")})
	b, result := batch{options: codecs.GenerateOptions{CacheSalt: "pepper"}}, &codecs.Result{}
	require.NoError(t, g.prepareChat(t.Context(), call, &b, result))
	require.NoError(t, g.compileAhead(t.Context(), b, result))

	// A caller who has left gets only what is compiled already.
	ended, end := context.WithCancel(t.Context())
	end()
	require.NoError(t, g.compileAhead(ended, b, result))
	b.options.CacheSalt = ""
	assert.ErrorIs(t, g.compileAhead(ended, b, result), context.Canceled)
}
