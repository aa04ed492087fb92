package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestEachModelWritesAProfileOfItsOperators(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	server := servertest.Start(t, "--device=cpu", "--profile-dir="+dir, "tiny="+tinyModels+"llama", exampleModels+"iris")
	require.NoError(t, server.Stop())

	for model, operator := range map[string]string{"tiny": "Chain", "iris": "TreeEnsembleClassifier"} {
		files, err := filepath.Glob(filepath.Join(dir, model+"-*", "*.json"))
		require.NoError(t, err)
		require.Len(t, files, 1, model)
		text, err := os.ReadFile(files[0])
		require.NoError(t, err)
		var events []struct {
			Args struct {
				Operator string `json:"op_name"`
			}
		}
		require.NoError(t, json.Unmarshal(text, &events))
		timed := map[string]bool{}
		for _, event := range events {
			timed[event.Args.Operator] = true
		}
		assert.Contains(t, timed, operator, "warming up runs the graph")
	}
}

func TestAProfileThatCannotBeWrittenFailsTheLoad(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	output, err := servertest.Command(t, "serve", "--http-port=0", "--grpc-port=0", "--metrics-port=0", "--device=cpu", "--profile-dir="+file, tinyModels+"llama").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "--profile-dir must name a writable folder")
}
