package grammar

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pydanticSet is the schema of set[str].
const pydanticSet = `{"items": {"type": "string"}, "type": "array", "uniqueItems": true}`

func TestSetsOfStrings(t *testing.T) {
	for _, c := range []struct{ schema, reachable, unreachable string }{
		{pydanticSet, `[] | ["a", "ab", "", "]", ", "] | ["\\n","\n"]`, `["a","a"] | ["", "b", ""] | ["é","\u00E9"] | ["\/", "/"] | [ " ]", " ]"] | [1]`},
		{`{"items": ` + pydanticSet + `}`, `[["a"],["a"],[],["b","a"]]`, `[["a"],["b","b"]]`},
		{`{"prefixItems": [` + pydanticSet + `], "items": {"type": "string"}}`, `[["a"],"a","a"]`, `[["a","a"]]`},
		{`{"anyOf": [` + pydanticSet + `, {"items": {"type": "integer"}}]}`, `[1,1] | ["a","b"]`, `["a","a"]`},
		{`{"items": {"pattern": "^a+$"}, "uniqueItems": true, "minItems": 3, "maxItems": 4}`, `["aa","a","aaa"]`, `["a","aa"] | ["a","aa","a"]`},
	} {
		t.Run(c.schema, func(t *testing.T) {
			checkWalks(t, c.schema, 100)
			checkTexts(t, mustStart(t, schemaSpec(t, c.schema)), c.reachable, c.unreachable)
		})
	}
}

func TestOneTokenCannotRepeatAnItem(t *testing.T) {
	tokens := slices.Clone(testTokens[:256])
	for _, text := range []string{`["",""]`, `","a"`, `","b"`} {
		tokens = append(tokens, Token{true, text, text})
	}
	c, err := start(t.Context(), NewCompiler(func() []Token { return tokens }), schemaSpec(t, pydanticSet))
	require.NoError(t, err)
	ids, _ := allowedTokens(t, c)
	assert.Equal(t, []int32{'['}, ids)
	ids, _ = allowedTokens(t, follow(t, c, `["a`))
	assert.NotContains(t, ids, int32(257))
	assert.Contains(t, ids, int32(258))
}

func TestASetBetweenSpecialQuotes(t *testing.T) {
	special, quote := int32(len(testTokens)-1), Special("<special>")
	c, _ := startForm(t, tool(t, `{"properties": {"s": `+pydanticSet+`}}`, true, Notation{Quote: quote, BareKeys: true}))
	for item, isNew := range map[string]bool{"a": false, "b": true} {
		ids, _ := allowedTokens(t, AfterText(c, "{s:["+quote+"a"+quote+","+quote+item))
		assert.Equal(t, isNew, slices.Contains(ids, special), item)
	}
}
