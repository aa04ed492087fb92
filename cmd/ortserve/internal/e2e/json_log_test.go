package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestAJSONLogIsJSONToItsLastLine(t *testing.T) {
	command := servertest.Command(t, "--log-format=json", "--device=cuda:999", exampleModels+"iris")
	command.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+newTraceCollector(t).url, "OTEL_EXPORTER_OTLP_HEADERS=Authorization: s3cret")
	output, err := command.CombinedOutput()
	require.EqualError(t, err, "exit status 1")
	var last struct{ Level, Error string }
	for line := range strings.Lines(string(output)) {
		require.NoError(t, json.Unmarshal([]byte(line), &last), line)
	}
	assert.Equal(t, "ERROR", last.Level)
	assert.Contains(t, last.Error, "cuda:999")
	assert.Contains(t, string(output), "OTEL_EXPORTER_OTLP_HEADERS")
	assert.NotContains(t, string(output), "s3cret")
}
