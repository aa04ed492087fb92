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
)

// partial is an unfinished blob, with the checksum of what it holds so far.
type partial struct {
	want metadata
	file *os.File
	size int64
	// hash is nil if the ETag is no checksum.
	hash hash.Hash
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
	p := &partial{want: want, file: file, hash: newHash(want)}
	sink := io.Discard
	if p.hash != nil {
		sink = p.hash
	}
	if p.size, err = io.Copy(sink, file); err == nil && p.size > want.Size {
		err = p.reset()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

func newHash(m metadata) hash.Hash {
	switch sum, err := hex.DecodeString(m.ETag); {
	case err == nil && len(sum) == sha256.Size:
		return sha256.New()
	case err == nil && len(sum) == sha1.Size:
		object := sha1.New()
		fmt.Fprintf(object, "blob %d\x00", m.Size)
		return object
	}
	return nil
}

func (p *partial) append(data []byte) error {
	n, err := p.file.Write(data)
	p.size += int64(n)
	if p.hash != nil {
		p.hash.Write(data[:n])
	}
	return err
}

func (p *partial) reset() error {
	p.size, p.hash = 0, newHash(p.want)
	return p.file.Truncate(0)
}

func (p *partial) checksum() string {
	if p.hash == nil {
		return p.want.ETag
	}
	return hex.EncodeToString(p.hash.Sum(nil))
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
