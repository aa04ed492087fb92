package main

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

func TestEndlessLoopsGiveUpTheirPlaces(t *testing.T) {
	server := servertest.Start(t, "--device=cpu", "--threads=1", layOut(t, map[string]string{
		"loop/model.onnx":          testGraphs + "loop.onnx",
		"loop/model-settings.json": `{"name": "loop", "parameters": {"extra": {"run_timeout": "500ms"}}}`,
	}))
	turn := func(turns int64) servertest.Reply {
		return postTo(t, server, "/v2/models/loop/infer", fmt.Sprintf(`{"inputs": [{"name": "turns", "datatype": "INT64", "shape": [], "data": [%d]}]}`, turns))
	}
	var callers sync.WaitGroup
	for range 2 {
		callers.Go(func() {
			reply := turn(1 << 62)
			assert.Equal(t, http.StatusGatewayTimeout, reply.Status)
			assert.Contains(t, reply.Body, "stopped after 500ms")
			assert.Contains(t, reply.Body, "run_timeout")
		})
	}
	callers.Wait()
	assert.Equal(t, http.StatusOK, turn(3).Status)
}
