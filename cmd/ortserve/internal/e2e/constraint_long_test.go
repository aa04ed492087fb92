//go:build long

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// BenchmarkConstraintCost reports the token rate under a warm constraint as a
// fraction of the rate with none. Both kinds of request run to the same length.
func BenchmarkConstraintCost(b *testing.B) {
	const schema = `{"type": "array", "minItems": 100, "items": {"required": ["title", "year"], "properties": {
		"title": {"type": "string", "maxLength": 200}, "year": {"type": "integer", "minimum": 0, "maximum": 2100}}}}`
	const tokens = 64
	server := servertest.Start(b, "smol=HuggingFaceTB/SmolLM2-135M-Instruct")
	for _, sequences := range []int{1, 16} {
		b.Run(fmt.Sprint(sequences, "-sequences"), func(b *testing.B) {
			seconds := func(parameters v2.Parameters) float64 {
				maps.Copy(parameters, v2.Parameters{"temperature": 0.8, "seed": 1, "n": sequences, "min_new_tokens": tokens, "max_new_tokens": tokens})
				began := time.Now()
				_, err := server.REST.Infer(b.Context(), textRequest("smol", parameters, "Films, in JSON:"))
				require.NoError(b, err)
				return time.Since(began).Seconds()
			}
			seconds(v2.Parameters{"json_schema": schema})
			var rates, ratios []float64
			for b.Loop() {
				free, constrained := seconds(v2.Parameters{}), seconds(v2.Parameters{"json_schema": schema})
				rates, ratios = append(rates, float64(sequences*tokens)/free), append(ratios, free/constrained)
			}
			b.ReportMetric(slices.Sorted(slices.Values(rates))[len(rates)/2], "free-tokens/s")
			b.ReportMetric(slices.Sorted(slices.Values(ratios))[len(ratios)/2], "constrained/free")
		})
	}
}
