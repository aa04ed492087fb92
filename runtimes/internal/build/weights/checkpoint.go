// Package weights reads a checkpoint's tensors as float32, a piece at a time,
// so that no conversion holds a whole model in memory.
package weights

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
)

// Tensor is a row-major array that can be read in pieces.
type Tensor interface {
	Shape() []int
	// Read fills values with the elements from offset on.
	Read(offset int, values []float32) error
}

// Len counts a tensor's elements.
func Len(t Tensor) int {
	n := 1
	for _, dim := range t.Shape() {
		n *= dim
	}
	return n
}

// ReadAll is for a tensor that is known to be small.
func ReadAll(t Tensor) ([]float32, error) {
	values := make([]float32, Len(t))
	return values, t.Read(0, values)
}

// Equal reports whether two tensors of one shape have the same elements.
func Equal(a, b Tensor) (bool, error) {
	const piece = 1 << 16
	ours, theirs := make([]float32, piece), make([]float32, piece)
	for done, total := 0, Len(a); done < total; done += piece {
		n := min(piece, total-done)
		if err := errors.Join(a.Read(done, ours[:n]), b.Read(done, theirs[:n])); err != nil || !slices.Equal(ours[:n], theirs[:n]) {
			return false, err
		}
	}
	return true, nil
}

// File is one file of a checkpoint.
type File struct {
	// Name is what errors call the file. One that ends in .bin is PyTorch's,
	// and any other is safetensors.
	Name string
	Path string
}

// Checkpoint is the tensors of one or more files.
type Checkpoint struct {
	files    []*os.File
	tensors  map[string]Tensor
	unlisted map[string]bool
}

// Open reads the files' headers.
func Open(files []File) (*Checkpoint, error) {
	c := &Checkpoint{tensors: map[string]Tensor{}, unlisted: map[string]bool{}}
	for _, file := range files {
		if err := c.add(file); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", file.Name, err), c.Close())
		}
	}
	return c, nil
}

func (c *Checkpoint) add(file File) error {
	opened, err := os.Open(file.Path)
	if err != nil {
		return err
	}
	c.files = append(c.files, opened)
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	read := readSafetensors
	if path.Ext(file.Name) == ".bin" {
		read = readTorch
	}
	tensors, err := read(opened, info.Size())
	if err != nil {
		return err
	}
	for name, tensor := range tensors {
		if other, seen := c.tensors[name].(*stored); seen {
			return fmt.Errorf("weight %q is in %s too; the shards are from different checkpoints", name, other.fileName)
		}
		tensor.name, tensor.fileName = name, file.Name
		c.tensors[name] = tensor
	}
	return nil
}

// Names lists the tensors, sorted.
func (c *Checkpoint) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.tensors)), func(name string) bool { return c.unlisted[name] })
}

// Unlist takes a tensor that nothing need use out of [Checkpoint.Names]. It can still be found.
func (c *Checkpoint) Unlist(name string) { c.unlisted[name] = true }

// Tensor finds a tensor by name.
func (c *Checkpoint) Tensor(name string) (Tensor, bool) {
	tensor, found := c.tensors[name]
	return tensor, found
}

// Replace gives a name another tensor, or its first.
func (c *Checkpoint) Replace(name string, tensor Tensor) {
	c.tensors[name], c.unlisted[name] = tensor, false
}

// Close closes the files.
func (c *Checkpoint) Close() error {
	var errs []error
	for _, file := range c.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}
