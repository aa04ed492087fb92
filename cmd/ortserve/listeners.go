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
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/telemetry"
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models"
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
	// draining is set from the signal on, and stopping is closed as the ports are.
	draining atomic.Bool
	stopping chan struct{}
}

// grpcWorkers bounds nothing: further calls get goroutines of their own.
const grpcWorkers = 32

func listen(flags *serveFlags, service *models.Repository, logger *slog.Logger, watch *telemetry.Telemetry) (*listeners, error) {
	stopping := make(chan struct{})
	// Workers keep their stacks, which a new goroutine would grow for every call.
	grpcOptions := append(watch.GRPC(flags.access.keys.Tap), grpc.NumStreamWorkers(grpcWorkers))
	var grpcCredentials credentials.TransportCredentials
	if flags.access.tls != nil {
		grpcCredentials = credentials.NewTLS(flags.access.tls)
	}
	restOptions := rest.Options{Limits: flags.limits, Logger: logger, ParameterSchemas: codecs.ParameterSchemas()}
	restOptions.OnError = watch.OnError
	restOptions.Routes = apiRoutes(service, restOptions)
	l := &listeners{
		http: rest.NewServer(service, restOptions),
		grpc: rpc.NewServer(service, rpc.Options{
			Limits: flags.limits, Logger: logger, StreamFormat: rpc.StreamFormat(flags.streamFormat), RawOutputs: flags.rawOutputs,
			OnError: watch.OnError, Stopping: stopping, Credentials: grpcCredentials,
		}, grpcOptions...),
		failed:   make(chan error, 3),
		stopping: stopping,
	}
	l.metrics = &http.Server{
		Handler: metricsHandler(flags.metricsPath, watch.Metrics()), ReadHeaderTimeout: flags.limits.HeaderTimeout,
		ReadTimeout: flags.limits.BodyTimeout, IdleTimeout: l.http.IdleTimeout, MaxHeaderBytes: l.http.MaxHeaderBytes,
	}
	l.http.Handler = watch.HTTP(l.endKeepAlive(flags.access.keys.Guard(l.http.Handler)))
	watch.LearnMethods(l.grpc)
	logRoutes(logger, restOptions, l.grpc)
	serveHTTP := l.http.Serve
	if flags.access.tls != nil {
		l.http.TLSConfig, l.http.ErrorLog = flags.access.tls.Clone(), access.ErrorLog(logger)
		serveHTTP = func(listener net.Listener) error { return l.http.ServeTLS(listener, "", "") }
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
	l.httpAddress = start("http-port", flags.httpPort, serveHTTP)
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

func logRoutes(logger *slog.Logger, options rest.Options, server *grpc.Server) {
	if !logger.Enabled(context.Background(), slog.LevelDebug) {
		return
	}
	for _, pattern := range rest.Patterns(options) {
		logger.Debug("route", "rest", pattern)
	}
	for service, info := range server.GetServiceInfo() {
		for _, method := range info.Methods {
			logger.Debug("route", "grpc", service+"/"+method.Name)
		}
	}
}

// endKeepAlive has a draining server's clients reconnect, and so reach another
// replica. Closing their idle connections would fail the requests on the way.
func (l *listeners) endKeepAlive(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.draining.Load() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

func metricsHandler(path string, metrics http.Handler) http.Handler {
	path = "/" + strings.Trim(path, "/")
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
	defer l.metrics.Close()
	close(l.stopping)
	closed := make(chan struct{})
	go func() {
		var closing sync.WaitGroup
		closing.Go(l.grpc.GracefulStop)
		closing.Go(func() { _ = l.http.Shutdown(context.Background()) })
		closing.Wait()
		close(closed)
	}()
	select {
	case <-closed:
		return true
	case <-ctx.Done():
		// Stop can wait as long as GracefulStop does, for a handler or a handshake.
		go l.grpc.Stop()
		l.http.Close()
		return false
	}
}
