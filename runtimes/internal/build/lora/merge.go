package lora

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
)

// MergeInto changes a checkpoint's weights as they are read. transposed says that it
// stores its dense layers as [inputs, outputs].
func (a *Adapter) MergeInto(base *weights.Checkpoint, transposed bool) error {
	names := NamesOf(base.Names())
	for _, u := range a.Updates {
		name := names.Find(u.Module + ".weight")
		weight, found := base.Tensor(name)
		if !found {
			return fmt.Errorf("the base model has no weight for the adapter's module %.200q; check base_model_name_or_path, or else %s", u.Module, WayForward)
		}
		left, right := u.Up, u.Down
		if transposed {
			left, right = weights.Transpose(u.Down), weights.Transpose(u.Up)
		}
		shape := []int{left.Shape()[0], right.Shape()[1]}
		if !slices.Equal(weight.Shape(), shape) || u.Down.Shape()[0] > maxRank {
			return fmt.Errorf("the adapter's module %.200q has shape %v and rank %d, but the base model's has shape %v; check base_model_name_or_path",
				u.Module, shape, u.Down.Shape()[0], weight.Shape())
		}
		base.Replace(name, &merged{Tensor: weight, left: left, right: right, scale: u.Scale})
	}
	for name, tensor := range a.replaced {
		if stored := names.Find(name); stored != "" {
			name = stored
		}
		base.Replace(name, tensor)
	}
	return nil
}

// maxRank bounds what a file can have allocated, since a pickled tensor may be far larger than its bytes.
const maxRank = 1 << 13

// merged is a matrix plus scale * left * right.
type merged struct {
	weights.Tensor
	left, right weights.Tensor
	scale       float32

	once        sync.Once
	rightValues []float32
	err         error
}

func (m *merged) Read(offset int, values []float32) error {
	m.once.Do(func() { m.rightValues, m.err = weights.ReadAll(m.right) })
	if err := errors.Join(m.err, m.Tensor.Read(offset, values)); err != nil {
		return err
	}
	rank, width := m.right.Shape()[0], m.right.Shape()[1]
	factors, sums := make([]float32, rank), make([]float32, width)
	for len(values) > 0 {
		column := offset % width
		count := min(len(values), width-column)
		if err := m.left.Read(offset/width*rank, factors); err != nil {
			return err
		}
		clear(sums)
		for j, factor := range factors {
			for i, value := range m.rightValues[j*width+column:][:count] {
				sums[i] += factor * value
			}
		}
		for i, sum := range sums[:count] {
			values[i] += m.scale * sum
		}
		offset, values = offset+count, values[count:]
	}
	return nil
}
