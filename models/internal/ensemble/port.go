package ensemble

import (
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// port is what a model, or the ensemble itself, says of one of its tensors.
type port struct {
	// datatype is empty where only a call will show it.
	datatype v2.Datatype
	shape    []int64
	anyShape bool
	// hasRows says that the first dimension counts the rows of a batch.
	hasRows bool
}

func portOf(info runtimes.Info, tensor v2.TensorMetadata) port {
	return port{
		datatype: tensor.Datatype, shape: tensor.Shape, anyShape: slices.Contains(info.AnyRank, tensor.Name),
		hasRows: info.MaxBatchSize > 0 || info.Task != "",
	}
}

// openPort is for a tensor that a model's code decides on.
func openPort(info runtimes.Info) port { return port{anyShape: true, hasRows: info.MaxBatchSize > 0} }

func (p port) String() string {
	if p.anyShape {
		return string(p.datatype)
	}
	return fmt.Sprint(p.datatype, " ", p.shape)
}

// mayTake reports whether any tensor from source could fit p.
func (p port) mayTake(source port) bool {
	_, fits := p.reshape(source.shape, source)
	return (fits || source.anyShape) && (p.datatype == source.datatype || p.datatype == "" || source.datatype == "")
}

// reshape adds or drops the dimension of size 1 by which a shape from source differs from p's.
func (p port) reshape(shape []int64, source port) (_ []int64, fits bool) {
	rank, one := len(shape), []int64{1}
	switch {
	case p.anyShape, matches(shape, p.shape):
		return shape, true
	// As in Triton, a tensor with no rows is a batch of one, and the reverse.
	case p.hasRows && !source.hasRows && len(p.shape) > 0 && matches(shape, p.shape[1:]):
		return slices.Concat(one, shape), true
	case !p.hasRows && source.hasRows && rank > 0 && matches(shape, slices.Concat(one, p.shape)):
		return shape[1:], true
	// Triton has no empty dims, so it writes [1] for a scalar, or for one value in each row.
	case rank <= 1 && matches(slices.Concat(shape, one), p.shape) && (source.hasRows || p.shape[rank] == 1):
		return slices.Concat(shape, one), true
	case len(p.shape) <= 1 && matches(shape, slices.Concat(p.shape, one)):
		return shape[:rank-1], true
	}
	return shape, false
}

// matches takes -1 for any size.
func matches(a, b []int64) bool {
	return slices.EqualFunc(a, b, func(x, y int64) bool { return x == y || x == -1 || y == -1 })
}
