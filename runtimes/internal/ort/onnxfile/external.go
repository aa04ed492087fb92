package onnxfile

import (
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// ExternalFile holds tensors that the graph file only points to.
type ExternalFile struct {
	// Name is its name among the model's files.
	Name string
	// LastTensor is the one that reaches furthest into it, to the byte End.
	LastTensor string
	End        float64
}

// CopyName is what the graph calls its i-th external file.
func CopyName(i int) string { return fmt.Sprintf("model-%d.onnx_data", i) }

// resolveExternal points each external tensor at a name of our own, so that
// no path of the user's reaches native code.
func (g *Graph) resolveExternal() error {
	indexes := map[string]int{}
	for _, tensor := range gather(g.Model).tensors {
		if tensor.GetDataLocation() == onnxpb.Tensor_DEFAULT {
			continue
		}
		entries := map[string]string{}
		for _, entry := range tensor.ExternalData {
			entries[entry.GetKey()] = entry.GetValue()
		}
		location := entries["location"]
		name := path.Join(path.Dir(g.Name), location)
		if location == "" || path.IsAbs(location) || strings.ContainsAny(location, "\\\x00") || !fs.ValidPath(name) {
			return fmt.Errorf("%s: tensor %q has its external data at %q, which is not among the model's files; "+
				"save the model with a relative location inside its folder", g.Name, tensor.GetName(), location)
		}
		index, known := indexes[name]
		if !known {
			index = len(g.External)
			indexes[name] = index
			g.External = append(g.External, ExternalFile{Name: name})
		}
		end, err := endOf(tensor, entries)
		if err != nil {
			return fmt.Errorf("%s is corrupt: %w; export it again", g.Name, err)
		}
		if end > g.External[index].End {
			g.External[index] = ExternalFile{name, tensor.GetName(), end}
		}
		tensor.ExternalData = []*onnxpb.Entry{{Key: new("location"), Value: new(CopyName(index))}}
		for _, key := range []string{"offset", "length"} {
			if value := entries[key]; value != "" {
				tensor.ExternalData = append(tensor.ExternalData, &onnxpb.Entry{Key: new(key), Value: new(value)})
			}
		}
		g.Edited()
	}
	return nil
}

func endOf(tensor *onnxpb.Tensor, entries map[string]string) (_ float64, err error) {
	var offset, length uint64
	for key, into := range map[string]*uint64{"offset": &offset, "length": &length} {
		if text := entries[key]; text != "" {
			if *into, err = strconv.ParseUint(text, 10, 62); err != nil {
				return 0, fmt.Errorf("the external data of tensor %q has the %s %q", tensor.GetName(), key, text)
			}
		}
	}
	implied := float64(onnxpb.DataType(tensor.GetDataType()).Size())
	for _, dim := range tensor.Dims {
		implied *= float64(dim)
	}
	return float64(offset) + max(float64(length), implied), nil
}
