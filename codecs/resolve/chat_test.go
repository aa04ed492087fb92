package resolve

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func TestReasoningEffortReachesTheTemplate(t *testing.T) {
	requested := params.Values{"reasoning_effort": "low"}
	merged := overlay(params.Values{"chat_template_kwargs": jsontree.Object{}.With("enable_thinking", false)}, requested)
	assert.Equal(t, map[string]any{"enable_thinking": true, "reasoning_effort": "low"}, templateVariables(requested, merged).Map())
	assert.Equal(t, false, templateVariables(merged, merged).Map()["enable_thinking"], "the request's own variables win")

	off := params.Values{"enable_thinking": false}
	assert.Equal(t, false, templateVariables(off, overlay(requested, off)).Map()["enable_thinking"])
}
