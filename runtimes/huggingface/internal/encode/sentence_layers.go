package encode

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
)

// sentenceLayer is a module that follows the pooling.
type sentenceLayer struct {
	kind string
	// in and out are 0 if it takes any width, and keeps it.
	in, out int
	apply   func([]float32) []float32
}

func (m *sentenceModel) readDense(ctx context.Context, s *source.Model, folder string, object map[string]any) error {
	config := struct {
		In         int    `json:"in_features"`
		Out        int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
		Output     string `json:"module_output_name"`
	}{Bias: true, Activation: "torch.nn.Tanh", Output: "sentence_embedding"}
	if err := cmp.Or(denseKeys.Check(object, m.writer), decodeObject(object, &config)); err != nil {
		return err
	}
	if m.hasScores = config.Output == "scores"; !m.hasScores && config.Output != "sentence_embedding" {
		return fmt.Errorf("module_output_name: %.60q is not supported, only sentence_embedding and scores", config.Output)
	}
	activation, err := torchActivation(config.Activation)
	if err != nil {
		return fmt.Errorf("activation_function %w", err)
	}
	shapes := map[string][]int{"linear.weight": {config.Out, config.In}}
	if config.Bias {
		shapes["linear.bias"] = []int{config.Out}
	}
	if config.Residual && config.In != config.Out {
		shapes["residual.weight"] = []int{config.Out, config.In}
	}
	values, err := readWeights(ctx, s, folder, shapes)
	if err != nil {
		return err
	}
	dense := tasks.Dense{
		Weight: values["linear.weight"], Bias: make([]float32, config.Out), Activation: activation,
		Residual: config.Residual, Projection: values["residual.weight"],
	}
	copy(dense.Bias, values["linear.bias"])
	m.layers = append(m.layers, sentenceLayer{"Dense", config.In, config.Out, dense.Apply})
	return nil
}

// torchActivation takes a class's full name, such as torch.nn.modules.activation.Tanh.
func torchActivation(class string) (tasks.Activation, error) {
	activation := tasks.Activations[unqualified(class)]
	if activation == nil || !strings.HasPrefix(class, "torch.nn.") {
		return nil, fmt.Errorf("%.80q is not supported, only torch.nn's %s", class, strings.Join(slices.Sorted(maps.Keys(tasks.Activations)), ", "))
	}
	return activation, nil
}

// unqualified drops the module from a Python class's name.
func unqualified(class string) string { return class[strings.LastIndex(class, ".")+1:] }

func (m *sentenceModel) readLayerNorm(ctx context.Context, s *source.Model, folder string, object map[string]any) error {
	if err := checkClosed(layerNormKeys, object); err != nil {
		return err
	}
	dimension, _ := object["dimension"].(int64)
	width := int(dimension)
	values, err := readWeights(ctx, s, folder, map[string][]int{"norm.weight": {width}, "norm.bias": {width}})
	if err != nil {
		return err
	}
	norm := tasks.LayerNorm{Weight: values["norm.weight"], Bias: values["norm.bias"]}
	m.layers = append(m.layers, sentenceLayer{"LayerNorm", width, width, norm.Apply})
	return nil
}

// readWeights reads a module's small checkpoint, which holds exactly these tensors.
func readWeights(ctx context.Context, s *source.Model, folder string, shapes map[string][]int) (map[string][]float32, error) {
	names := []string{path.Join(folder, source.WeightsFile), path.Join(folder, source.TorchFile)}
	found := slices.IndexFunc(names, func(name string) bool { return slices.Contains(s.Names, name) })
	if found < 0 {
		return nil, fmt.Errorf("%s has no %s; copy or download it: %w", s.Files, names[0], fs.ErrNotExist)
	}
	name := names[found]
	local, err := s.Use(ctx, name)
	if err != nil {
		return nil, err
	}
	checkpoint, err := weights.Open([]weights.File{{Name: name, Path: local}})
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	if want := slices.Sorted(maps.Keys(shapes)); !slices.Equal(checkpoint.Names(), want) {
		return nil, fmt.Errorf("%s has the weights %q, but its %s implies %q", name, checkpoint.Names(), source.ConfigFile, want)
	}
	values := map[string][]float32{}
	for key, shape := range shapes {
		tensor, _ := checkpoint.Tensor(key)
		if !slices.Equal(tensor.Shape(), shape) || weights.Len(tensor) == 0 {
			return nil, fmt.Errorf("%s: weight %q has shape %v, but its %s implies %v", name, key, tensor.Shape(), source.ConfigFile, shape)
		}
		values[key] = make([]float32, weights.Len(tensor))
		if err := tensor.Read(0, values[key]); err != nil {
			return nil, err
		}
		if slices.ContainsFunc(values[key], encoder.IsNotFinite) {
			return nil, fmt.Errorf("%s: weight %q holds NaN or infinity", name, key)
		}
	}
	return values, nil
}
