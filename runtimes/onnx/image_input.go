package onnx

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/build/store"
	"github.com/ortserve/ortserve/runtimes/internal/media/image"
	v2 "github.com/ortserve/ortserve/v2"
)

// modelConfigFile is transformers', which an export of Optimum's keeps.
const modelConfigFile = "config.json"

// imageInput makes an image file into the tensor of one of a graph's inputs.
type imageInput struct {
	port         *arrays.Port
	processor    *image.Processor
	channelsLast bool
	config       modelConfig
}

type modelConfig struct {
	Type    string         `json:"model_type"`
	Labels  map[int]string `json:"id2label"`
	Problem string         `json:"problem_type"`
}

// imagePort is nil unless one input looks like a batch of images.
func imagePort(s *arrays.Signature) *arrays.Port {
	ports := slices.DeleteFunc(requiredInputs(s), func(p arrays.Port) bool { return len(p.Shape) != 4 || p.Datatype == v2.Bytes })
	if len(ports) == 1 {
		return &ports[0]
	}
	return portNamed(ports, "pixel_values")
}

// readImageFile looks beside the graph, and then at the top, where the Hub has the files of a graph in onnx/.
func readImageFile(ctx context.Context, files runtimes.Files, graphName, name string) ([]byte, error) {
	data, err := readSmallFile(ctx, files, path.Join(path.Dir(graphName), name))
	if data == nil && err == nil {
		return readSmallFile(ctx, files, name)
	}
	return data, err
}

// readImageInput is nil if the graph has no preprocessing beside it.
func readImageInput(ctx context.Context, port *arrays.Port, files runtimes.Files, graphName string) (*imageInput, error) {
	read := func(name string, into any) error {
		data, err := readImageFile(ctx, files, graphName, name)
		if data != nil {
			err = json.Unmarshal(data, into)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	var values map[string]any
	in := &imageInput{port: port, channelsLast: port.Shape[3] == 3 && port.Shape[1] != 3}
	if err := read(image.ConfigFile, &values); err != nil || values == nil {
		return nil, err
	}
	err := read(modelConfigFile, &in.config)
	if err != nil {
		return nil, err
	}
	if in.processor, err = image.NewProcessor(values, in.config.Type); err != nil {
		return nil, fmt.Errorf("%s: %w", image.ConfigFile, err)
	}
	if !slices.EqualFunc(port.Shape, in.shape(), func(want, got int64) bool { return want == -1 || want == got }) {
		return nil, fmt.Errorf("%s makes an image of shape %v, but input %q takes %v", image.ConfigFile, in.shape(), port.Name, port.Shape)
	}
	if _, err := arrays.Convert(v2.NewTensor(port.Name, []int64{3 * 256}, in.processor.Levels()), port.Datatype); err != nil {
		return nil, fmt.Errorf("%s makes values that input %q cannot hold as %s; turn off do_rescale and do_normalize", image.ConfigFile, port.Name, port.Datatype)
	}
	return in, nil
}

func (in *imageInput) shape() []int64 {
	height, width := int64(in.processor.Size.Y), int64(in.processor.Size.X)
	if in.channelsLast {
		return []int64{1, height, width, 3}
	}
	return []int64{1, 3, height, width}
}

func (in *imageInput) tensor(ctx context.Context, file []byte, maxPixels int) (v2.Tensor, error) {
	pixels, err := in.processor.Pixels(ctx, file, maxPixels)
	if err != nil {
		return v2.Tensor{}, err
	}
	if in.channelsLast {
		planes, area := slices.Clone(pixels), len(pixels)/3
		for i := range pixels {
			pixels[i] = planes[i%3*area+i/3]
		}
	}
	return arrays.Convert(v2.NewTensor(in.port.Name, in.shape(), pixels), in.port.Datatype)
}

// copyImageFiles only fetches them if dir is empty.
func copyImageFiles(ctx context.Context, files runtimes.Files, graphName, dir string) error {
	for _, name := range []string{image.ConfigFile, modelConfigFile} {
		data, err := readImageFile(ctx, files, graphName, name)
		if data == nil {
			return err
		}
		if dir != "" {
			if err := store.WriteFile(ctx, filepath.Join(dir, name), bytes.NewReader(data)); err != nil {
				return err
			}
		}
	}
	return nil
}
