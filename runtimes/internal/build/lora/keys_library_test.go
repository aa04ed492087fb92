//go:build integration

package lora

import (
	"testing"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestTheTableHasEveryKeyOfPEFT(t *testing.T) {
	keystest.Covers(t, "testdata/list_keys.py", map[string]keys.Table{"lora": configKeys})
}
