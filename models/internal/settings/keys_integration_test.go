//go:build integration

package settings

import (
	"encoding/json"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryKeyOfMLServersHasAFate(t *testing.T) {
	command := exec.CommandContext(t.Context(), "bash", "-c", `"$(../../../.ci/python mlserver)" testdata/mlserver_keys.py`)
	command.Stderr = t.Output()
	printed, err := command.Output()
	require.NoError(t, err)
	var found map[string][]string
	require.NoError(t, json.Unmarshal(printed, &found))
	for name, keys := range map[string]table{"server": serverKeys, "model": modelKeys, "parameters": parameterKeys, "huggingface": huggingFaceKeys} {
		assert.ElementsMatch(t, found[name], keys.keys(), name)
	}
}
