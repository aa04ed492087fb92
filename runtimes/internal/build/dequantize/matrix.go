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

// recentMatrices keeps a few unpacked, since a fused layer reads its parts in turns.
type recentMatrices struct {
	mutex sync.Mutex
	kept  [4]struct {
		of *matrix
		*unpacked
	}
	next int
}

func (r *recentMatrices) get(m *matrix) (*unpacked, error) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, entry := range r.kept {
		if entry.of == m {
			return entry.unpacked, nil
		}
	}
	u, err := m.load()
	if err == nil {
		r.kept[r.next].of, r.kept[r.next].unpacked = m, u
		r.next = (r.next + 1) % len(r.kept)
	}
	return u, err
}
