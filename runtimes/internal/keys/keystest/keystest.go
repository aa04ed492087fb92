// Package keystest compares tables of keys with the installed Python libraries.
package keystest

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// Covers runs a script in the reference environment. The script prints a JSON
// object with the library's keys for each table's name, and each table must have them all.
func Covers(t *testing.T, script string, tables map[string]keys.Table) {
	t.Helper()
	var found map[string][]string
	require.NoError(t, json.Unmarshal([]byte(output(t, Python(t, "reference"), script)), &found))
	require.ElementsMatch(t, slices.Collect(maps.Keys(tables)), slices.Collect(maps.Keys(found)))
	for name, table := range tables {
		assert.NotEmpty(t, found[name], "%s finds no key of %s", script, name)
		assert.Empty(t, slices.DeleteFunc(found[name], table.Has), "the library has keys that the table of %s lacks", name)
	}
}

// Python is the interpreter of an environment in .ci/requirements, built if need be.
func Python(t *testing.T, environment string) string {
	t.Helper()
	root := filepath.Dir(output(t, "go", "env", "GOMOD"))
	return output(t, filepath.Join(root, ".ci", "python"), environment)
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = t.Output()
	printed, err := command.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(printed))
}
