package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

const (
	privateInput = `"inputs": [{"name": "text_inputs", "shape": [1], "datatype": "BYTES", "data": ["private words"]}]`
	// privateFault gets an error that quotes it.
	privateFault = privateInput + `, "parameters": {"temperature": "private words"}`
)

func logLinesWith(server *servertest.Server, text string) []string {
	return slices.DeleteFunc(strings.Split(server.Log(), "\n"), func(line string) bool { return !strings.Contains(line, text) })
}

func TestEachRequestHasAnIDAndOneLine(t *testing.T) {
	server := servertest.Start(t, "--log-level=debug", "tiny="+tinyModels+"llama")
	post := func(model, body, id string) servertest.Reply {
		return servertest.Send(t, http.MethodPost, server.URL+"/v2/models/"+model+"/infer", body, "X-Request-Id", id)
	}
	// lines holds a pattern for the one line that has each id.
	lines := map[string]string{}

	reply := post("tiny", `{`+privateInput+`}`, "from-header")
	assert.Equal(t, "from-header", reply.Header.Get("X-Request-Id"))
	assert.Contains(t, reply.Body, `"id":"from-header"`)
	lines["from-header"] = `DEBUG msg="request served" .*route="POST /v2/models/{name}/infer" model=tiny .*generated_tokens=\d+`

	assert.Equal(t, "from-body", post("absent", `{"id": "from-body", `+privateInput+`}`, "").Header.Get("X-Request-Id"))
	lines["from-body"] = `INFO msg="request failed" .*kind=not_found error=.*absent`

	reply = post("tiny", `{"id": "two\nlines", `+privateInput+`}`, strings.Repeat("x", 200))
	assert.Contains(t, reply.Body, `"id":"two\nlines"`)
	lines[reply.Header.Get("X-Request-Id")] = `id="two\\nlines"`

	require.Contains(t, post("tiny", `{`+privateFault+`}`, "bad-value").Body, "private words")
	lines["bad-value"] = `request failed.*model=tiny.*kind=invalid.*--log-input-errors`
	post("tiny", `{"inputs": private words`, "bad-json")
	lines["bad-json"] = `request failed.*kind=invalid`

	var trailers metadata.MD
	ctx := metadata.AppendToOutgoingContext(t.Context(), "x-request-id", "from-metadata")
	_, err := pb.NewGRPCInferenceServiceClient(server.Connection).ModelInfer(ctx, &pb.ModelInferRequest{ModelName: "tiny"}, grpc.Trailer(&trailers))
	require.Error(t, err)
	assert.Equal(t, []string{"from-metadata"}, trailers.Get("x-request-id"))
	lines["from-metadata"] = `request failed.*route=inference.GRPCInferenceService/ModelInfer model=tiny`

	request := textRequest("tiny", v2.Parameters{"temperature": "private words"}, "T")
	request.ID = "on-a-stream"
	ctx = metadata.AppendToOutgoingContext(t.Context(), "x-request-id", "the-stream")
	require.Error(t, server.GRPC.InferStream(ctx, request, func(*v2.InferResponse) error { return nil }))
	lines["the-stream"] = `request failed.*ModelStreamInfer id=on-a-stream`

	require.NoError(t, server.Stop())
	for id, pattern := range lines {
		found := logLinesWith(server, "request_id="+id+" ")
		if assert.Len(t, found, 1, id) {
			assert.Regexp(t, pattern, found[0])
		}
	}
	assert.NotContains(t, server.Log(), "private")
}

func TestByDefaultOnlyFailuresAreLogged(t *testing.T) {
	server := servertest.Start(t, "--log-input-errors", "tiny="+tinyModels+"llama")
	for _, body := range []string{privateInput, privateFault} {
		servertest.Send(t, http.MethodPost, server.URL+"/v2/models/tiny/infer", "{"+body+"}")
	}
	require.NoError(t, server.Stop())
	lines := logLinesWith(server, "request_id=")
	require.Len(t, lines, 1)
	assert.Contains(t, lines[0], "private words")
}
