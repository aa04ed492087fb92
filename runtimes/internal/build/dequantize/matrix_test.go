package dequantize

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMatricesThatAreReadInTurnsAreNotUnpackedForEveryRow(t *testing.T) {
	const experts, rows = 32, 200
	recent, unpackings := &recentMatrices{}, 0
	layer := func() (matrices []*matrix) {
		for expert := range experts {
			matrices = append(matrices, &matrix{
				shape: []int{rows, 1}, rowBlock: rows, columnBlock: 1, recent: recent, round: func(v float32) float32 { return v },
				unpack: func() (*unpacked, error) {
					unpackings++
					return &unpacked{codes: make([]byte, rows), levels: levelsFrom(1), scales: []float32{float32(expert)}}, nil
				},
			})
		}
		return matrices
	}

	for _, m := range layer() {
		require.NoError(t, m.Read(0, make([]float32, rows)))
	}
	assert.Len(t, recent.kept, 4, "one after another, few stay in memory")

	for range 3 {
		matrices, value := layer(), make([]float32, 1)
		unpackings = 0
		for i := range rows * experts {
			require.NoError(t, matrices[i%experts].Read(i/experts, value))
			require.EqualValues(t, i%experts, value[0])
		}
		assert.Less(t, unpackings, 10*experts)
		assert.Less(t, len(recent.kept), 2*experts)
	}
}
