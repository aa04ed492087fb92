package library

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testRelease = "test-cpu"

func pin(member, content string) []pinnedFile {
	return []pinnedFile{{member, "library.so", int64(len(content)), fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}}
}

// toolbox is a PATH that holds only the package managers that a test puts there.
type toolbox struct {
	folder, cp string
	cache      Source
}

func newToolbox(t *testing.T) toolbox {
	releases[testRelease] = release{
		wheel: "onnxruntime", wheelPlatform: "some_platform",
		wheelFiles: pin("capi/lib.so", "from pip"), npmFiles: pin("bin/lib.so", "from npm"),
	}
	t.Cleanup(func() { delete(releases, testRelease) })
	cp, err := exec.LookPath("cp")
	require.NoError(t, err)
	box := toolbox{t.TempDir(), cp, Source{CacheDir: filepath.Join(t.TempDir(), "odd [name]"), Logger: slog.New(slog.DiscardHandler)}}
	t.Setenv("PATH", box.folder)
	return box
}

func (b toolbox) script(t *testing.T, name, body string) {
	require.NoError(t, os.WriteFile(filepath.Join(b.folder, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
}

// tool records its arguments and delivers an archive.
func (b toolbox) tool(t *testing.T, name, archiveName string, archive []byte) {
	path := filepath.Join(b.folder, archiveName)
	require.NoError(t, os.WriteFile(path, archive, 0o600))
	b.script(t, name, fmt.Sprintf("case \"$*\" in *--version) exit;; esac\necho \"%s $*\" >>'%s/calls'\n%s '%s' .", name, b.folder, b.cp, path))
}

func (b toolbox) pip(t *testing.T, name, content string) {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	member, err := writer.Create("capi/lib.so")
	require.NoError(t, err)
	_, err = member.Write([]byte(content))
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	b.tool(t, name, "package.whl", archive.Bytes())
}

func (b toolbox) npm(t *testing.T, content string) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	writer := tar.NewWriter(zipped)
	for _, name := range []string{"../../../unwanted", "bin/lib.so"} {
		require.NoError(t, writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(content))}))
		_, err := writer.Write([]byte(content))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	require.NoError(t, zipped.Close())
	b.tool(t, "npm", "package.tgz", archive.Bytes())
}

func (b toolbox) calls() []string {
	calls, _ := os.ReadFile(filepath.Join(b.folder, "calls"))
	return strings.FieldsFunc(string(calls), func(r rune) bool { return r == '\n' })
}

func (b toolbox) requireFetch(t *testing.T, want string) string {
	t.Helper()
	path, err := b.cache.fetch(t.Context(), testRelease)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(content))
	left, err := os.ReadDir(filepath.Join(b.cache.CacheDir, "onnxruntime"))
	require.NoError(t, err)
	assert.Len(t, left, 2, "the folder and its lock")
	return path
}

func TestFetchesOnceWithPip(t *testing.T) {
	box := newToolbox(t)
	box.pip(t, "pip", "from pip")
	box.npm(t, "from npm")
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			_, err := box.cache.fetch(t.Context(), testRelease)
			assert.NoError(t, err)
		})
	}
	group.Wait()
	box.requireFetch(t, "from pip")
	require.Len(t, box.calls(), 1)
	assert.Regexp(t, `^pip download .*--only-binary :all: .*--python-version 3\.13 --platform some_platform onnxruntime==1\.30\.0$`, box.calls()[0])
}

func TestPassesOverAPipThatDoesNotRun(t *testing.T) {
	box := newToolbox(t)
	box.script(t, "pip3", "exit 127")
	box.pip(t, "python3", "from pip")
	box.requireFetch(t, "from pip")
	assert.Contains(t, box.calls()[0], "python3 -m pip download")
}

func TestFallsBackToNPM(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T, toolbox){
		"no pip":         func(*testing.T, toolbox) {},
		"pip fails":      func(t *testing.T, box toolbox) { box.script(t, "pip", `[ "$1" = --version ]`) },
		"wrong checksum": func(t *testing.T, box toolbox) { box.pip(t, "pip", "tampered") },
	} {
		t.Run(name, func(t *testing.T) {
			box := newToolbox(t)
			setUp(t, box)
			box.npm(t, "from npm")
			path := box.requireFetch(t, "from npm")
			found, ok := box.cache.cached(testRelease)
			assert.True(t, ok)
			assert.Equal(t, path, found)
		})
	}
}

func TestFailureSaysWhatToDo(t *testing.T) {
	box := newToolbox(t)
	_, err := box.cache.fetch(t.Context(), testRelease)
	for _, part := range []string{"pip: not installed", "npm: not installed", "pip or npm", "ortserve pull", "--ort-lib"} {
		assert.ErrorContains(t, err, part)
	}

	box.script(t, "pip", `[ "$1" = --version ] || { echo "ERROR: no route" >&2; exit 1; }`)
	box.npm(t, "tampered")
	_, err = box.cache.fetch(t.Context(), testRelease)
	assert.ErrorContains(t, err, "ERROR: no route")
	assert.ErrorContains(t, err, "not the pinned "+releases[testRelease].npmFiles[0].sha256)
	assert.NoDirExists(t, box.cache.folder(testRelease))

	_, err = box.cache.fetch(t.Context(), "plan9-mips-cpu")
	assert.ErrorContains(t, err, "not published for plan9-mips-cpu")

	box.cache.CacheDir = filepath.Join(box.folder, "pip")
	_, err = box.cache.fetch(t.Context(), testRelease)
	assert.ErrorContains(t, err, "give --cache-dir a writable folder")
}

func TestReplacesADamagedLibrary(t *testing.T) {
	box := newToolbox(t)
	box.pip(t, "pip", "from pip")
	path := box.requireFetch(t, "from pip")
	for _, damaged := range []string{"from", "from PIP", "from pip and more"} {
		require.NoError(t, os.WriteFile(path, []byte(damaged), 0o600))
		require.NoError(t, os.MkdirAll(filepath.Dir(path)+".partial/pip/lib/library.so", 0o700))
		_, ok := box.cache.cached(testRelease)
		assert.False(t, ok)
		box.requireFetch(t, "from pip")
	}
}

func TestWaitingForTheLockCanBeCanceled(t *testing.T) {
	box := newToolbox(t)
	box.pip(t, "pip", "from pip")
	require.NoError(t, os.MkdirAll(filepath.Join(box.cache.CacheDir, "onnxruntime"), 0o700))
	lock := flock.New(box.cache.folder(testRelease) + ".lock")
	require.NoError(t, lock.Lock())
	defer lock.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := box.cache.fetch(ctx, testRelease)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Empty(t, box.calls())
}
