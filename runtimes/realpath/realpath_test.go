package realpath

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func linkedFolder(t *testing.T, links map[string]string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(dir+"/a/b", 0o755))
	require.NoError(t, os.WriteFile(dir+"/a/file", nil, 0o644))
	for name, target := range links {
		require.NoError(t, os.Symlink(os.Expand(target, func(string) string { return dir }), filepath.Join(dir, name)))
	}
	return dir
}

func TestOrdinaryLinksLeadWhereTheStandardLibrarySays(t *testing.T) {
	dir := linkedFolder(t, map[string]string{"deep": "a/b", "absolute": "$dir/a", "chain": "absolute/./b/..", "loop": "loop", "dangling": "none", "a/b/up": "../../.."})
	t.Chdir(dir)
	for _, name := range []string{"", "a/", "deep", "deep/../file", "absolute/file", "chain//file", "deep/up", "loop", "dangling", "a/file/..", "a/file/x"} {
		want, wantErr := filepath.EvalSymlinks(dir + "/" + name)
		for _, path := range []string{dir + "/" + name, name} {
			got, err := Of(path)
			assert.Equal(t, wantErr != nil, err != nil, "%s: %v", path, err)
			assert.Equal(t, want, got, path)
			assert.False(t, IsForeign(got))
		}
	}
}

func TestAProcessRootStaysInThePath(t *testing.T) {
	root := fmt.Sprintf("/proc/%d/root", os.Getpid())
	if _, err := os.Stat(root); err != nil {
		t.Skip("this machine has no /proc:", err)
	}
	dir := linkedFolder(t, map[string]string{"car": root + "$dir/a", "a/relative": "b/../file", "a/absolute": "$dir/a/file"})
	for name, want := range map[string]string{"car": root + dir + "/a", "car/relative": root + dir + "/a/file", "car/absolute": dir + "/a/file"} {
		got, err := Of(filepath.Join(dir, name))
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, name != "car/absolute", IsForeign(got))
	}
	_, err := Of(root + "/..")
	assert.ErrorIs(t, err, syscall.EXDEV)
}
