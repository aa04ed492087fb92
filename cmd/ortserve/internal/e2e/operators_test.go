package e2e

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

func TestTensorsThatCrashAKernelAreRefused(t *testing.T) {
	server := servertest.Start(t, "--device=cpu", "--threads=1", layOut(t, map[string]string{
		"lstm/model.onnx": testGraphs + "lstm.onnx",
		"gru/model.onnx":  testGraphs + "gru-in-a-branch.onnx",
		"top/model.onnx":  testGraphs + "top.onnx",
	}))
	const template = `{"inputs": [{"name": "x", "datatype": "FP32", %s}, {%s}]}`
	lengths := func(list string, count int) string {
		return fmt.Sprintf(`"name": "lengths", "datatype": "INT32", "shape": [%d], "data": [%s]`, count, list)
	}
	number := func(name string, n int) string {
		return fmt.Sprintf(`"name": %q, "datatype": "INT64", "shape": [1], "data": [%d]`, name, n)
	}
	for _, call := range []struct {
		model, x, other string
		status          int
		want            string
	}{
		{"lstm", `"shape": [2, 0, 1], "data": []`, lengths("", 0), 400, `LSTM needs its input \"x\" to have at least one element`},
		{"lstm", `"shape": [0, 1, 1], "data": []`, lengths("0", 1), 400, "LSTM needs"},
		// One step from rest is sigmoid(1) × tanh(sigmoid(1) × tanh(1)).
		{"lstm", `"shape": [1, 1, 1], "data": [1]`, lengths("1", 1), 200, "[0.3696"},
		{"gru", `"shape": [1, 1, 1], "data": [1]`, number("steps", 0), 400, `GRU needs its input \"cut\"`},
		// (1 - sigmoid(1)) × tanh(1).
		{"gru", `"shape": [1, 1, 1], "data": [1]`, number("steps", 1), 200, "[0.2048"},
		{"top", `"shape": [0, 4], "data": []`, number("k", 2), 400, "TopK needs"},
		{"top", `"shape": [1, 0], "data": []`, number("k", 0), 200, `"shape":[1,0]`},
		{"top", `"shape": [1, 3], "data": [1, 3, 2]`, number("k", 2), 200, "[3.0,2.0]"},
		{"top", `"shape": [1099511627776, 0], "data": []`, number("k", 0), 400, "other dimensions"},
	} {
		reply := postTo(t, server, "/v2/models/"+call.model+"/infer", fmt.Sprintf(template, call.x, call.other))
		assert.Equal(t, call.status, reply.Status, call)
		assert.Contains(t, reply.Body, call.want)
	}
}
