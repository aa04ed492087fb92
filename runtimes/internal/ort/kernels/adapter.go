package kernels

// #include <stdlib.h>
// #include "operator.h"
import "C"

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"unsafe"

	"github.com/x448/float16"
)

const (
	// StripWidth is how many of a product's columns an update covers at once.
	StripWidth = C.strip_width
	// MaxRank is the most that an update may have.
	MaxRank = C.most_update_rank
)

// Update adds Scale * Up * Down to the sums of a product with so many Inputs and Columns.
type Update struct {
	Inputs, Columns, Rank int
	Scale                 float32
	// Down is [Rank, Inputs]. Up is [strips, Rank, StripWidth], for the Strips of these numbers.
	Down, Up []float32
	Strips   []int32
}

// Adapter is the updates of one session's products, outside the Go heap.
type Adapter struct {
	// Bytes is the memory that it holds.
	Bytes int64
	owner *Operators
	// sites is nil once it is freed.
	sites []*C.update
}

// NewAdapter makes one that changes none of a graph's sites.
func (o *Operators) NewAdapter(sites int) *Adapter {
	sites = max(sites, 1)
	a := &Adapter{owner: o, sites: unsafe.Slice((**C.update)(C.malloc(C.size_t(sites)*C.sizeof_uintptr_t)), sites)}
	// Go's write barrier must not meet what was there before.
	clear(unsafe.Slice((*uintptr)(unsafe.Pointer(&a.sites[0])), sites))
	return a
}

// Add copies an update, in the narrowest type that holds it exactly. No run may have the adapter yet.
func (a *Adapter) Add(site int, u Update) error {
	isOutside := func(strip int32) bool { return strip < 0 || int(strip) >= u.Columns/StripWidth }
	if site < 0 || site >= len(a.sites) || u.Rank < 1 || u.Rank > MaxRank || u.Inputs < 1 || u.Columns%StripWidth != 0 ||
		len(u.Down) != u.Rank*u.Inputs || len(u.Up) != len(u.Strips)*u.Rank*StripWidth || slices.ContainsFunc(u.Strips, isOutside) {
		return errors.New("the update does not fit its product")
	}
	format, width := narrowest(u.Down, u.Up)
	pitch := (u.Inputs + StripWidth - 1) / StripWidth * StripWidth
	const line = 64
	downAt := (C.sizeof_update + 4*len(u.Strips) + line - 1) / line * line
	upAt := downAt + u.Rank*pitch*width
	size := (upAt + len(u.Up)*width + line - 1) / line * line
	memory := C.aligned_alloc(line, C.size_t(size))
	if memory == nil {
		return errors.New("out of memory")
	}
	clear(unsafe.Slice((*byte)(memory), size))
	strips := unsafe.Add(memory, C.sizeof_update)
	copy(unsafe.Slice((*int32)(strips), len(u.Strips)), u.Strips)
	for j := range u.Rank {
		store(unsafe.Add(memory, downAt+j*pitch*width), u.Down[j*u.Inputs:][:u.Inputs], format)
	}
	store(unsafe.Add(memory, upAt), u.Up, format)
	*(*C.update)(memory) = C.update{
		next: a.sites[site], inputs: C.size_t(u.Inputs), columns: C.size_t(u.Columns), rank: C.size_t(u.Rank), strip_count: C.size_t(len(u.Strips)),
		down: (*C.char)(unsafe.Add(memory, downAt)), up: (*C.char)(unsafe.Add(memory, upAt)), strips: (*C.int32_t)(strips),
		scale: C.float(u.Scale), format: format,
	}
	a.sites[site], a.Bytes = (*C.update)(memory), a.Bytes+int64(size)
	return nil
}

func narrowest(down, up []float32) (format C.int, bytes int) {
	loses := func(isLost func(float32) bool) bool {
		return slices.ContainsFunc(down, isLost) || slices.ContainsFunc(up, isLost)
	}
	switch {
	case !loses(func(v float32) bool { return math.Float32bits(v)<<16 != 0 }):
		return C.format_bf16, 2
	case !loses(func(v float32) bool { return float16.Fromfloat32(v).Float32() != v }):
		return C.format_fp16, 2
	default:
		return C.format_fp32, 4
	}
}

func store(to unsafe.Pointer, values []float32, format C.int) {
	if format == C.format_fp32 {
		copy(unsafe.Slice((*float32)(to), len(values)), values)
		return
	}
	halves := unsafe.Slice((*uint16)(to), len(values))
	for i, v := range values {
		if halves[i] = uint16(math.Float32bits(v) >> 16); format == C.format_fp16 {
			halves[i] = float16.Fromfloat32(v).Bits()
		}
	}
}

// Free waits for a run that has adapters. Later runs with this one fail.
func (a *Adapter) Free() {
	a.owner.adapting.Lock()
	defer a.owner.adapting.Unlock()
	for _, u := range a.sites {
		for u != nil {
			next := u.next
			C.free(unsafe.Pointer(u))
			u = next
		}
	}
	C.free(unsafe.Pointer(unsafe.SliceData(a.sites)))
	a.sites = nil
}

// WithAdapters gives run's rows their adapters, of which any may be nil. narrowed are those
// of the rows that need logits. Such a session takes one run at a time.
func (o *Operators) WithAdapters(rows, narrowed []*Adapter, run func() error) error {
	o.adapting.Lock()
	defer o.adapting.Unlock()
	var pinner runtime.Pinner
	defer pinner.Unpin()
	defer clear(o.native.adapted[:])
	for i, adapters := range [][]*Adapter{rows, narrowed} {
		if slices.ContainsFunc(adapters, func(a *Adapter) bool { return a != nil && (a.owner != o || a.sites == nil) }) {
			return errors.New("the adapter was unloaded")
		}
		if groups := groupRows(adapters); len(groups) > 0 {
			pinner.Pin(&groups[0])
			o.native.adapted[i] = C.row_groups{groups: &groups[0], count: C.size_t(len(groups)), rows: C.size_t(len(adapters))}
		}
	}
	return run()
}

// groupRows puts rows of one adapter together, so that its weights are read once for them.
func groupRows(adapters []*Adapter) (groups []C.row_group) {
	filling := map[*Adapter]int{}
	for row, a := range adapters {
		index, isOpen := filling[a]
		if !isOpen || groups[index].count == C.most_group_rows {
			index, groups = len(groups), append(groups, C.row_group{})
			if filling[a] = index; a != nil {
				groups[index].sites, groups[index].site_count = &a.sites[0], C.size_t(len(a.sites))
			}
		}
		group := &groups[index]
		group.rows[group.count] = C.size_t(row)
		group.count++
	}
	return groups
}
