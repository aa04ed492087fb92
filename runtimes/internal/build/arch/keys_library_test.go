//go:build integration

package arch

import (
	"testing"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestTheTablesHaveEveryKeyOfTransformers(t *testing.T) {
	tables := map[string]keys.Table{"rope": rotaryKeys}
	for name, family := range generators() {
		tables[name] = family.keys
	}
	for name, family := range encoderFamilies {
		tables[name+" encoder"] = family.keys
	}
	keystest.Covers(t, "testdata/list_keys.py", tables)
}
