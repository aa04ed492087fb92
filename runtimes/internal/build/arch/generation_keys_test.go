//go:build integration

package arch

import (
	"testing"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestEveryKeyOfGenerationConfigHasAFate(t *testing.T) {
	keystest.Covers(t, "testdata/list_generation_keys.py", map[string]keys.Table{"generation_config.json": GenerationKeys})
}
