//go:build long

package grammar

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkMasks does our side of the comparison in bench/schemas.py, which writes the job and reads the result.
func BenchmarkMasks(b *testing.B) {
	path := os.Getenv("ORTSERVE_MASKS_JOB")
	if path == "" {
		b.Skip("bench/schemas.py runs it")
	}
	var job struct {
		Vocabulary [][]byte
		Cases      []struct {
			Schema    string
			Documents [][]int32
		}
	}
	data, err := os.ReadFile(path)
	require.NoError(b, err)
	require.NoError(b, json.Unmarshal(data, &job))
	tokens := make([]Token, len(job.Vocabulary))
	for id, bytes := range job.Vocabulary {
		tokens[id] = Token{len(bytes) > 0, string(bytes), string(bytes)}
	}
	type seconds struct {
		Compile float64   `json:"compile"`
		Masks   []float64 `json:"masks"`
	}
	results := make([]*seconds, len(job.Cases))
	for b.Loop() {
		compiler := NewCompiler(func() []Token { return tokens })
		compiler.vocabulary()
		for i, c := range job.Cases {
			spec, began := schemaSpec(b, c.Schema), time.Now()
			first, err := start(b.Context(), compiler, spec)
			if err != nil {
				continue
			}
			results[i] = &seconds{time.Since(began).Seconds(), []float64{}}
			for _, document := range c.Documents {
				p := first
				allowed, _, err := p.Allowed()
				for _, id := range document {
					require.NotZero(b, allowed[id/64]>>(id%64)&1, "case %d rules out a valid document", i)
					began, p = time.Now(), p.After(id)
					allowed, _, err = p.Allowed()
					results[i].Masks = append(results[i].Masks, time.Since(began).Seconds())
					require.NoError(b, err)
				}
				require.NoError(b, err)
			}
		}
	}
	data, err = json.Marshal(results)
	require.NoError(b, err)
	require.NoError(b, os.WriteFile(path, data, 0o600))
}
