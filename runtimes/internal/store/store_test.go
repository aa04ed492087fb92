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

func write100(dir string) error {
	return os.WriteFile(filepath.Join(dir, "data"), make([]byte, 100), 0o644)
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
			entry, err := New(dir, 0).Get(t.Context(), Key("key"), 100, func(dir string) error {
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
	_, err := s.Get(t.Context(), Key("failed"), 100, func(dir string) error { return errors.Join(write100(dir), failure) })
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
		entry, err := s.Get(t.Context(), Key("key"), size, func(dir string) error {
			return errors.Join(write100(dir), os.Truncate(filepath.Join(dir, "data"), size))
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
		then := time.Now().Add(-time.Duration(age+1) * time.Hour)
		require.NoError(t, os.Chtimes(filepath.Join(entry.Dir, manifestName), then, then))
		if t.Cleanup(entry.Release); key != "in use" {
			entry.Release()
		}
	}
	get(t, s, "incoming").Release()
	assert.True(t, s.has("in use") && s.has("newest") && s.has("incoming"))
	assert.False(t, s.has("older"))
}

func TestAnUnfitDiskNamesTheFlag(t *testing.T) {
	_, err := New(t.TempDir(), 0).Get(t.Context(), Key("key"), 1<<60, write100)
	require.ErrorContains(t, err, "1.0 EiB are needed")
	require.ErrorContains(t, err, "--cache-dir")

	notAFolder := t.TempDir()
	require.NoError(t, write100(notAFolder))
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
	require.NoError(t, write100(s.dir))

	_, err := s.Get(t.Context(), Key("failed"), 1, func(string) error { return io.ErrUnexpectedEOF })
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
	_, err := s.Get(t.Context(), Key("key"), 1, func(string) error { return failure })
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
