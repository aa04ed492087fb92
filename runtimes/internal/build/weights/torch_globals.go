package weights

import (
	"fmt"
	"slices"
)

// global is one of the few Python names that a dictionary of tensors refers to.
type global string

const (
	orderedDict      global = "collections.OrderedDict"
	rebuildTensor    global = "torch._utils._rebuild_tensor_v2"
	rebuildParameter global = "torch._utils._rebuild_parameter"
)

// storageTypes also has types that we do not read, because older checkpoints
// keep masks and positions in them, which no graph asks for.
var storageTypes = map[global]string{
	"torch.FloatStorage": "F32", "torch.HalfStorage": "F16", "torch.BFloat16Storage": "BF16",
	"torch.DoubleStorage": "F64", "torch.LongStorage": "I64", "torch.IntStorage": "I32", "torch.ShortStorage": "I16",
	"torch.CharStorage": "I8", "torch.ByteStorage": "U8", "torch.BoolStorage": "BOOL",
}

const (
	maxRank = 8
	// maxElements keeps every product and sum of a view's numbers from overflowing.
	maxElements = 1 << 40
)

func findGlobal(module, name string) (global, error) {
	g := global(module + "." + name)
	if g == orderedDict || g == rebuildTensor || g == rebuildParameter || storageTypes[g] != "" {
		return g, nil
	}
	return "", fmt.Errorf("its pickle refers to %.100q, but only tensors are read and no code is run; if you trust the file, %s", g, saveAgain)
}

// storage is a flat array, in the archive's record of this key.
type storage struct{ key, dtype string }

// findStorage reads ("storage", type, key, device, elements).
func findStorage(id tuple) (storage, error) {
	if len(id) != 5 || id[0] != "storage" {
		return storage{}, errCorruptPickle
	}
	class, _ := id[1].(global)
	key, _ := id[2].(string)
	if storageTypes[class] == "" || key == "" || len(key) > maxNameBytes {
		return storage{}, errCorruptPickle
	}
	return storage{key, storageTypes[class]}, nil
}

// view is a tensor's place in a storage, counted in elements.
type view struct {
	storage
	offset         int
	shape, strides []int
}

// call gives what the function would return for these arguments.
func call(function global, arguments tuple) (any, error) {
	switch {
	case function == orderedDict && len(arguments) == 0:
		return &dict{}, nil
	case function == rebuildParameter && len(arguments) == 3:
		return arguments[0], nil
	case function == rebuildTensor && len(arguments) == 6:
		return newView(arguments)
	case function == rebuildTensor && len(arguments) == 7:
		return nil, fmt.Errorf("it has a negated or conjugated view of a tensor; %s", saveAgain)
	default:
		return nil, errCorruptPickle
	}
}

// newView reads (storage, offset, shape, strides, requires_grad, hooks).
func newView(arguments tuple) (*view, error) {
	data, isStorage := arguments[0].(storage)
	offset, shape, strides := sizes(arguments[1:2]), sizes(arguments[2]), sizes(arguments[3])
	if !isStorage || offset == nil || shape == nil || strides == nil || len(shape) != len(strides) {
		return nil, errCorruptPickle
	}
	elements := 1
	for axis, dim := range shape {
		if dim > 0 && max(elements, strides[axis]) > maxElements/dim {
			return nil, errCorruptPickle
		}
		elements *= dim
	}
	return &view{data, offset[0], shape, strides}, nil
}

// sizes is nil unless the value is a short tuple of sizes.
func sizes(value any) []int {
	items, isTuple := value.(tuple)
	if !isTuple || len(items) > maxRank {
		return nil
	}
	numbers := make([]int, len(items))
	for i, item := range items {
		n, isNumber := item.(int64)
		if !isNumber || n < 0 || n > maxElements {
			return nil
		}
		numbers[i] = int(n)
	}
	return numbers
}

// end is one past the last element of the storage that the view takes.
func (v *view) end() int {
	end := v.offset + 1
	for axis, dim := range v.shape {
		if dim == 0 {
			return 0
		}
		end += (dim - 1) * v.strides[axis]
	}
	return end
}

func (v *view) isRowMajor() bool {
	stride := 1
	for axis, dim := range slices.Backward(v.shape) {
		if dim > 1 && v.strides[axis] != stride {
			return false
		}
		stride *= dim
	}
	return true
}
