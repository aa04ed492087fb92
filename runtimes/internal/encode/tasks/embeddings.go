package tasks

import (
	"math"
	"slices"
)

// Pooling is a way to make one vector of a text's hidden states.
type Pooling string

// The modes, named as sentence-transformers names them.
const (
	PoolFirst    Pooling = "cls"
	PoolMax      Pooling = "max"
	PoolMean     Pooling = "mean"
	PoolRootMean Pooling = "mean_sqrt_len_tokens"
	PoolWeighted Pooling = "weightedmean"
	PoolLast     Pooling = "lasttoken"
)

// Pool joins each mode's vector. states has a row for every token, of which the
// first skipped belong to a prompt and are left out.
func Pool(modes []Pooling, states []float32, width, skipped int) []float32 {
	rows := slices.Collect(slices.Chunk(states, width))
	count := float64(len(rows) - skipped)
	var pooled []float32
	for _, mode := range modes {
		vector := make([]float32, width)
		add := func(share func(position int) float64) {
			for position := skipped; position < len(rows); position++ {
				factor := float32(share(position))
				for i, value := range rows[position] {
					vector[i] += factor * value
				}
			}
		}
		switch mode {
		case PoolFirst:
			vector = rows[skipped]
		case PoolLast:
			vector = rows[len(rows)-1]
		case PoolMax:
			copy(vector, rows[skipped])
			for _, row := range rows[skipped:] {
				for i, value := range row {
					vector[i] = max(vector[i], value)
				}
			}
		case PoolMean:
			add(func(int) float64 { return 1 / count })
		case PoolRootMean:
			add(func(int) float64 { return 1 / math.Sqrt(count) })
		case PoolWeighted:
			total := count * float64(skipped+1+len(rows)) / 2
			add(func(position int) float64 { return float64(position+1) / total })
		}
		pooled = append(pooled, vector...)
	}
	return pooled
}
