// Package keystest compares tables of keys with the installed Python libraries.
package keystest

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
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
	require.NoError(t, json.Unmarshal(Python(t, "reference", script), &found))
	require.ElementsMatch(t, slices.Collect(maps.Keys(tables)), slices.Collect(maps.Keys(found)))
	for name, table := range tables {
		assert.NotEmpty(t, found[name], "%s finds no key of %s", script, name)
		assert.Empty(t, slices.DeleteFunc(found[name], table.Has), "the library has keys that the table of %s lacks", name)
	}
}

// Python runs the interpreter of an environment in .ci/requirements, and returns what it prints.
func Python(t *testing.T, environment string, args ...string) []byte {
	t.Helper()
	module, err := exec.CommandContext(t.Context(), "go", "env", "GOMOD").Output()
	require.NoError(t, err)
	command := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(string(module)), ".ci", "python"), append([]string{environment}, args...)...)
	command.Stderr = t.Output()
	printed, err := command.Output()
	require.NoError(t, err, "%s", printed)
	return printed
}
