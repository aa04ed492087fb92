package library

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"
)

// GPUCode is the GPUs that a CUDA build was compiled for. It is empty if that is not known.
type GPUCode []codeTarget

type codeTarget struct {
	// capability is 90 for 9.0.
	capability int
	// isPTX is code that the driver compiles for this GPU or any later one.
	isPTX bool
	// isExact is code such as sm_90a, which no other GPU runs.
	isExact bool
}

// RunsOn reports whether there is code for a compute capability, or might be.
func (c GPUCode) RunsOn(capability int) bool {
	return len(c) == 0 || slices.ContainsFunc(c, func(t codeTarget) bool {
		if t.isExact {
			return capability == t.capability
		}
		return capability >= t.capability && (t.isPTX || capability/10 == t.capability/10)
	})
}

func (c GPUCode) String() string {
	var names []string
	for _, t := range c {
		names = append(names, fmt.Sprintf("%d.%d", t.capability/10, t.capability%10))
	}
	return strings.Join(slices.Compact(names), ", ")
}

// The section .nv_fatbin is a row of containers, one for each source file, and a
// container is a row of images, one for each target.
type (
	containerHeader struct {
		Magic      uint32
		_          uint16
		HeaderSize uint16
		Size       uint64
	}
	imageHeader struct {
		Kind       uint16
		_          uint16
		HeaderSize uint32
		Size       uint64
		_          [12]byte
		Capability uint32
		_          [8]byte
		Flags      uint64
	}
)

const (
	containerMagic = 0xba55ed50
	kindPTX        = 1
	kindMachine    = 2
	flagExact      = 1 << 20
)

// readGPUCode reads only headers, and stops at the first that it does not know.
func readGPUCode(section io.ReaderAt) (code GPUCode) {
	read := func(at uint64, header any) bool {
		return binary.Read(io.NewSectionReader(section, int64(at), int64(binary.Size(header))), binary.LittleEndian, header) == nil
	}
	var container containerHeader
	for at := uint64(0); read(at, &container) && container.Magic == containerMagic && container.HeaderSize > 0; {
		at += uint64(container.HeaderSize)
		var image imageHeader
		for end := at + container.Size; at < end; at += uint64(image.HeaderSize) + image.Size {
			if !read(at, &image) || image.HeaderSize == 0 || image.Size > end-at {
				return nil
			}
			target := codeTarget{int(image.Capability), image.Kind == kindPTX, image.Flags&flagExact != 0}
			if (target.isPTX || image.Kind == kindMachine) && !slices.Contains(code, target) {
				code = append(code, target)
			}
		}
	}
	slices.SortFunc(code, func(a, b codeTarget) int { return cmp.Compare(a.capability, b.capability) })
	return code
}
