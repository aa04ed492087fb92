package weights

import "slices"

// Computed is a tensor whose element at each index is element(index).
func Computed(element func(index int) float32, shape ...int) Tensor {
	return computed{element, shape}
}

// Of is a tensor of these values.
func Of(values []float32, shape ...int) Tensor {
	return computed{func(i int) float32 { return values[i] }, shape}
}

// Filled is a tensor of one value.
func Filled(value float32, shape ...int) Tensor {
	return computed{func(int) float32 { return value }, shape}
}

type computed struct {
	element func(int) float32
	shape   []int
}

func (c computed) Shape() []int { return c.shape }

func (c computed) Read(offset int, values []float32) error {
	for i := range values {
		values[i] = c.element(offset + i)
	}
	return nil
}

// Stack joins tensors along their first dimension.
func Stack(parts ...Tensor) Tensor { return stack(parts) }

type stack []Tensor

func (s stack) Shape() []int {
	shape := slices.Clone(s[0].Shape())
	for _, part := range s[1:] {
		shape[0] += part.Shape()[0]
	}
	return shape
}

func (s stack) Read(offset int, values []float32) error {
	for _, part := range s {
		n := min(max(Len(part)-offset, 0), len(values))
		if n > 0 {
			if err := part.Read(offset, values[:n]); err != nil {
				return err
			}
		}
		offset, values = max(offset-Len(part), 0), values[n:]
	}
	return nil
}

// From is a tensor without its first rows.
func From(tensor Tensor, row int) Tensor { return Rows(tensor, row, tensor.Shape()[0]-row) }

// Rows is so many of a tensor's, from the first on.
func Rows(tensor Tensor, first, count int) Tensor {
	return Picked(tensor, count, func(row int) int { return first + row })
}

// Picked has so many rows, each of which is the tensor's row that source names.
func Picked(tensor Tensor, count int, source func(row int) int) Tensor {
	return picked{tensor, count, source}
}

type picked struct {
	tensor Tensor
	count  int
	source func(row int) int
}

func (p picked) Shape() []int { return append([]int{p.count}, p.tensor.Shape()[1:]...) }

func (p picked) Read(offset int, values []float32) error {
	width := Len(p.tensor) / max(p.tensor.Shape()[0], 1)
	for len(values) > 0 {
		// Rows that follow each other are read at once.
		row, rows := offset/width, 1
		for rows*width-offset%width < len(values) && p.source(row+rows) == p.source(row)+rows {
			rows++
		}
		count := min(rows*width-offset%width, len(values))
		if err := p.tensor.Read(p.source(row)*width+offset%width, values[:count]); err != nil {
			return err
		}
		offset, values = offset+count, values[count:]
	}
	return nil
}

// Reshaped has a tensor's elements in another shape.
func Reshaped(tensor Tensor, shape ...int) Tensor { return reshaped{tensor, shape} }

type reshaped struct {
	Tensor
	shape []int
}

func (r reshaped) Shape() []int { return r.shape }

// Mapped is a function of each of a tensor's elements.
func Mapped(tensor Tensor, change func(float32) float32) Tensor { return mapped{tensor, change} }

type mapped struct {
	Tensor
	change func(float32) float32
}

func (m mapped) Read(offset int, values []float32) error {
	err := m.Tensor.Read(offset, values)
	for i, value := range values {
		values[i] = m.change(value)
	}
	return err
}

// Transpose swaps a matrix's axes. The first read loads the whole matrix.
func Transpose(matrix Tensor) Tensor { return &transposed{matrix: matrix} }

type transposed struct {
	matrix Tensor
	loaded []float32
}

func (t *transposed) Shape() []int { return []int{t.matrix.Shape()[1], t.matrix.Shape()[0]} }

func (t *transposed) Read(offset int, values []float32) error {
	if t.loaded == nil {
		loaded := make([]float32, Len(t.matrix))
		if err := t.matrix.Read(0, loaded); err != nil {
			return err
		}
		t.loaded = loaded
	}
	rows, columns := t.matrix.Shape()[0], t.matrix.Shape()[1]
	for i := range values {
		values[i] = t.loaded[(offset+i)%rows*columns+(offset+i)/rows]
	}
	return nil
}
