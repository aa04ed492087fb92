package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/access"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/connections"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/telemetry"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/ui"
	"github.com/ortserve/ortserve/models/server"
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

func grpcOptions(flags *serveFlags, watch *telemetry.Telemetry) []grpc.ServerOption {
	// Workers keep their stacks, which a new goroutine would grow for every call.
	return slices.Concat(watch.GRPC(connections.TapWithAddress(flags.access.keys.Tap)), connections.GRPC(), []grpc.ServerOption{grpc.NumStreamWorkers(grpcWorkers)})
}

func listen(flags *serveFlags, s *server.Server, stopping chan struct{}, watch *telemetry.Telemetry) (*listeners, error) {
	l := &listeners{http: s.HTTP, grpc: s.GRPC, failed: make(chan error, 3), stopping: stopping}
	l.metrics = &http.Server{
		Handler: metricsHandler(flags.metricsPath, watch.Metrics(), l.http.Handler), ReadHeaderTimeout: flags.HTTP.Limits.HeaderTimeout,
		ReadTimeout: flags.HTTP.Limits.BodyTimeout, IdleTimeout: l.http.IdleTimeout, MaxHeaderBytes: l.http.MaxHeaderBytes,
	}
	l.http.Handler = flags.access.guardSites(flags.access.keys.Guard(connections.HTTP(l.http.Handler)))
	if !flags.disableUI {
		l.http.Handler = ui.Serve(l.http.Handler, !flags.Models.DisableLoadAPI)
	}
	l.http.ConnContext = connections.WithAddress
	watch.LearnMethods(l.grpc)
	serveHTTP := l.http.Serve
	if flags.access.tls != nil {
		l.http.TLSConfig, l.http.ErrorLog = flags.access.tls.Clone(), access.ErrorLog(flags.Host.Logger)
		serveHTTP = func(listener net.Listener) error { return l.http.ServeTLS(listener, "", "") }
	}

	limit := connections.NewLimit(cmp.Or(flags.maxConnections, connections.DefaultLimit()))
	var errs []error
	start := func(flag, host string, port int, serve func(net.Listener) error) (address string) {
		listener, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			errs = append(errs, fmt.Errorf("%w; choose another --%s or --host", err, flag))
			return ""
		}
		go func() { l.failed <- serve(limit.Listener(listener.(*net.TCPListener))) }()
		return listener.Addr().String()
	}
	guardLoopback := func(listener net.Listener, next http.Handler) http.Handler {
		if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			return next
		}
		return access.RefuseOtherHosts(append([]string{flags.address}, flags.access.allowedHosts...), next)
	}
	l.httpAddress = start("http-port", flags.address, flags.httpPort, func(listener net.Listener) error {
		l.http.Handler = watch.HTTP(l.endKeepAlive(guardLoopback(listener, l.http.Handler)))
		return serveHTTP(listener)
	})
	l.grpcAddress = start("grpc-port", flags.address, flags.grpcPort, l.grpc.Serve)
	if flags.metricsPath != "" {
		l.metricsAddress = start("metrics-port", cmp.Or(flags.metricsAddress, flags.address), flags.metricsPort, func(listener net.Listener) error {
			l.metrics.Handler = guardLoopback(listener, l.metrics.Handler)
			return l.metrics.Serve(listener)
		})
	}
	if len(errs) > 0 {
		l.close(context.Background(), func() {})
		return nil, errors.Join(errs...)
	}
	return l, nil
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

// metricsHandler answers V2's probes too, for a pod whose other ports are on loopback.
func metricsHandler(path string, metrics, api http.Handler) http.Handler {
	path = "/" + strings.Trim(path, "/")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case "/"+strings.Trim(r.URL.Path, "/") == path:
			metrics.ServeHTTP(w, r)
		case access.IsHealthRequest(r) && strings.HasPrefix(r.URL.Path, "/v2/"):
			api.ServeHTTP(w, r)
		default:
			http.Error(w, "metrics are at "+path, http.StatusNotFound)
		}
	})
}

// farewellTime is how long calls that are cut off have to say so.
const farewellTime = time.Second

// close lets running calls finish until ctx ends, and then has cutOff end them.
func (l *listeners) close(ctx context.Context, cutOff func()) {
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
		return
	case <-ctx.Done():
		cutOff()
	}
	select {
	case <-closed:
	case <-time.After(farewellTime):
		// Stop can wait as long as GracefulStop does, for a handler or a handshake.
		go l.grpc.Stop()
		l.http.Close()
	}
}
