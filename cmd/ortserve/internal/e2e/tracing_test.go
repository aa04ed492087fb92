package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

// traceCollector takes OTLP over HTTP and gRPC, on one loopback port.
type traceCollector struct {
	collectorpb.UnimplementedTraceServiceServer
	url string

	mu       sync.Mutex
	received collectorpb.ExportTraceServiceRequest
}

func newTraceCollector(t *testing.T) *traceCollector {
	c, grpcServer := &traceCollector{}, grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(grpcServer, c)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/traces" {
			grpcServer.ServeHTTP(w, r)
			return
		}
		var request collectorpb.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		assert.NoError(t, proto.Unmarshal(body, &request))
		_, _ = c.Export(r.Context(), &request)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *traceCollector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	proto.Merge(&c.received, request)
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

// spans returns them by trace id, each trace's in the order they ended, and all as text.
func (c *traceCollector) spans() (traces map[string][]*tracepb.Span, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	traces = map[string][]*tracepb.Span{}
	for _, resource := range c.received.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				id := hex.EncodeToString(span.GetTraceId())
				traces[id] = append(traces[id], span)
			}
		}
	}
	return traces, c.received.String()
}

func startTraced(t *testing.T, variables ...string) *servertest.Server {
	command := servertest.Command(t, "tiny="+tinyModels+"llama")
	command.Env = append(os.Environ(), variables...)
	server := servertest.Launch(t, command)
	server.WaitReady(t)
	return server
}

func TestTracesJoinTheCallers(t *testing.T) {
	const parent = "00f067aa0ba902b7"
	overREST, overGRPC, failed, unsampled := strings.Repeat("a", 32), strings.Repeat("b", 32), strings.Repeat("c", 32), strings.Repeat("d", 32)
	for _, protocol := range []string{"", "grpc"} {
		t.Run("protocol "+protocol, func(t *testing.T) {
			collector := newTraceCollector(t)
			server := startTraced(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.url, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol, "OTEL_SERVICE_NAME=renamed")
			url := server.URL + "/v2/models/tiny/infer"
			servertest.Send(t, http.MethodPost, url, "{"+privateInput+"}", "traceparent", "00-"+overREST+"-"+parent+"-01")
			servertest.Send(t, http.MethodPost, url, "{"+privateFault+"}", "traceparent", "00-"+failed+"-"+parent+"-01")
			servertest.Send(t, http.MethodPost, url, "{"+privateInput+"}", "traceparent", "00-"+unsampled+"-"+parent+"-00")
			ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", "00-"+overGRPC+"-"+parent+"-01")
			_, err := server.GRPC.Infer(ctx, textRequest("tiny", v2.Parameters{"max_new_tokens": 3}, "private words"))
			require.NoError(t, err)
			require.NoError(t, server.Stop())

			traces, text := collector.spans()
			require.Len(t, traces, 3, "neither probes nor unsampled requests are traced")
			for id, name := range map[string]string{overREST: "POST /v2/models/{name}/infer", overGRPC: "inference.GRPCInferenceService/ModelInfer"} {
				require.Len(t, traces[id], 2)
				model, request := traces[id][0], traces[id][1]
				assert.Equal(t, name, request.GetName())
				assert.Equal(t, tracepb.Span_SPAN_KIND_SERVER, request.GetKind())
				assert.Equal(t, parent, hex.EncodeToString(request.GetParentSpanId()))
				assert.Equal(t, "infer tiny", model.GetName())
				assert.Equal(t, request.GetSpanId(), model.GetParentSpanId())
				assert.Regexp(t, `gen_ai.usage.output_tokens.*first token`, model.String())
			}
			assert.Equal(t, tracepb.Status_STATUS_CODE_ERROR, traces[failed][0].GetStatus().GetCode())
			assert.Contains(t, server.Log(), "trace_id="+failed)
			assert.Contains(t, text, "renamed")
			assert.NotContains(t, text, "private")
		})
	}
}

func TestTracingIsOffUnlessAskedFor(t *testing.T) {
	collector := newTraceCollector(t)
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.url
	for _, variables := range [][]string{
		{"OTEL_SERVICE_NAME=alone"},
		{endpoint, "OTEL_SDK_DISABLED=true"},
		{endpoint, "OTEL_TRACES_EXPORTER=none"},
		{endpoint, "OTEL_TRACES_EXPORTER=zipkin"},
	} {
		server := startTraced(t, variables...)
		require.NotContains(t, server.Log(), "tracing is on", variables)
		servertest.Send(t, http.MethodGet, server.URL+"/v2", "")
		require.NoError(t, server.Stop())
	}
	traces, _ := collector.spans()
	assert.Empty(t, traces)
}
