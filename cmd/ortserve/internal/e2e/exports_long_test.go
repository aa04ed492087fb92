//go:build long

package e2e

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestOptimumsExportsOfRealModelsSearchAsTransformersDoes(t *testing.T) {
	for model, task := range map[string]string{
		"distilbert/distilgpt2": "text-generation-with-past",
		"google/flan-t5-small":  "text2text-generation-with-past",
	} {
		t.Run(path.Base(model), func(t *testing.T) {
			dir := t.TempDir()
			runBesideMLServer(t, "-m", "optimum.exporters.onnx", "--model", model, "--task", task, "--framework", "pt", dir)
			server := servertest.Start(t, "model="+dir)
			require.Contains(t, server.Log(), "own ONNX export")
			stored := readGenerations(t, "searches", model)
			var requests []*v2.InferRequest
			for _, want := range stored {
				requests = append(requests, want.request())
			}
			for i, reply := range inferAll(t, server.GRPC, 16, requests) {
				stored[i].check(t, reply)
			}
		})
	}
}
