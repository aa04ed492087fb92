package textfile

import (
	"encoding/json"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecode(t *testing.T) {
	for _, saved := range []string{"é\n", "\uFEFFé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		text, err := Decode([]byte(saved))
		require.NoError(t, err)
		assert.Equal(t, "é\n", string(text))
	}
	for saved, want := range map[string]string{
		"a\r\ncaf\xe9\r\n": "line 2 is not UTF-8",
		"{\x00}\x00":       "line 1 is not UTF-8",
		"version https://git-lfs.github.com/spec/v1\n": "git lfs pull",
	} {
		_, err := Decode([]byte(saved))
		assert.ErrorContains(t, err, want)
	}
}

func TestLocate(t *testing.T) {
	data := []byte("{\n\"a\": 1,\n}")
	assert.ErrorContains(t, Locate(data, json.Unmarshal(data, new(any))), "line 3: invalid character '}'")
	assert.Equal(t, io.EOF, Locate([]byte("{}"), io.EOF))
}
