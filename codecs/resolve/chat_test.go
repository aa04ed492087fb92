package resolve

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs/params"
)

func TestReasoningEffortReachesTheTemplate(t *testing.T) {
	off, on := json.RawMessage("false"), json.RawMessage("true")
	requested := params.Values{"reasoning_effort": "low"}
	merged := overlay(params.Values{"chat_template_kwargs": map[string]json.RawMessage{"enable_thinking": off}}, requested)
	assert.Equal(t, map[string]json.RawMessage{"enable_thinking": on, "reasoning_effort": json.RawMessage(`"low"`)}, templateVariables(requested, merged))
	assert.Equal(t, off, templateVariables(merged, merged)["enable_thinking"], "the request's own variables win")
}
