//go:build long

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// runBesideMLServer runs Python in the environment that has MLServer's Hugging
// Face runtime, and so Optimum.
func runBesideMLServer(t *testing.T, args ...string) {
	python := pinnedPython(t, "mlserver-huggingface")
	command := exec.Command(python, args...)
	command.Env = append(os.Environ(), "ORT_DISABLE_TELEMETRY=1")
	command.Stdout, command.Stderr = t.Output(), t.Output()
	require.NoError(t, command.Run())
}

func TestMLServersSettingsAndRequestsGiveItsAnswers(t *testing.T) {
	repository := filepath.Join(t.TempDir(), "models")
	require.NoError(t, os.CopyFS(repository, os.DirFS("testdata/mlserver/models")))
	server := servertest.Start(t, "--device=cpu", repository)
	runBesideMLServer(t, "testdata/mlserver/compare.py", repository, server.URL, server.GRPCAddress)
}

func TestMLServersImageRequestsGiveItsAnswers(t *testing.T) {
	repository, exported := filepath.Join(t.TempDir(), "models"), filepath.Join(t.TempDir(), "exported")
	runBesideMLServer(t, "testdata/mlserver/make_image_models.py", repository, exported)
	server := servertest.Start(t, "--device=cpu", repository, exported)
	runBesideMLServer(t, "testdata/mlserver/images.py", pictures, repository, server.URL, server.GRPCAddress)
}

func TestMLServersCodecsSendRecordings(t *testing.T) {
	server := servertest.Start(t, "openai/whisper-tiny")
	runBesideMLServer(t, "testdata/mlserver/speech.py", server.URL, server.GRPCAddress, "testdata/whisper/english.wav")
}
