package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// listeners are the servers on the three ports.
type listeners struct {
	http, metrics                            *http.Server
	grpc                                     *grpc.Server
	httpAddress, grpcAddress, metricsAddress string
	// failed gets the error of a server that stops by itself.
	failed chan error
}

func listen(flags *serveFlags, service v2.Service, logger *slog.Logger) (*listeners, error) {
	l := &listeners{
		http: rest.NewServer(service, rest.Options{Limits: flags.limits, Logger: logger, ParameterSchemas: codecs.ParameterSchemas()}),
		grpc: rpc.NewServer(service, rpc.Options{
			Limits: flags.limits, Logger: logger, StreamFormat: rpc.StreamFormat(flags.streamFormat), RawOutputs: flags.rawOutputs,
		}),
		metrics: &http.Server{Handler: metricsHandler(flags.metricsPath), ReadHeaderTimeout: flags.limits.HeaderTimeout},
		failed:  make(chan error, 3),
	}
	var errs []error
	start := func(flag string, port int, serve func(net.Listener) error) (address string) {
		listener, err := net.Listen("tcp", net.JoinHostPort(flags.address, strconv.Itoa(port)))
		if err != nil {
			errs = append(errs, fmt.Errorf("%w; choose another --%s or --host", err, flag))
			return ""
		}
		go func() { l.failed <- serve(listener) }()
		return listener.Addr().String()
	}
	l.httpAddress = start("http-port", flags.httpPort, l.http.Serve)
	l.grpcAddress = start("grpc-port", flags.grpcPort, l.grpc.Serve)
	if flags.metricsPath != "" {
		l.metricsAddress = start("metrics-port", flags.metricsPort, l.metrics.Serve)
	}
	if len(errs) > 0 {
		l.close(context.Background())
		return nil, errors.Join(errs...)
	}
	return l, nil
}

func metricsHandler(path string) http.Handler {
	path = "/" + strings.Trim(path, "/")
	metrics := promhttp.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if "/"+strings.Trim(r.URL.Path, "/") != path {
			http.Error(w, "metrics are at "+path, http.StatusNotFound)
			return
		}
		metrics.ServeHTTP(w, r)
	})
}

// close lets running calls finish until ctx ends, and reports whether they did.
func (l *listeners) close(ctx context.Context) (finished bool) {
	keepWaiting := context.AfterFunc(ctx, func() {
		l.grpc.Stop()
		l.http.Close()
	})
	var closing sync.WaitGroup
	closing.Go(l.grpc.GracefulStop)
	closing.Go(func() { _ = l.http.Shutdown(ctx) })
	closing.Wait()
	l.metrics.Close()
	return keepWaiting()
}
