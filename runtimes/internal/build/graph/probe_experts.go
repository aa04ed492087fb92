package graph

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/ortserve/ortserve/runtimes/internal/build/quant"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

// ExpertsProbe is one mixture of random experts, built in both forms. Each row of its
// [InputRows] has Width inputs, and then a score for each expert. It gives [OutputRows].
type ExpertsProbe struct {
	FastDir, PlainDir string
	Width, Experts    int
}

// probeExperts notes a mixture that CUDA's MoE or QMoE can serve.
func (b *Builder) probeExperts(m Mixture) {
	// From this size on, the provider has the same kernels to choose from.
	const largestSide, spareExperts = 512, 3
	type kind struct{ experts, picks, width, inner int }
	side := func(size int) int { return min(parts(size, fusedTile)*fusedTile, largestSide) }
	k := kind{min(len(m.Gate), m.Picks+spareExperts), m.Picks, side(m.Gate[0].Shape()[1]), side(m.Gate[0].Shape()[0])}
	fast := Target{Float: b.Float, CUDA: true}
	if b.quantizes(m.Gate[0]) {
		fast.Bits = b.Bits
	}
	forward := func(b *Builder) {
		probed := Mixture{Activation: m.Activation, Picks: k.picks, Normalizes: m.Normalizes}
		source := rand.New(rand.NewPCG(1, 2))
		for range k.experts {
			probed.Gate, probed.Up = append(probed.Gate, sparseMatrix(source, k.inner, k.width)), append(probed.Up, sparseMatrix(source, k.inner, k.width))
			probed.Down = append(probed.Down, sparseMatrix(source, k.width, k.inner))
		}
		rows := b.FromFloat32(b.Input(InputRows, onnxpb.DataType_FLOAT, "rows", k.width+k.experts))
		probed.Scores = b.Columns(rows, k.width, k.experts)
		b.Output(OutputRows, b.Float32(b.Mix(b.Columns(rows, 0, k.width), probed)), onnxpb.DataType_FLOAT, "rows", k.width)
	}
	b.probe(k, func(ctx context.Context, dir, name string, list *Probes) error {
		probe, plain := ExpertsProbe{name + "-fast", name + "-plain", k.width, k.experts}, fast
		plain.PlainExperts = true
		list.Experts = append(list.Experts, probe)
		_, fastErr := write(ctx, filepath.Join(dir, probe.FastDir), fast, forward)
		_, plainErr := write(ctx, filepath.Join(dir, probe.PlainDir), plain, forward)
		return errors.Join(fastErr, plainErr)
	})
}

// sparseMatrix has one weight in each block, and all are of one size. Every rounding keeps that exactly, so the two forms have the same weights.
func sparseMatrix(source *rand.Rand, outputs, inputs int) weights.Tensor {
	values := make([]float32, outputs*inputs)
	for block := 0; block < len(values); block += quant.Block {
		values[block+source.IntN(quant.Block)] = float32(float64(1-2*source.IntN(2)) * math.Sqrt(quant.Block/float64(inputs)))
	}
	return weights.Of(values, outputs, inputs)
}
