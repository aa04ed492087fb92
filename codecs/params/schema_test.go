package params

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParameterSchemas(t *testing.T) {
	schemas := Schemas()
	taken := map[string]bool{}
	for _, p := range Table {
		for _, name := range p.Spellings() {
			assert.Contains(t, schemas, name)
			for _, task := range p.Tasks {
				assert.False(t, taken[task+" "+name], "two parameters of %s share the spelling %s", task, name)
				taken[task+" "+name] = true
			}
		}
		if p.bounds != "" {
			assert.Len(t, p.schemaBounds(), strings.Count(p.bounds, ",")+1, p.Name)
			assert.NotContains(t, p.schemaBounds(), "", "%s has a rule with no schema keyword", p.Name)
		}
	}
	assert.Len(t, schemas["top_k"].(object)["anyOf"], 7, "one for each meaning")

	for name, want := range map[string]string{
		"max_tokens":        `{"type": "integer", "minimum": 1}`,
		"typical_p":         `{"type": "number", "exclusiveMinimum": 0, "maximum": 1}`,
		"function_to_apply": `{"type": "string", "enum": ["softmax", "sigmoid", "none"]}`,
		"eos_token_id":      `{"oneOf": [{"type": "integer", "minimum": 0}, {"type": "array", "items": {"type": "integer", "minimum": 0}}]}`,
	} {
		schema := schemas[name].(map[string]any)
		assert.NotEmpty(t, schema["description"])
		delete(schema, "description")
		got, err := json.Marshal(schema)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), name)
	}
}
