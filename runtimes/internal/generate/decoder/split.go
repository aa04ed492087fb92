package decoder

import (
	"math"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
)

// limits bound a run whose attention copies keys out of the cache, since the copy
// pads every row to the longest.
type limits struct {
	// keys is the most for a run of rows with one token each, counting the padding.
	keys int
	// scores is the most new tokens times keys, for a run of one row.
	scores int
}

// limitsFor is nil if any step can be one run.
func limitsFor(shape graph.DecoderShape, target graph.Target, device ort.Device) *limits {
	const (
		gatheredBytes    = 128 << 20
		scoresPerHead    = 1 << 20
		largestFlashHead = 256
	)
	switch _, largest := shape.HeadSizes(); {
	case shape.Gathers(target):
		return &limits{keys: gatheredBytes / int(TokenBytes(shape, target)/int64(shape.Layers)), scores: scoresPerHead}
	case device.CUDA && (largest > largestFlashHead || !ort.HasFlashAttention(device)):
		// Without flash, CUDA's operator makes such a copy unless every row has one token. It keeps no scores.
		return &limits{keys: math.MaxInt, scores: math.MaxInt}
	case shape.State.Layers > 0 && !target.Kernels:
		// ONNX Runtime's recurrent operators take rows of one length.
		return &limits{keys: math.MaxInt, scores: math.MaxInt}
	default:
		return nil
	}
}

// part is one run of a step.
type part struct {
	rows []engine.Row
	// starts say where each row's logits go among the step's, counted in tokens.
	starts []int
}

// split puts the rows of one token together, and each longer row alone, in pieces
// if need be. The parts must run in order.
func (l limits) split(rows []engine.Row) (parts []part) {
	var together part
	start, longest := 0, 0
	for _, row := range rows {
		keys := max(row.Past+len(row.Tokens), len(row.Source))
		if len(row.Tokens) > 1 {
			parts = appendPieces(parts, row, start, max(l.scores/keys, 1))
		} else {
			if len(together.rows) > 0 && (len(together.rows)+1)*max(longest, keys) > l.keys {
				parts, together, longest = append(parts, together), part{}, 0
			}
			together.rows, together.starts, longest = append(together.rows, row), append(together.starts, start), max(longest, keys)
		}
		start += row.Wanted
	}
	if len(together.rows) > 0 {
		parts = append(parts, together)
	}
	return parts
}

func appendPieces(parts []part, row engine.Row, start, size int) []part {
	for len(row.Tokens) > 0 {
		piece := row
		piece.Tokens = row.Tokens[:min(size, len(row.Tokens))]
		row.Tokens, row.Past = row.Tokens[len(piece.Tokens):], row.Past+len(piece.Tokens)
		row.Wanted = min(row.Wanted, len(row.Tokens))
		piece.Wanted -= row.Wanted
		parts = append(parts, part{[]engine.Row{piece}, []int{start}})
		start += piece.Wanted
	}
	return parts
}
