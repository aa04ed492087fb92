//go:build integration

package e2e

import (
	"testing"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestRealClientsSendRecordings(t *testing.T) {
	servertest.Need(t, "espeak-ng", "ffmpeg")
	server := servertest.Start(t, "openai/whisper-tiny")
	runPytest(t, "openai", "testdata/clients/test_speech.py", "SERVER_URL="+server.URL)
}
