package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxGitObject is well past the size from which the Hub keeps a file outside Git.
const maxGitObject = 64 << 20

// partial is an unfinished blob, with the checksum of what it holds so far.
type partial struct {
	want metadata
	file *os.File
	size int64
	// hashes are those that the ETag may be the sum of, if any.
	hashes []hash.Hash
}

// openPartial picks up what an earlier download left at path.
func openPartial(path string, want metadata) (*partial, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	p := &partial{want: want, file: file, hashes: newHashes(want)}
	if p.size, err = io.Copy(p.sums(), file); err == nil && p.size > want.Size {
		err = p.reset()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

// newHashes goes by the ETag's length. That of a large file is the SHA-256 of its
// content, and that of a small one its Git object id, in SHA-1 or SHA-256.
func newHashes(m metadata) []hash.Hash {
	gitObject := func(h hash.Hash) hash.Hash {
		fmt.Fprintf(h, "blob %d\x00", m.Size)
		return h
	}
	switch sum, err := hex.DecodeString(m.ETag); {
	case err == nil && len(sum) == sha256.Size && m.Size <= maxGitObject:
		return []hash.Hash{sha256.New(), gitObject(sha256.New())}
	case err == nil && len(sum) == sha256.Size:
		return []hash.Hash{sha256.New()}
	case err == nil && len(sum) == sha1.Size:
		return []hash.Hash{gitObject(sha1.New())}
	}
	return nil
}

func (p *partial) sums() io.Writer {
	var writers []io.Writer
	for _, h := range p.hashes {
		writers = append(writers, h)
	}
	return io.MultiWriter(writers...)
}

func (p *partial) append(data []byte) error {
	n, err := io.MultiWriter(p.file, p.sums()).Write(data)
	p.size += int64(n)
	return err
}

func (p *partial) reset() error {
	p.size, p.hashes = 0, newHashes(p.want)
	return p.file.Truncate(0)
}

func (p *partial) matchesETag() bool {
	return p.hashes == nil || slices.ContainsFunc(p.hashes, func(h hash.Hash) bool {
		return strings.EqualFold(hex.EncodeToString(h.Sum(nil)), p.want.ETag)
	})
}

// finish gives the file its lasting name, once its content is safely on disk.
func (p *partial) finish(path string) error {
	if err := p.file.Sync(); err != nil {
		return err
	}
	return os.Rename(p.file.Name(), path)
}

// close leaves the file behind only if there is something to resume.
func (p *partial) close() {
	p.file.Close()
	if p.size == 0 {
		os.Remove(p.file.Name())
	}
}
