package jsontree_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/v2/jsontree"
)

const sample = `{"z":[1.50,1e999,123456789012345678901234567890],"a":{"y":null,"<é>":false},"":[true,"text",{},[]]}`

func TestATreeKeepsOrderAndDigits(t *testing.T) {
	tree, err := jsontree.Parser{}.Tree([]byte("\uFEFF" + strings.ReplaceAll(sample, ",", ",\n")))
	require.NoError(t, err)
	assert.Equal(t, sample, jsontree.Text(tree))
	assert.Equal(t, jsontree.Size{Values: 13, Bytes: len(sample), TextBytes: len("text")}, jsontree.SizeOf(tree))
}

func TestOnlyTheNamedMembersAreTrees(t *testing.T) {
	value, err := jsontree.Parser{}.Plain([]byte(`{"a": {"b": 1}, "b": {"a": 1}}`), "b")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"a": map[string]any{"b": int64(1)}, "b": jsontree.Object{}.With("a", json.Number("1"))}, value)
}

func TestLimitsHoldForEveryForm(t *testing.T) {
	for name, read := range map[string]func(jsontree.Parser, []byte) (any, error){
		"tree":  jsontree.Parser.Tree,
		"plain": func(p jsontree.Parser, data []byte) (any, error) { return p.Plain(data) },
		"mixed": func(p jsontree.Parser, data []byte) (any, error) { return p.Plain(data, "a") },
	} {
		data := []byte(`{"a": [1, {}], "b": "c"}`)
		_, err := read(jsontree.Parser{MaxDepth: 3, MaxValues: 4}, data)
		assert.NoError(t, err, name)
		_, err = read(jsontree.Parser{MaxDepth: 2}, data)
		assert.Equal(t, &jsontree.LimitError{IsDepth: true, Limit: 2}, err, name)
		_, err = read(jsontree.Parser{MaxValues: 3}, data)
		assert.Equal(t, &jsontree.LimitError{Limit: 3}, err, name)
		_, err = read(jsontree.Parser{MaxDepth: 5000}, []byte(strings.Repeat("[", 2000)))
		assert.Equal(t, &jsontree.LimitError{IsDepth: true, Limit: 1000}, err, name)
		for _, repeated := range []string{`{"a": {"k": 1, "k": 2}}`, `{"a": 1, "a": 2}`} {
			_, err = read(jsontree.Parser{}, []byte(repeated))
			assert.ErrorContains(t, err, "duplicate key", name)
		}
	}
}

func FuzzTreeAgreesWithEncodingJSON(f *testing.F) {
	f.Add(sample)
	f.Add(`{"a": 1, "a": "\"\n\u0001\ud83d\ude00"}`)
	decode := func(t *testing.T, text string) (value any) {
		require.True(t, json.Valid([]byte(text)), text)
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value))
		return value
	}
	f.Fuzz(func(t *testing.T, text string) {
		if tree, err := (jsontree.Parser{RepeatsKeys: true}).Tree([]byte(text)); err == nil {
			require.Equal(t, decode(t, strings.TrimPrefix(text, "\uFEFF")), decode(t, jsontree.Text(tree)))
		}
	})
}
