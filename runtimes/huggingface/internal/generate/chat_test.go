package generate

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/text/chat"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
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

func TestToolsAreCheckedUnderTheCallsSalt(t *testing.T) {
	templates, err := chat.Load([]string{"chat_template.jinja"}, func(string) ([]byte, error) { return []byte("{{ tools }}"), nil },
		nil, func(string) ([]tokenizer.Span, error) { return nil, nil })
	require.NoError(t, err)
	g := &Model{Base: pipeline.Base{MaxTextBytes: 100}, chat: templates, constraints: grammar.NewCompiler(func() []grammar.Token { return nil })}
	call := resolve.GenerateCall{
		Chat:    &codecs.Chat{Messages: jsontree.Array{jsontree.Object{}.With("role", "user").With("content", "Hi")}},
		Tools:   resolve.ToolRules{Callable: []params.Tool{{Name: "f", Parameters: jsontree.Object{}.With("type", "object")}}},
		Options: codecs.GenerateOptions{CacheSalt: "pepper"},
	}
	_, _, err = g.prepareChat(t.Context(), call, &batch{})
	require.NoError(t, err)

	// A caller who has left gets only what is compiled already.
	ended, end := context.WithCancel(t.Context())
	end()
	_, err = g.constraints.Compile(ended, call.Tools.Constraint(""), "pepper")
	require.NoError(t, err)
	_, err = g.constraints.Compile(ended, call.Tools.Constraint(""), "")
	assert.ErrorIs(t, err, context.Canceled)
}
