//go:build long

package e2e

import "testing"

func TestLargeImageModelsMatchTransformers(t *testing.T) {
	for _, id := range []string{"google/vit-base-patch16-224", "google/siglip-base-patch16-224"} {
		t.Run(id, func(t *testing.T) { checkImageModel(t, id) })
	}
}
