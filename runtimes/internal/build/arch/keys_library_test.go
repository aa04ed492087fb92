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
	for name, family := range visionFamilies {
		tables[name] = family.keys
	}
	for _, name := range []string{"clip_text_model", "clip_vision_model", "siglip_text_model", "siglip_vision_model"} {
		tables[name] = clipTowerKeys
	}
	keystest.Covers(t, "testdata/list_keys.py", tables)
}
