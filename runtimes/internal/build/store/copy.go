package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// CopyFile makes a copy that later writes to the original cannot change, unlike
// a hard link. It appears whole or not at all. Where the file system can share
// blocks, the kernel's copy does so.
func CopyFile(to, from string) error {
	original, err := os.Open(from)
	if err != nil {
		return err
	}
	defer original.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	partial, err := os.Create(to + partialSuffix)
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, original)
	if err := errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), to)
}
