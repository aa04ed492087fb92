package probe

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// expertRows are sizes of step that have kernels of their own.
var expertRows = []int{1, 5, 300}

// FusedExperts checks them against a graph that computes every expert.
func (c Check) FusedExperts(ctx context.Context, probes []graph.ExpertsProbe) error {
	for _, p := range probes {
		run := func(dir string) func() ([]float32, error) {
			return func() ([]float32, error) { return mix(ctx, dir, p, c.Options) }
		}
		if err := c.compare(p.Width, run(p.PlainDir), run(p.FastDir)); err != nil {
			return err
		}
	}
	return nil
}

func mix(ctx context.Context, dir string, p graph.ExpertsProbe, options ort.SessionOptions) (results []float32, err error) {
	session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	source := rand.New(rand.NewPCG(1, 2))
	for _, rows := range expertRows {
		var inputs []float32
		for range rows {
			for range p.Width {
				inputs = append(inputs, float32(source.NormFloat64()))
			}
			// No two scores are near enough for rounding to change the picks.
			for _, rank := range source.Perm(p.Experts) {
				inputs = append(inputs, -float32(rank)/8)
			}
		}
		outputs, err := session.RunMatrix(graph.InputRows, graph.OutputRows, inputs, rows, p.Width)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		results = append(results, outputs...)
	}
	return results, nil
}
