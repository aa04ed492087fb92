//go:build integration

package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestRealImageModelsMatchTransformers(t *testing.T) {
	for _, id := range []string{"microsoft/resnet-50", "facebook/dinov2-small"} {
		t.Run(id, func(t *testing.T) { checkImageModel(t, id) })
	}
}

func TestInferenceClientSendsImages(t *testing.T) {
	server := servertest.Start(t, tinyVision+"vit", tinyVision+"clip")
	runPytest(t, "huggingface-hub", "testdata/clients/test_images.py", "SERVER_URL="+server.URL)
}
