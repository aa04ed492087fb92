package e2e

import (
	"bufio"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestALogThatNobodyReadsHoldsNothingUp(t *testing.T) {
	for name, isClosed := range map[string]bool{"unread": false, "closed": true} {
		t.Run(name, func(t *testing.T) {
			reader, pipe, err := os.Pipe()
			require.NoError(t, err)
			defer reader.Close()
			command := servertest.Command(t, exampleModels+"iris")
			command.Stdout, command.Stderr = pipe, pipe
			require.NoError(t, command.Start())
			defer func() { _ = command.Process.Kill() }()
			require.NoError(t, pipe.Close())

			var addresses []string
			for lines := bufio.NewScanner(reader); addresses == nil && lines.Scan(); {
				addresses = regexp.MustCompile(`http=(\S+) .*metrics=(\S+)`).FindStringSubmatch(lines.Text())
			}
			require.NotNil(t, addresses)
			if isClosed {
				require.NoError(t, reader.Close())
			}
			server := &servertest.Server{URL: "http://" + addresses[1], MetricsURL: "http://" + addresses[2]}
			// Each failure is a line of some 400 bytes.
			for range 5000 {
				reply := servertest.Send(t, http.MethodGet, server.URL+"/v2/models/"+strings.Repeat("a", 100), "", "X-Request-Id", strings.Repeat("b", 128))
				require.NotEqual(t, http.StatusOK, reply.Status)
			}
			assert.Positive(t, server.Metrics(t)["ortserve_log_lines_dropped_total"])
			require.NoError(t, command.Process.Signal(syscall.SIGTERM))
			assert.NoError(t, command.Wait())
		})
	}
}
