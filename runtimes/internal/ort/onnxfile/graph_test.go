package onnxfile

import (
	"context"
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

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/onnxpb"
)

// trusting is a model that has a file of any name, but fails the test for one outside it.
type trusting struct {
	runtimes.Files
	t *testing.T
}

func (f trusting) Stat(_ context.Context, name string) (runtimes.FileInfo, error) {
	require.True(f.t, fs.ValidPath(name), "%q leads outside the model", name)
	return runtimes.FileInfo{Size: 4096}, nil
}

func (f trusting) Fetch(ctx context.Context, name string) (string, error) {
	_, err := f.Stat(ctx, name)
	return name, err
}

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
		g, err := parse(t.Context(), trusting{t: t}, "onnx/model.onnx", data)
		if err != nil {
			return
		}
		g.FindOperator("Conv")
		native, err := g.bytes()
		require.NoError(t, err)
		native, err = withPortableLocale(native)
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
