package access

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func readKeys(t *testing.T, content string) (Keys, error) {
	path := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	var keys Keys
	err := keys.AddFile(path)
	return keys, err
}

func inUTF16(t *testing.T, text string, mark unicode.BOMPolicy) string {
	encoded, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestKeyFilesAsPeopleSaveThem(t *testing.T) {
	var want Keys
	require.NoError(t, want.Add("one#1"))
	require.NoError(t, want.Add("dHdv+/key=="))
	for name, content := range map[string]string{
		"plain":      "one#1\ndHdv+/key==",
		"Notepad":    "\uFEFFone#1\r\ndHdv+/key==\r\n",
		"old Mac":    "one#1\rdHdv+/key==\r",
		"PowerShell": inUTF16(t, "one#1\r\ndHdv+/key==\r\n", unicode.UseBOM),
		"spaces":     "\n  one#1\t\n\ndHdv+/key== \n",
		"comments":   "# old keys\n#old-key\none#1 # for the café\n  #older\ndHdv+/key==\n",
	} {
		keys, err := readKeys(t, content)
		require.NoError(t, err, name)
		assert.Equal(t, want, keys, name)
	}
}

func TestKeyFilesThatWouldBeMisread(t *testing.T) {
	for content, cause := range map[string]string{
		"#s3cret\n":                 "holds no key",
		"a\ns3cret,b\n":             "line 2: a comma",
		`"s3cret"`:                  "quotes",
		"'s3cret'":                  "quotes",
		`["s3cret"]`:                "quotes",
		"ORTSERVE_API_KEY=s3cret\n": "NAME=KEY",

		inUTF16(t, "s3cret\r\n", unicode.IgnoreBOM): "save it as UTF-8",
	} {
		_, err := readKeys(t, content)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
