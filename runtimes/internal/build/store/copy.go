package store

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/ortserve/ortserve/runtimes"
)

// Copy is [CopyFile] for one of a model's files.
func Copy(ctx context.Context, to string, files runtimes.Files, name string) error {
	from, err := files.Fetch(ctx, name)
	if err != nil {
		return err
	}
	return CopyFile(ctx, to, from)
}

// CopyFile makes a copy that later writes to the original cannot change, unlike a hard link.
func CopyFile(ctx context.Context, to, from string) error {
	original, err := os.Open(from)
	if err != nil {
		return err
	}
	defer original.Close()
	return WriteFile(ctx, to, original)
}

// WriteFile makes a file appear whole or not at all.
func WriteFile(ctx context.Context, path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer file.Cleanup() //nolint:errcheck // The write's own error says more.
	// Between files, Linux makes each step a reflink where the disk has them.
	const step = 256 << 20
	for err == nil {
		if err = ctx.Err(); err == nil {
			_, err = io.CopyN(file.File, content, step)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return file.CloseAtomicallyReplace()
}
