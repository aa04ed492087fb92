package weights

// Origin is the output of a checkpoint's matrix that a row holds unchanged.
type Origin struct {
	Name string
	// Output is one of so many Outputs.
	Output, Outputs int
}

// Traceable is a matrix that knows where its rows are from.
type Traceable interface {
	// OriginOf is the zero value for a row that was computed.
	OriginOf(row int) Origin
}

// OriginOf is the zero value unless the matrix is [Traceable].
func OriginOf(matrix Tensor, row int) Origin {
	if traceable, ok := matrix.(Traceable); ok {
		return traceable.OriginOf(row)
	}
	return Origin{}
}

func (s *stored) OriginOf(row int) Origin { return Origin{s.name, row, s.shape[0]} }

func (p picked) OriginOf(row int) Origin { return OriginOf(p.tensor, p.source(row)) }

func (s stack) OriginOf(row int) Origin {
	for _, part := range s {
		if row < part.Shape()[0] {
			return OriginOf(part, row)
		}
		row -= part.Shape()[0]
	}
	return Origin{}
}

// OriginOf takes the checkpoint's matrix to be a dense layer's, stored as [inputs, outputs].
func (t *transposed) OriginOf(row int) Origin {
	if s, isStored := t.matrix.(*stored); isStored {
		return Origin{s.name, row, s.shape[1]}
	}
	return Origin{}
}
