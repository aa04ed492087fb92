package graph

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

const (
	// probeContext reaches into a third block of the largest size.
	probeContext = 640
	// probeWindow replaces a longer one, so that many tokens meet its edge.
	probeWindow = 45
	// probeScores is the deviation of a probe's scores. A few keys then carry each
	// head, and so a wrong key shows, while rounding does not.
	probeScores = 2
	// probeFeatures is the width of the random embeddings that a probe projects.
	probeFeatures = 32
)

// probePaged notes a layer that CUDA's PagedAttention can serve.
func (d *Decoder) probePaged(a Attention) {
	target := Target{Float: d.Float, CUDA: d.CUDA}
	if d.Float == onnxpb.DataType_FLOAT || d.shape.Gathers(target) {
		return
	}
	type kind struct {
		kv              HeadShape
		heads, window   int
		joined, rotates bool
	}
	k := kind{a.kv, a.Heads, min(a.Window, probeWindow), a.Key == Value{}, a.Cos != Value{}}
	width, kvWidth := a.Heads*a.kv.Size, a.kv.width()
	shape := DecoderShape{Layers: 1, KVHeads: a.kv.Count, HeadSize: a.kv.Size, Borrowers: min(d.shape.Borrowers, 1), Vocabulary: width, Context: probeContext}
	forward := func(b *Builder) {
		g := NewDecoder(b, shape)
		project := b.randomInputs(g.Tokens, g.Positions, shape.Vocabulary, a.Scale*math.Sqrt(float64(shape.HeadSize)))
		probed := Attention{Heads: k.heads, Scale: a.Scale, Window: k.window}
		if k.joined {
			probed.Query = project(width + 2*kvWidth)
		} else {
			probed.Query, probed.Key, probed.Value = project(width), project(kvWidth), project(kvWidth)
		}
		if k.rotates {
			probed.Cos, probed.Sin = b.Constant(rotaryTable(math.Cos, shape.HeadSize/2)), b.Constant(rotaryTable(math.Sin, shape.HeadSize/2))
		}
		attended := g.Attend(probed)
		if shape.Borrowers > 0 {
			attended = g.Add(attended, g.attendAgain(0, project(width)))
		}
		g.Logits(g.Narrow(attended))
	}
	d.probe(k, func(ctx context.Context, dir, name string, list *Probes) error {
		probe, err := writeBothForms(ctx, dir, name, target, shape, forward)
		list.Paged = append(list.Paged, probe)
		return err
	})
}

// probePacked notes a layer that CUDA's PackedMultiHeadAttention can serve.
func (e *Encoder) probePacked(a SequenceAttention) {
	const vocabulary = 64
	type kind struct {
		heads, width int
		scale        float64
		biased       bool
	}
	k := kind{a.Heads, a.Width, a.scale(), a.Bias != Value{}}
	target, shape := Target{Float: e.Float, CUDA: true}, EncoderShape{Vocabulary: vocabulary, Context: probeContext, Width: k.width, Biased: k.biased}
	forward := func(b *Builder) {
		g := NewEncoder(b, shape)
		project := b.randomInputs(g.Tokens, g.Positions, vocabulary, k.scale*math.Sqrt(float64(k.width/k.heads)))
		probed := SequenceAttention{Query: project(k.width), Key: project(k.width), Value: project(k.width), Heads: k.heads, Width: k.width, Scale: k.scale}
		if k.biased {
			probed.Bias = g.DistanceBias(weights.Computed(func(i int) float32 { return float32(probeScores * math.Sin(float64(i))) }, k.heads, 2*probeWindow+1))
		}
		g.Finish(g.Narrow(g.Attend(probed)))
	}
	e.probe(k, func(ctx context.Context, dir, name string, list *Probes) error {
		probe, err := writeBothForms(ctx, dir, name, target, shape, forward)
		list.Packed = append(list.Packed, probe)
		return err
	})
}

func writeBothForms[Shape any](ctx context.Context, dir, name string, target Target, shape Shape, forward func(*Builder)) (AttentionProbe[Shape], error) {
	probe, plain := AttentionProbe[Shape]{shape, name + "-fast", name + "-plain"}, target
	plain.PlainAttention = true
	_, fastErr := write(ctx, filepath.Join(dir, probe.FastDir), target, forward)
	_, plainErr := write(ctx, filepath.Join(dir, probe.PlainDir), plain, forward)
	return probe, errors.Join(fastErr, plainErr)
}

// randomInputs returns a maker of matrices whose rows depend on their token and
// their position, and are the same in every graph. gain is the deviation of the scores
// that queries and keys of deviation 1 would have.
func (b *Builder) randomInputs(tokens, positions Value, vocabulary int, gain float64) func(width int) Value {
	source := rand.New(rand.NewPCG(1, 2))
	normal := func(rows int, variance float64) weights.Tensor {
		values := make([]float32, rows*probeFeatures)
		for i := range values {
			values[i] = float32(source.NormFloat64() * math.Sqrt(variance))
		}
		return weights.Of(values, rows, probeFeatures)
	}
	features := b.Add(b.Rows(b.Table(normal(vocabulary, 0.5)), tokens), b.Rows(b.Table(normal(probeContext, 0.5)), positions))
	return func(width int) Value {
		return b.Linear(features, Linear{Weight: normal(width, probeScores/gain/probeFeatures)})
	}
}

// rotaryTable turns every pair fast enough to matter within a probe's context.
func rotaryTable(wave func(float64) float64, pairs int) weights.Tensor {
	return weights.Computed(func(i int) float32 { return float32(wave(float64(i/pairs) / float64(1+i%pairs))) }, probeContext, pairs)
}

// probeProduct notes the product that was added last, if CUDA has a fused kernel for
// its type. The probe lies beside the graph, and reads the same weights.
func (b *Builder) probeProduct(inputs, outputs, bits int) {
	if !b.CUDA || b.Float != onnxpb.DataType_FLOAT16 {
		return
	}
	kind, node := ProductProbe{Inputs: inputs, Outputs: outputs, Bits: bits}, b.graph.Node[len(b.graph.Node)-1]
	b.probe(kind, func(_ context.Context, dir, name string, list *Probes) error {
		p := &Builder{Target: b.Target, graph: &onnxpb.Graph{Name: &name}}
		for _, constant := range b.graph.Initializer {
			if slices.Contains(node.Input[1:], constant.GetName()) {
				p.graph.Initializer = append(p.graph.Initializer, constant)
			}
		}
		x := p.FromFloat32(p.Input(InputRows, onnxpb.DataType_FLOAT, "rows", inputs))
		x = p.opOf(node.GetDomain(), node.GetOpType(), []Value{x, {node.Input[1]}, {node.Input[2]}}, node.Attribute...)
		p.Output(OutputRows, p.Float32(x), onnxpb.DataType_FLOAT, "rows", outputs)
		kind.Path = name + ".onnx"
		list.Products = append(list.Products, kind)
		return p.save(filepath.Join(dir, kind.Path))
	})
}
