package decoder

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
)

func TestSplitKeepsEachRunWithinItsLimits(t *testing.T) {
	type piece struct{ past, tokens, wanted, start int }
	var rows []engine.Row
	for _, p := range []piece{{9, 1, 1, 0}, {10, 10, 5, 0}, {39, 1, 0, 0}, {19, 1, 1, 0}, {500, 1, 1, 0}, {200, 2, 1, 0}} {
		rows = append(rows, engine.Row{Past: p.past, Tokens: make([]int32, p.tokens), Wanted: p.wanted})
	}
	var got [][]piece
	for _, part := range (limits{keys: 100, scores: 80}).split(rows) {
		var pieces []piece
		for i, row := range part.rows {
			pieces = append(pieces, piece{row.Past, len(row.Tokens), row.Wanted, part.starts[i]})
		}
		got = append(got, pieces)
	}
	assert.Equal(t, [][]piece{
		{{10, 4, 0, 1}}, {{14, 4, 3, 1}}, {{18, 2, 2, 4}},
		{{9, 1, 1, 0}, {39, 1, 0, 6}},
		{{19, 1, 1, 6}},
		{{200, 1, 0, 8}}, {{201, 1, 1, 8}},
		{{500, 1, 1, 7}},
	}, got)
}

// Only a GPU reads these, and it would answer wrongly for a bound that is too low.
func TestBoundsAreThoseOfTheLongestRows(t *testing.T) {
	b := batch{rows: []engine.Row{{Past: 90, Tokens: make([]int32, 1)}, {Past: 3, Tokens: make([]int32, 7)}}}
	assert.Equal(t, []int32{7, 91, 91}, b.bounds(nil))
}
