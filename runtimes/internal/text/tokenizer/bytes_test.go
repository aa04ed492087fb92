package tokenizer

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTokenBytesJoinToTheDecodedText(t *testing.T) {
	models, err := os.ReadDir("testdata/models")
	require.NoError(t, err)
	for _, model := range models {
		tok := loadSmall(t, model.Name())
		for _, text := range []string{`{"a": "Zoë 日本 👋 \ufffd"}`, " two  spaces\n\tand \uFFFD €", "\nx"} {
			ids := must(tok.IDs(text, false))
			var joined strings.Builder
			for i, id := range ids {
				inside, opening := tok.TokenBytes(id)
				if i == 0 {
					inside = opening
				}
				joined.WriteString(inside)
			}
			assert.Equal(t, tok.Decode(ids, false), joined.String(), model.Name())
		}
	}
}
