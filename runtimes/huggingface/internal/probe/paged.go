package probe

import (
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// pagedSteps has each row's new tokens. The provider picks its kernel by them: prompts, a chunk
// among decoding rows, pure decoding as one row enters a new block, drafts, and a lone row.
var pagedSteps = [][]int{{300, 7, 255}, {230, 1, 1}, {1, 1, 1}, {3, 1, 2}, {1}}

// PagedAttention checks it against attention that gathers its keys.
func (c Check) PagedAttention(probes []graph.AttentionProbe[graph.DecoderShape]) error {
	for _, p := range probes {
		run := func(dir string, plain bool) func() ([]float32, error) {
			return func() ([]float32, error) {
				return decode(dir, p.Shape, graph.Target{Float: c.Float, CUDA: true, PlainAttention: plain}, c.Options)
			}
		}
		if err := c.compare(p.Shape.Vocabulary, run(p.PlainDir, true), run(p.FastDir, false)); err != nil {
			return fmt.Errorf("with %d heads of %d: %w", p.Shape.Vocabulary/p.Shape.HeadSize, p.Shape.HeadSize, err)
		}
	}
	return nil
}

func decode(dir string, shape graph.DecoderShape, target graph.Target, options ort.SessionOptions) (results []float32, err error) {
	model, err := decoder.Open(dir, shape, target, options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	rows, width := make([]engine.Row, len(pagedSteps[0])), kv.Blocks(shape.Context, decoder.BlockSize(shape, target))
	if err := model.Resize(len(rows) * width); err != nil {
		return nil, err
	}
	// The rows' blocks alternate, and run backwards.
	for block := len(rows)*width - 1; block >= 0; block-- {
		row := &rows[block%len(rows)]
		row.Blocks = append(row.Blocks, int32(block))
	}
	for _, counts := range pagedSteps {
		for i, count := range counts {
			row := &rows[i]
			row.Past += len(row.Tokens)
			row.Tokens, row.Wanted = tokens(i, row.Past, count, shape.Vocabulary), count
		}
		logits, err := model.Run(rows[:len(counts)])
		if err != nil {
			return nil, err
		}
		results = append(results, logits...)
	}
	return results, nil
}

// tokens differ from sequence to sequence at every position.
func tokens(sequence, first, count, vocabulary int) []int32 {
	ids := make([]int32, count)
	for i := range ids {
		ids[i] = int32((sequence + 5*(first+i)) % vocabulary)
	}
	return ids
}
