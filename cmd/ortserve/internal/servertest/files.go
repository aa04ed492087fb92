package servertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// AddModel copies a model's folder, unless that is "", to dir. It then adds or
// replaces files, given as names and contents, and returns dir.
func AddModel(t testing.TB, dir, model string, files ...string) string {
	t.Helper()
	if model != "" {
		require.NoError(t, os.CopyFS(dir, os.DirFS(model)))
	}
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o644))
	}
	return dir
}
