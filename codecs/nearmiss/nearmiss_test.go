package nearmiss

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOf(t *testing.T) {
	known := []string{"max_new_tokens", "min_new_tokens", "version_policy", "pretrained_model", "generation", "postprocess", "top_k", "n", "seed"}
	for name, meant := range map[string]string{
		"max_new_token":    "max_new_tokens",
		"maxNewTokens":     "max_new_tokens",
		"max-new-tokens":   "max_new_tokens",
		"max_nw_token":     "max_new_tokens",
		"version_polcy":    "version_policy",
		"pretrained_modle": "pretrained_model", //nolint:misspell // It is the slip under test.
		"generaton":        "generation",
		"post_process":     "postprocess",
		"TOP_K":            "top_k",
		"N":                "n",

		"min_new_tokens":           "",
		"user":                     "",
		"m":                        "",
		"generator_id":             "",
		"":                         "",
		strings.Repeat("a", 1<<20): "",
	} {
		assert.Equal(t, meant, Of(name, known), "%.40s", name)
	}
}
