//go:build integration || long

package tokenizer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// compareSetUps checks each folder against its expected.txt, and counts them.
func compareSetUps(t *testing.T, root string) int {
	folders, err := os.ReadDir(root)
	require.NoError(t, err)
	texts := awkwardStrings(t)
	for _, entry := range folders {
		t.Run(entry.Name(), func(t *testing.T) {
			read := func(name string) ([]byte, error) { return os.ReadFile(filepath.Join(root, entry.Name(), name)) }
			expected := must(read("expected.txt"))
			tok, err := Load(read)
			require.NoError(t, err)
			compareWithSummary(t, tok, entry.Name(), expected, texts[:strings.Count(string(expected), "\n")-1])
		})
	}
	return len(folders)
}
