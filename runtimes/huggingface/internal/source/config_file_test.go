package source

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const asPythonWrites = `{"limit": [0.0, Infinity, -Infinity, NaN], "note": "\\", "name": "a \"NaN\"", "id": 1, "id": 9007199254740993}`

func TestReadJSONTakesWhatPythonDoes(t *testing.T) {
	data, err := readJSON(strings.NewReader(asPythonWrites))
	require.NoError(t, err)
	assert.Equal(t, `{"id":9007199254740993,"limit":[0.0,"Infinity","-Infinity","NaN"],"name":"a \"NaN\"","note":"\\"}`, string(data))

	_, err = readJSON(strings.NewReader("{\"a\": NaN,\n\"b\": 1,}"))
	assert.ErrorContains(t, err, "line 2, column 7: trailing comma")
	_, err = readJSON(strings.NewReader(`"` + strings.Repeat(`\" NaN`, 100_000)))
	assert.ErrorContains(t, err, "line 1")
	_, err = readJSON(bytes.NewReader(make([]byte, maxConfigBytes+1)))
	assert.ErrorContains(t, err, "over 16 MiB")
}

func FuzzReadJSON(f *testing.F) {
	f.Add([]byte(asPythonWrites))
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if data, err := readJSON(bytes.NewReader(file)); err == nil {
			assert.True(t, json.Valid(data), "%q", data)
		}
	})
}
