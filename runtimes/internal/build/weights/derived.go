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
func From(tensor Tensor, row int) Tensor { return tail{tensor, row} }

type tail struct {
	tensor Tensor
	row    int
}

func (t tail) Shape() []int {
	shape := slices.Clone(t.tensor.Shape())
	shape[0] -= t.row
	return shape
}

func (t tail) Read(offset int, values []float32) error {
	return t.tensor.Read(offset+Len(t.tensor)-Len(t), values)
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
