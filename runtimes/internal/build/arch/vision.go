package arch

import (
	"context"
	"image"
	"maps"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// TextDir has the graph of a [Vision] model's tower for texts.
const TextDir = "text"

const colours = 3

// Vision is an architecture that reads images, with the sizes of one config.json and of one processor.
type Vision struct {
	Shape graph.EncoderShape
	// Size is that of the images.
	Size image.Point
	// Patch is the edge of a token's square, or 0 if the network reads an image whole.
	// Leading counts the tokens before the patches, which have no pixels.
	Patch, Leading int
	// Text is nil unless the model also embeds texts.
	Text *TextTower

	labels          int
	prefixes, spare []string
	forward         func(*graph.Encoder, *checkpoint)
}

// TextTower embeds texts beside images. A row of its output ends with two more values: the
// factor and the offset that turn the cosine of a text and an image into a logit.
type TextTower struct {
	Shape graph.EncoderShape
	// IsPadded says that a text is padded to the context, and each label scored by itself.
	IsPadded bool
	// Reads picks the token that stands for a text.
	Reads   func(ids []int32) int
	forward func(*graph.Encoder, *checkpoint)
}

type visionFamily struct {
	// class is transformers' name for the model that we build.
	class      string
	classifies bool
	read       func(*config, *Vision)
	keys       keys.Table
}

var visionFamilies = map[string]visionFamily{
	"clip":     {"CLIPModel", false, readCLIP, clipKeys},
	"convnext": {"ConvNextForImageClassification", true, readConvNeXt, convNeXtKeys},
	"dinov2":   {"Dinov2Model", false, readDINOv2, dinoKeys},
	"resnet":   {"ResNetForImageClassification", true, readResNet, resNetKeys},
	"siglip":   {"SiglipModel", false, readSigLIP, clipKeys},
	"vit":      {"ViTForImageClassification", true, readViT, vitKeys},
}

var visionKeys = encoderKeys.With(keys.Table{
	Harmless: []string{
		"hidden_dropout_prob", "attention_probs_dropout_prob", "drop_path_rate", "dropout",
		// They choose what a backbone returns.
		"out_features", "out_indices", "_out_features", "_out_indices", "stage_names", "apply_layernorm", "reshape_hidden_states",
	},
	Refused: map[string][]string{"num_channels": {"3"}},
})

// VisionTypes lists the model types that [ReadVision] builds.
func VisionTypes() []string { return slices.Sorted(maps.Keys(visionFamilies)) }

// Classifies reports whether the graph gives labels' logits, and not vectors.
func (v *Vision) Classifies() bool { return v.labels > 0 }

// ReadVision is [Read] for one of [VisionTypes], whose images will have this size.
func ReadVision(values map[string]any, size image.Point, labels int) (*Vision, error) {
	c := &config{values: values}
	modelType := c.text("model_type", "")
	family, v := visionFamilies[modelType], &Vision{Size: size, prefixes: []string{modelType + "."}}
	if classes := c.texts("architectures"); len(classes) > 0 && !slices.Contains(classes, family.class) {
		c.refuse("architectures", "%s is not supported; for %s we build %s, and any other needs an ONNX export", classes[0], modelType, family.class)
	}
	if family.classifies {
		v.labels, v.Shape.Width = labels, labels
	}
	family.read(c, v)
	return v, c.check(family.keys)
}

// Convert writes the model's graphs and weights into dir.
func (v *Vision) Convert(ctx context.Context, source *weights.Checkpoint, target graph.Target, dir string) error {
	w := &checkpoint{source: source, prefixes: v.prefixes, used: map[string]bool{}}
	if v.Text != nil {
		// Only the first graph's fast paths are checked at load.
		plain := target
		plain.PlainAttention = target.CUDA
		err := graph.Write(ctx, filepath.Join(dir, TextDir), plain, func(b *graph.Builder) {
			w.fail, w.failed = b.Fail, b.Failed
			v.Text.forward(graph.NewEncoder(b, v.Text.Shape), w)
		})
		if err != nil {
			return err
		}
	}
	return graph.Write(ctx, dir, target, func(b *graph.Builder) {
		w.fail, w.failed = b.Fail, b.Failed
		v.forward(graph.NewEncoder(b, v.Shape), w)
		w.refuseUnused(v.spare)
	})
}

// cutIntoPatches returns how many there are down and across. Unless the model adapts to
// other sizes, the processor's must be its own.
func (v *Vision) cutIntoPatches(c *config, patch, leading int, adapts bool) (rows, columns int) {
	v.Patch, v.Leading = c.size("patch_size", patch), leading
	if edge := c.size("image_size", 224); !adapts && v.Size != image.Pt(edge, edge) {
		c.refuse("image_size", "it is %d, but the processor gives images of %d by %d", edge, v.Size.X, v.Size.Y)
	}
	if rows, columns = v.Size.Y/v.Patch, v.Size.X/v.Patch; rows*columns == 0 {
		c.refuse("patch_size", "%d is larger than the processor's images", v.Patch)
	}
	v.Shape.PatchValues, v.Shape.Context = colours*v.Patch*v.Patch, leading+rows*columns
	return rows, columns
}

// embedPatches adds each token's position. The class token has a patch of zeros, so
// it goes in its position's row, and the projection's bias in those of the others.
func (v *Vision) embedPatches(g *graph.Encoder, w *checkpoint, projection string, hasBias bool, class, positions weights.Tensor) graph.Value {
	width := weights.Len(positions) / v.Shape.Context
	table, added := w.values(positions), make([]float32, width)
	if hasBias {
		added = w.values(w.tensor(projection+".bias", width))
	}
	if class != nil {
		added = append(added, w.values(class)...)
	}
	if w.failed() {
		return graph.Value{}
	}
	for i := range table {
		if i < v.Leading*width {
			table[i] += added[width+i]
		} else {
			table[i] += added[i%width]
		}
	}
	matrix := weights.Reshaped(w.tensor(projection+".weight", width, colours, v.Patch, v.Patch), width, v.Shape.PatchValues)
	return g.Add(g.Linear(g.Patches(), graph.Linear{Weight: matrix}), g.Rows(g.Table(weights.Of(table, v.Shape.Context, width)), g.Positions))
}

// wholeImages starts a convolutional network.
func (v *Vision) wholeImages(c *config) func(*graph.Encoder) graph.Planes {
	const least = 32 // Each halves an image five times.
	if min(v.Size.X, v.Size.Y) < least {
		c.refuse("model_type", "it needs images of at least %d by %d, and the processor's are smaller", least, least)
	}
	// The batcher counts an image as the tokens that a ViT would make of it.
	v.Shape.PatchValues, v.Shape.Context = colours, max(v.Size.X*v.Size.Y/256, 1)
	return func(g *graph.Encoder) graph.Planes {
		return graph.Planes{Value: g.Patches(), Channels: colours, Height: v.Size.Y, Width: v.Size.X}
	}
}

// stages reads a convolutional network's widths and depths.
func stages(c *config, widths, depths []int) (_, _ []int) {
	read := func(key string, fallback []int, limit int) (sizes []int) {
		for _, value := range c.numbers(key) {
			sizes = append(sizes, (&config{values: map[string]any{key: value}, parent: c, path: key}).bounded(key, 1, limit))
		}
		if sizes == nil {
			return fallback
		}
		return sizes
	}
	const most = 4
	if widths, depths = read("hidden_sizes", widths, maxSize), read("depths", depths, maxLayers); len(widths) != len(depths) || len(depths) > most {
		c.refuse("depths", "it must list as many stages as hidden_sizes, and at most %d", most)
		return []int{1}, []int{1}
	}
	return widths, depths
}

// scaledRows multiplies each output of a layer by its own factor.
func (c *checkpoint) scaledRows(tensor weights.Tensor, factors []float32) weights.Tensor {
	values := c.values(tensor)
	if c.failed() {
		return tensor
	}
	for i := range values {
		values[i] *= factors[i/(len(values)/len(factors))]
	}
	return weights.Of(values, tensor.Shape()...)
}

// scaled folds a layer's scale into it.
func (c *checkpoint) scaled(layer graph.Linear, scale string) graph.Linear {
	factors := c.values(c.tensor(scale, layer.Weight.Shape()[0]))
	return graph.Linear{Weight: c.scaledRows(layer.Weight, factors), Bias: c.scaledRows(layer.Bias, factors)}
}
