package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr/funcr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	v2 "github.com/ortserve/ortserve/v2"
)

type tracing struct {
	trace.Tracer
	provider   *sdktrace.TracerProvider
	propagator propagation.TextMapPropagator
}

// startTracing warns of a setting that it cannot follow, and does not fail:
// these variables are often set for a whole cluster.
func startTracing(version string, logger *slog.Logger) *tracing {
	exporters := variable("OTEL_TRACES_EXPORTER")
	wanted := cmp.Or(exporters, variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), variable("OTEL_EXPORTER_OTLP_ENDPOINT")) != ""
	if !wanted || exporters == "none" || variable("OTEL_SDK_DISABLED") == "true" {
		return nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("tracing failed", "error", err) }))
	// The SDK would print its complaints about variables in a format of its own.
	otel.SetLogger(funcr.New(func(_, detail string) { logger.Warn("OpenTelemetry reports a problem", "detail", detail) }, funcr.Options{}))
	exporter, err := newExporter(exporters)
	if err != nil {
		logger.Warn("tracing is off", "reason", err)
		return nil
	}
	service, err := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "ortserve"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	if err != nil {
		logger.Warn("OTEL_RESOURCE_ATTRIBUTES was read only in part", "error", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	logger.Info("tracing is on")
	return &tracing{Tracer: provider.Tracer("github.com/ortserve/ortserve"), provider: provider, propagator: newPropagator(logger)}
}

func variable(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }

// newExporter leaves the endpoint, headers, TLS and so on to the exporter,
// which reads their variables itself.
func newExporter(name string) (sdktrace.SpanExporter, error) {
	if name != "" && name != "otlp" {
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", name)
	}
	switch protocol := cmp.Or(variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), variable("OTEL_EXPORTER_OTLP_PROTOCOL")); protocol {
	case "grpc":
		return otlptracegrpc.New(context.Background())
	case "", "http/protobuf", "http/json":
		return otlptracehttp.New(context.Background())
	default:
		return nil, fmt.Errorf("the OTLP protocol is %q; use http/protobuf, http/json or grpc", protocol)
	}
}

func newPropagator(logger *slog.Logger) propagation.TextMapPropagator {
	var propagators []propagation.TextMapPropagator
	for name := range strings.SplitSeq(cmp.Or(variable("OTEL_PROPAGATORS"), "tracecontext"), ",") {
		switch name = strings.TrimSpace(name); name {
		case "tracecontext":
			propagators = append(propagators, propagation.TraceContext{})
		case "none", "baggage": // The server calls nobody to pass baggage to.
		default:
			logger.Warn("OTEL_PROPAGATORS names a format that is not read; only tracecontext is", "ignored", name)
		}
	}
	return propagation.NewCompositeTextMapPropagator(propagators...)
}

// markFailed leaves out the error's text, which may quote the caller's.
func markFailed(span trace.Span, kind v2.Kind) {
	span.SetAttributes(attribute.String("error.type", kindNames[kind]))
	span.SetStatus(codes.Error, "")
}
