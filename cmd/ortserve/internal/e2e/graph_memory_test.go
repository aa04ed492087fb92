package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestAGraphThatOutgrowsItsMemoryFailsAlone(t *testing.T) {
	const maxMemory = 64 << 20
	for name, greedy := range map[string]int64{
		"scan": 1 << 62, "carried": 1 << 62,
		// The tensors of these fit. Their texts, and the members of the sequence, do not.
		"sequence": 2e6, "tile": 5e5, "expand": 5e5, "gather": 5e5, "join": 5e5,
	} {
		t.Run(name, func(t *testing.T) {
			server := startCapped(t, "--device=cpu", "--threads=2", fmt.Sprint("--max-memory=", maxMemory), "m="+testGraphs+"grow-"+name+".onnx")
			grow := func(n int64) servertest.Reply {
				return postTo(t, server, "/v2/models/m/infer", fmt.Sprintf(`{"inputs": [{"name": "n", "datatype": "INT64", "shape": [], "data": [%d]},
					{"name": "text", "datatype": "BYTES", "shape": [1], "data": [%q]}]}`, n, strings.Repeat("a", 4000)))
			}
			idle := server.ResidentBytes(t)
			for range 2 {
				reply := grow(greedy)
				assert.Equal(t, http.StatusRequestEntityTooLarge, reply.Status)
				assert.Contains(t, reply.Body, "--max-memory")
				assert.Equal(t, http.StatusOK, grow(10).Status)
			}
			grown := server.PeakResidentBytes(t) - idle
			t.Logf("memory grew by %.2f times --max-memory", float64(grown)/maxMemory)
			assert.Less(t, grown, int64(maxMemory*3/2))
		})
	}
}

func TestOutputsOfAGraphAreChargedToTheRequest(t *testing.T) {
	server := startCapped(t, "--device=cpu", "--threads=1", "m="+testGraphs+"fill.onnx")
	const binary, classes = `{"binary_data": true}`, `{"classification": 1000000000, "binary_data": true}`
	for _, call := range []struct {
		values     int
		parameters string
		status     int
	}{
		{100e6, binary, 413}, {20e6, binary, 413}, {5e6, binary, 200}, {5e6, "{}", 413}, {1e6, "{}", 200}, {2e6, classes, 413}, {1e3, classes, 200},
	} {
		reply := postTo(t, server, "/v2/models/m/infer", fmt.Sprintf(`{"inputs": [{"name": "size", "datatype": "INT64", "shape": [1], "data": [%d]}],
			"outputs": [{"name": "y", "parameters": %s}]}`, call.values, call.parameters))
		if assert.Equal(t, call.status, reply.Status, call) && call.status != http.StatusOK {
			assert.Contains(t, reply.Body, "--max-request-memory")
		}
	}
}
