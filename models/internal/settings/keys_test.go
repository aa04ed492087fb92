package settings

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// No key takes a list of lists, so one that is read is refused by name.
func TestTheTablesSayWhichKeysAreRead(t *testing.T) {
	for format, keys := range map[string]table{`{%q: [[1]]}`: modelKeys, `{"parameters": {%q: [[1]]}}`: parameterKeys} {
		for _, key := range keys.read {
			_, err := ParseModel(fmt.Appendf(nil, format, key), Environment{})
			assert.ErrorContains(t, err, key)
		}
		for _, key := range keys.harmless {
			m, err := ParseModel(fmt.Appendf(nil, format, key), Environment{})
			require.NoError(t, err)
			assert.Len(t, m.Ignored, 1, key)
		}
	}
}

func TestAllParametersInOneVariable(t *testing.T) {
	variables := map[string]string{
		"MLSERVER_MODEL_PARAMETERS":         `{"uri": "/m", "version": "v1", "content_type": "pd", "extra": {"task": "fill-mask"}}`,
		"MLSERVER_MODEL_HUGGINGFACE_DEVICE": "0",
	}
	env, err := ReadEnvironment(func(name string) string { return variables[name] })
	require.NoError(t, err)
	m := env.Model()
	assert.Equal(t, []string{"/m", "v1", "", "pd", "fill-mask", "cuda:0"}, []string{env.URI, env.Version, m.Version, m.ContentType, m.Task, m.Device})
}

func TestLabelsLoseTheirPadding(t *testing.T) {
	labels, err := Labels([]byte(" \r\ntabby cat \t\r\n dog\u00a0\r\n \r\n\r\n"))
	assert.NoError(t, err)
	assert.Equal(t, []string{"", "tabby cat", "dog"}, labels)
}
