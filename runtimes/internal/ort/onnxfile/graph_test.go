package onnxfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

var ownName = regexp.MustCompile(`^model-\d+\.onnx_data$`)

func FuzzGraph(f *testing.F) {
	seeds, err := filepath.Glob("../../../onnx/testdata/*.onnx")
	require.NoError(f, err)
	for _, seed := range append(seeds, "../../../onnx/testdata/external/model.onnx") {
		data, err := os.ReadFile(seed)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		g, err := Parse("onnx/model.onnx", data)
		if err != nil {
			return
		}
		for _, file := range g.External {
			require.True(t, fs.ValidPath(file.Name), "%q leads outside the model", file.Name)
		}
		g.Uses("Conv")
		native, err := g.Bytes()
		require.NoError(t, err)
		native, err = WithPortableLocale(native)
		require.NoError(t, err)

		// Reflection finds every tensor, wherever gather may have forgotten to look.
		model := &onnxpb.Model{}
		require.NoError(t, proto.Unmarshal(native, model))
		require.NoError(t, protorange.Range(model.ProtoReflect(), func(path protopath.Values) error {
			if message, ok := path.Index(-1).Value.Interface().(protoreflect.Message); ok {
				requireOwnLocation(t, message.Interface())
			}
			return nil
		}))
	})
}

func requireOwnLocation(t *testing.T, message proto.Message) {
	tensor, _ := message.(*onnxpb.Tensor)
	for _, entry := range tensor.GetExternalData() {
		if tensor.GetDataLocation() != onnxpb.Tensor_DEFAULT && entry.GetKey() == "location" {
			require.Regexp(t, ownName, entry.GetValue(), "a path of the user's reaches native code")
		}
	}
}
