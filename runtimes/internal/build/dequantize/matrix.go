package dequantize

import (
	"fmt"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// matrix is a quantized layer's weights, as [outputs, inputs], or a stack of such.
// A weight is its level, less its block's zero, times its block's scale.
type matrix struct {
	name  string
	shape []int
	// A block has so many rows and columns.
	rowBlock, columnBlock int
	round                 func(float32) float32
	unpack                func() (*unpacked, error)
	recent                *recentMatrices
	// loaded is nil unless the matrix is among the recent ones, which guard both of these.
	loaded *unpacked
	loads  int
}

// unpacked is a matrix in memory, with every array row-major.
type unpacked struct {
	codes  []byte
	levels *[256]float32
	// zeros is nil if all are 0.
	scales, zeros []float32
	// groups gives each column's block, if they are out of order.
	groups []int32
}

func (m *matrix) Shape() []int { return m.shape }

// OriginOf implements [weights.Traceable], so that adapters share a quantized base.
func (m *matrix) OriginOf(row int) weights.Origin {
	return weights.Origin{Name: m.name, Output: row, Outputs: m.shape[0]}
}

func (m *matrix) Read(offset int, values []float32) error {
	u, err := m.recent.get(m)
	if err != nil {
		return fmt.Errorf("weight %.200q: %w", m.name, err)
	}
	height, width := m.shape[len(m.shape)-2], m.shape[len(m.shape)-1]
	for len(values) > 0 {
		row, first := offset/width, offset%width
		blocks := (row/height*parts(height, m.rowBlock) + row%height/m.rowBlock) * parts(width, m.columnBlock)
		count := min(len(values), width-first)
		for i, code := range u.codes[offset:][:count] {
			block, level := blocks+int(u.groups[first+i]), u.levels[code]
			if u.zeros != nil {
				level -= u.zeros[block]
			}
			values[i] = m.round(level * u.scales[block])
		}
		offset, values = offset+count, values[count:]
	}
	return nil
}

// load gives every column a block that the matrix has.
func (m *matrix) load() (*unpacked, error) {
	u, err := m.unpack()
	if err != nil {
		return nil, err
	}
	width := m.shape[len(m.shape)-1]
	if u.groups == nil {
		u.groups = make([]int32, width)
		for column := range u.groups {
			u.groups[column] = int32(column / m.columnBlock)
		}
	}
	if count := parts(width, m.columnBlock); slices.Min(u.groups) < 0 || int(slices.Max(u.groups)) >= count {
		return nil, fmt.Errorf("its g_idx names a group outside the %d that it has; copy or download the checkpoint again", count)
	}
	return u, nil
}

// recentMatrices keeps a few unpacked, since a fused layer reads its parts in turns. It keeps
// more once the same ones come back often, as where each row is fused from all of a layer's experts.
type recentMatrices struct {
	mutex sync.Mutex
	// kept goes from the oldest.
	kept []*matrix
	more int
}

func (r *recentMatrices) get(m *matrix) (_ *unpacked, err error) {
	// A conversion goes over a matrix fewer times than often.
	const few, often = 4, 8
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if m.loaded != nil {
		return m.loaded, nil
	}
	if m.loaded, err = m.load(); err != nil {
		return nil, err
	}
	if m.loads++; m.loads > often {
		r.more++
	}
	if r.kept = append(r.kept, m); len(r.kept) > few+r.more {
		r.kept[0].loaded, r.kept = nil, r.kept[1:]
	}
	return m.loaded, nil
}
