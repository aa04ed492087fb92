package vorbis

import (
	"cmp"
	"errors"
	"fmt"
)

// setup reads the third header, which says how every packet is coded.
type setup struct {
	bitReader
	channels int
	books    []*codebook
	// room is what the codebooks may still take, in words. A few bits can declare millions of entries.
	room int
	err  error
}

type mode struct {
	// size is the index of its block size.
	size int
	*mapping
}

type mapping struct {
	// couplings have the channels of a magnitude and an angle.
	couplings [][2]int
	submaps   []submap
}

type submap struct {
	channels []int
	floor    *floor
	residue  *residue
}

// require keeps the first fault. Nothing that was read may be used after one.
func (s *setup) require(holds bool, what string) bool {
	if !holds && s.err == nil {
		s.err = errors.New("its header has a bad " + what)
	}
	return s.err == nil
}

func (s *setup) unsupported(what string) {
	s.err = cmp.Or(s.err, fmt.Errorf("%s: %w", what, errors.ErrUnsupported))
}

// list reads a count of that width, and then so many items.
func list[T any](s *setup, width int, item func() T) (items []T) {
	for count := s.read(width) + 1; len(items) < count && s.err == nil; {
		items = append(items, item())
	}
	return items
}

func pick[T any](s *setup, items []*T, index int) *T {
	if !s.require(index < len(items), "index") {
		return new(T)
	}
	return items[index]
}

func (s *setup) book() *codebook { return pick(s, s.books, s.read(8)) }

func (s *setup) modes() ([]mode, error) {
	s.books = list(s, 8, s.codebook)
	list(s, 6, func() bool { return s.require(s.read(16) == 0, "transform") })
	floors, residues := list(s, 6, s.floor), list(s, 6, s.residue)
	mappings := list(s, 6, func() *mapping { return s.mapping(floors, residues) })
	modes := list(s, 6, func() mode {
		size := s.bit()
		s.require(s.read(32) == 0, "mode")
		return mode{size, pick(s, mappings, s.read(8))}
	})
	s.require(s.flag(), "end")
	return modes, s.err
}

func (s *setup) mapping(floors []*floor, residues []*residue) *mapping {
	s.require(s.read(16) == 0, "mapping")
	m := &mapping{submaps: make([]submap, 1)}
	if s.flag() {
		m.submaps = make([]submap, s.read(4)+1)
	}
	if s.flag() {
		m.couplings = list(s, 8, func() [2]int {
			magnitude, angle := s.upTo(s.channels-1), s.upTo(s.channels-1)
			s.require(magnitude != angle && max(magnitude, angle) < s.channels, "coupling")
			return [2]int{magnitude, angle}
		})
	}
	if len(m.couplings) > 2*s.channels {
		s.unsupported("so many couplings")
	}
	s.require(s.read(2) == 0, "mapping")
	for channel := range s.channels {
		var index int
		if len(m.submaps) > 1 {
			index = s.read(4)
		}
		if s.require(index < len(m.submaps), "submap") {
			m.submaps[index].channels = append(m.submaps[index].channels, channel)
		}
	}
	for i := range m.submaps {
		s.read(8)
		m.submaps[i].floor, m.submaps[i].residue = pick(s, floors, s.read(8)), pick(s, residues, s.read(8))
	}
	return m
}
