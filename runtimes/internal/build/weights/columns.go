package weights

// Columns is so many of a matrix's, from the first on.
func Columns(matrix Tensor, first, count int) Tensor { return columns{matrix, first, count} }

type columns struct {
	matrix       Tensor
	first, count int
}

func (c columns) Shape() []int { return []int{c.matrix.Shape()[0], c.count} }

func (c columns) Read(offset int, values []float32) error {
	for width := c.matrix.Shape()[1]; len(values) > 0; {
		row, column := offset/c.count, offset%c.count
		count := min(c.count-column, len(values))
		if err := c.matrix.Read(row*width+c.first+column, values[:count]); err != nil {
			return err
		}
		offset, values = offset+count, values[count:]
	}
	return nil
}
