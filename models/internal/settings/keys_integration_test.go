//go:build integration

package settings

import (
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readPrinted runs a script in a pinned environment, and reads the JSON that it prints.
func readPrinted(t *testing.T, environment, script string, into any) {
	command := exec.CommandContext(t.Context(), "../../../.ci/python", environment, script)
	command.Stderr = t.Output()
	printed, err := command.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(printed, into))
}

func TestEveryFieldOfTritonHasAFate(t *testing.T) {
	var texts []string
	readPrinted(t, "tritonclient", "testdata/triton_fields.py", &texts)
	require.Greater(t, len(texts), 100)
	for _, text := range append(texts, "dynamic_batching { made_up: 1 }") {
		_, err := ParseTriton([]byte(text))
		isUnknown := errors.Is(err, errUnknownField) || err != nil && strings.Contains(err.Error(), "no such setting")
		assert.Equal(t, strings.Contains(text, "made_up"), isUnknown, "%s: %v", text, err)
	}
}

func TestEveryKeyOfMLServersHasAFate(t *testing.T) {
	var found map[string][]string
	readPrinted(t, "mlserver", "testdata/mlserver_keys.py", &found)
	for name, keys := range map[string]table{"server": serverKeys, "model": modelKeys, "parameters": parameterKeys, "huggingface": huggingFaceKeys} {
		assert.ElementsMatch(t, found[name], keys.keys(), name)
	}
}
