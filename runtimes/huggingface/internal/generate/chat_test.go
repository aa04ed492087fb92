package generate

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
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
