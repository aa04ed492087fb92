package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// productRows are the sizes of batch. The provider picks a kernel for each power of
// two, and the model's session then takes the same ones.
var productRows = []int{1, 2, 3, 7, 13, 29, 64, 100, 200, 400, 800, 1500}

// mostProductOutputs spares a vocabulary's layer the sizes that only prompts have.
const mostProductOutputs = 32 << 20

// FusedProducts checks them against the provider's usual products.
func (c Check) FusedProducts(ctx context.Context, probes []graph.ProductProbe) error {
	for _, p := range probes {
		run := func(fused bool) func() ([]float32, error) {
			return func() ([]float32, error) { return multiply(ctx, p, c.Options.WithFusedProducts(fused)) }
		}
		if err := c.compare(p.Outputs, run(false), run(true)); err != nil {
			return fmt.Errorf("with int%d weights of %d by %d: %w", p.Bits, p.Outputs, p.Inputs, err)
		}
	}
	return nil
}

func multiply(ctx context.Context, p graph.ProductProbe, options ort.SessionOptions) (results []float32, err error) {
	session, err := ort.Open(p.Path, options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	source := rand.New(rand.NewPCG(1, 2))
	for _, rows := range productRows {
		if rows*p.Outputs > mostProductOutputs {
			break
		}
		inputs := make([]float32, rows*p.Inputs)
		for i := range inputs {
			inputs[i] = 2*source.Float32() - 1
		}
		outputs, err := session.RunMatrix(graph.InputRows, graph.OutputRows, inputs, rows, p.Outputs)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		results = append(results, outputs...)
	}
	return results, nil
}
