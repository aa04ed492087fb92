package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write100(dir string) (Origin, error) {
	return Origin{}, os.WriteFile(filepath.Join(dir, "data"), make([]byte, 100), 0o644)
}

func get(t *testing.T, s *Store, key string) *Entry {
	entry, err := s.Get(t.Context(), Key(key), 100, write100)
	require.NoError(t, err)
	return entry
}

func (s *Store) has(key string) bool { return isWhole(filepath.Join(s.dir, Key(key))) }

func TestSharersBuildAnEntryOnce(t *testing.T) {
	dir := t.TempDir()
	var builds atomic.Int32
	var sharers sync.WaitGroup
	for range 8 {
		sharers.Go(func() {
			entry, err := New(dir, 0).Get(t.Context(), Key("key"), 100, func(dir string) (Origin, error) {
				builds.Add(1)
				return write100(dir)
			})
			if assert.NoError(t, err) {
				assert.FileExists(t, filepath.Join(entry.Dir, "data"))
				entry.Release()
			}
		})
	}
	sharers.Wait()
	assert.EqualValues(t, 1, builds.Load())
}

func TestNothingHalfMadeIsTakenForGood(t *testing.T) {
	s := New(t.TempDir(), 0)
	failure := errors.New("failed halfway")
	_, err := s.Get(t.Context(), Key("failed"), 100, func(dir string) (Origin, error) {
		origin, err := write100(dir)
		return origin, errors.Join(err, failure)
	})
	require.ErrorIs(t, err, failure)
	assert.False(t, s.has("failed"))

	killed := filepath.Join(s.dir, Key("killed")+partialSuffix)
	require.NoError(t, os.Mkdir(killed, 0o755))
	data := filepath.Join(get(t, s, "cut").Dir, "data")
	assert.NoDirExists(t, killed)

	require.NoError(t, os.Truncate(data, 10))
	get(t, s, "cut")
	info, err := os.Stat(data)
	require.NoError(t, err)
	assert.EqualValues(t, 100, info.Size())
}

func TestAChangedByteInAnyBlockIsNoticed(t *testing.T) {
	const size = blockBytes + 100
	s := New(t.TempDir(), 0)
	open := func() *Entry {
		entry, err := s.Get(t.Context(), Key("key"), size, func(dir string) (Origin, error) {
			origin, err := write100(dir)
			return origin, errors.Join(err, os.Truncate(filepath.Join(dir, "data"), size))
		})
		require.NoError(t, err)
		t.Cleanup(entry.Release)
		return entry
	}
	for _, offset := range []int64{0, blockBytes - 1, size - 1} {
		entry := open()
		assert.False(t, entry.WasDamaged)
		file, err := os.OpenFile(filepath.Join(entry.Dir, "data"), os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte{1}, offset)
		require.NoError(t, errors.Join(err, file.Close()))
		assert.True(t, open().WasDamaged)
	}
}

func TestEvictionTakesTheOldestThatIsNotInUse(t *testing.T) {
	s := New(t.TempDir(), 300)
	for age, key := range []string{"newest", "older", "in use"} {
		entry := get(t, s, key)
		if t.Cleanup(entry.Release); key != "in use" {
			entry.Release()
		}
		then := time.Now().Add(-time.Duration(age+1) * time.Hour)
		require.NoError(t, os.Chtimes(filepath.Join(entry.Dir, manifestName), then, then))
	}
	get(t, s, "incoming").Release()
	assert.True(t, s.has("in use") && s.has("newest") && s.has("incoming"))
	assert.False(t, s.has("older"))
}

func TestAnEntryIsUsedUntilItIsReleased(t *testing.T) {
	s := New(t.TempDir(), 0)
	entry, loaded := get(t, s, "key"), time.Now().AddDate(-1, 0, 0)
	require.NoError(t, os.Chtimes(filepath.Join(entry.Dir, manifestName), loaded, loaded))
	listedMeanwhile := s.Items()[0]
	entry.Release()
	assert.Greater(t, s.Items()[0].LastUsed, loaded.AddDate(0, 6, 0))
	assert.Error(t, listedMeanwhile.Remove())
	assert.True(t, s.has("key"))
}

func TestAnUnfitDiskNamesTheFlag(t *testing.T) {
	_, err := New(t.TempDir(), 0).Get(t.Context(), Key("key"), 1<<60, write100)
	require.ErrorContains(t, err, "1.0 EiB are needed")
	require.ErrorContains(t, err, "--cache-dir")

	notAFolder := t.TempDir()
	_, err = write100(notAFolder)
	require.NoError(t, err)
	_, err = New(filepath.Join(notAFolder, "data"), 0).Get(t.Context(), Key("key"), 100, write100)
	assert.ErrorContains(t, err, "set --cache-dir to a writable folder")
}

