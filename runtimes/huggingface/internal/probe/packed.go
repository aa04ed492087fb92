package probe

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// packedBatches has the lengths of texts. The provider picks its kernel by a batch's longest.
var packedBatches = [][]int{{5}, {9, 130, 1, 33}, {257, 600}}

// PackedAttention checks it against attention that pads its texts.
func (c Check) PackedAttention(ctx context.Context, probes []graph.AttentionProbe[graph.EncoderShape]) error {
	for _, p := range probes {
		run := func(dir string) func() ([]float32, error) {
			return func() ([]float32, error) { return encode(ctx, dir, p.Shape, c.Options) }
		}
		if err := c.compare(p.Shape.Width, run(p.PlainDir), run(p.FastDir)); err != nil {
			return fmt.Errorf("with a width of %d: %w", p.Shape.Width, err)
		}
	}
	return nil
}

func encode(ctx context.Context, dir string, shape graph.EncoderShape, options ort.SessionOptions) (results []float32, err error) {
	session, err := ort.Open(filepath.Join(dir, graph.ModelFile), options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, session.Close()) }()
	for _, lengths := range packedBatches {
		var batch []encoder.Sequence
		for i, length := range lengths {
			batch = append(batch, encoder.Sequence{IDs: tokens(i, 0, length, shape.Vocabulary), Types: make([]int32, length)})
		}
		rows, err := encoder.Graph{Session: session, Shape: shape}.Run(ctx, batch)
		if err != nil {
			return nil, err
		}
		results = append(results, slices.Concat(rows...)...)
	}
	return results, nil
}