func TestNoTraceIsLeftOfAnEntryThatIsGone(t *testing.T) {
	s := New(t.TempDir(), 200)
	get(t, s, "evicted").Release()
	halfEvicted := get(t, s, "half evicted")
	halfEvicted.Release()
	get(t, s, "kept").Release()
	require.NoError(t, os.Remove(filepath.Join(halfEvicted.Dir, manifestName)))
	_, err := write100(s.dir)
	require.NoError(t, err)

	_, err = s.Get(t.Context(), Key("failed"), 1, func(string) (Origin, error) { return Origin{}, io.ErrUnexpectedEOF })
	require.Error(t, err)
	assert.Equal(t, []string{filepath.Join(s.dir, Key("kept"))}, s.dirs())
	assert.FileExists(t, filepath.Join(s.dir, "data"), "the store did not make this")
}

func TestAFullDiskEvictsOnlyIfThatMakesRoom(t *testing.T) {
	s := New(t.TempDir(), 1<<30)
	get(t, s, "old").Release()
	s.freeBytes = func(string) int64 {
		if s.has("old") {
			return 50
		}
		return 150
	}
	_, err := s.Get(t.Context(), Key("huge"), 151, write100)
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.True(t, s.has("old"))

	get(t, s, "new").Release()
	assert.False(t, s.has("old"))
}

func TestAnotherDisksFailureIsNotBlamedOnTheStore(t *testing.T) {
	s := New(t.TempDir(), 0)
	failure := &fs.PathError{Op: "write", Path: s.dir + "-hub/blob", Err: syscall.ENOSPC}
	_, err := s.Get(t.Context(), Key("key"), 1, func(string) (Origin, error) { return Origin{}, failure })
	assert.Equal(t, failure, err)
}

func TestAnEntryInUseOutlastsItsSharersEvictions(t *testing.T) {
	dir := t.TempDir()
	var sharers sync.WaitGroup
	for sharer := range 4 {
		sharers.Go(func() {
			for round := range 50 {
				entry, err := New(dir, 1).Get(t.Context(), Key(strconv.Itoa((sharer+round)%3)), 100, write100)
				if !assert.NoError(t, err) {
					return
				}
				runtime.Gosched()
				assert.True(t, isWhole(entry.Dir))
				entry.Release()
			}
		})
	}
	sharers.Wait()
}

func getFrom(t *testing.T, s *Store, key, path, version string) *Entry {
	entry, err := s.Get(t.Context(), Key(key), 100, func(dir string) (Origin, error) {
		assert.Equal(t, ownerOnly, modeOf(t, dir), "while it is built")
		_, err := write100(dir)
		return Origin{Paths: []string{path}, Version: []string{version}}, err
	})
	require.NoError(t, err)
	return entry
}

func modeOf(t *testing.T, path string) fs.FileMode {
	info, err := os.Stat(path)
	require.NoError(t, err)
	return info.Mode().Perm()
}

func TestASupersededEntryGoesWithItsLastUser(t *testing.T) {
	s, weights, unrelated := New(t.TempDir(), -1), t.TempDir(), t.TempDir()
	getFrom(t, s, "unrelated", unrelated, "1").Release()
	getFrom(t, s, "old int8", weights, "1").Release()
	first, second := getFrom(t, s, "old", weights, "1"), getFrom(t, s, "old", weights, "1")
	assert.True(t, s.has("old int8"), "one version may have several entries")

	getFrom(t, s, "new", weights, "2").Release()
	assert.False(t, s.has("old int8"))
	first.Release()
	assert.True(t, s.has("old"))
	second.Release()
	assert.ElementsMatch(t, []string{filepath.Join(s.dir, Key("new")), filepath.Join(s.dir, Key("unrelated"))}, s.dirs())
}

func TestTheDefaultBoundIsHalfOfTheRoom(t *testing.T) {
	for maxBytes, want := range map[int64]int{-1: 5, 800: 8} {
		s := New(t.TempDir(), maxBytes)
		s.freeBytes = func(string) int64 { // Of a disk of 1,000 bytes, as the next entry is built.
			return 1000 - 100*int64(len(s.dirs())-1)
		}
		for i := range 12 {
			get(t, s, strconv.Itoa(i)).Release()
		}
		assert.Len(t, s.dirs(), want)
	}
}

func TestAnEntryIsNoMoreOpenThanItsSource(t *testing.T) {
	for _, c := range []struct{ folder, file, want fs.FileMode }{
		{0o755, 0o644, 0o755}, {0o755, 0o640, 0o750}, {0o755, 0o600, 0o700}, {0o750, 0o644, 0o750}, {0o700, 0o644, 0o700},
	} {
		// The folders above a test's own may be private.
		folder, err := os.MkdirTemp("/tmp", "") //nolint:usetesting // See above.
		require.NoError(t, err)
		t.Cleanup(func() { os.RemoveAll(folder) })
		source := filepath.Join(folder, "data")
		_, err = write100(folder)
		require.NoError(t, errors.Join(err, os.Chmod(source, c.file), os.Chmod(folder, c.folder)))
		entry := getFrom(t, New(filepath.Join(folder, "cache"), -1), "key", source, "1")
		assert.Equal(t, c.want, modeOf(t, entry.Dir), "%v", c)
		entry.Release()
	}
}
