package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

// registered lists what the router or the gRPC server holds, as the debug log has it.
func registered(server *servertest.Server, protocol string) (routes []string) {
	for _, match := range regexp.MustCompile(`msg=route `+protocol+`="?([^"\n]+)`).FindAllStringSubmatch(server.Log(), -1) {
		routes = append(routes, match[1])
	}
	return routes
}

// codeOf calls a gRPC method of any type with an empty message.
func codeOf(ctx context.Context, t *testing.T, connection *grpc.ClientConn, method string) codes.Code {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/"+method)
	require.NoError(t, err)
	// A refusal shows in RecvMsg.
	_ = stream.SendMsg(&emptypb.Empty{})
	_ = stream.CloseSend()
	return status.Code(stream.RecvMsg(&emptypb.Empty{}))
}

func TestTheKeyGuardsEveryRouteAndMethodButHealth(t *testing.T) {
	const key, nextKey = "first-s3cret", "second-s3cret"
	keyFile := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(keyFile, []byte("\n"+nextKey+"\r\n"), 0o600))
	server := servertest.Start(t, "--api-key", key, "--api-key-file", keyFile, "--log-level=debug", "--disable-load-api", "tiny="+tinyModels+"llama")
	refused := []string{"", "Bearer", "Bearer wrong", "Bearer " + key[:len(key)-1], "Bearer " + key + "x", "Basic " + key, key}

	t.Run("REST", func(t *testing.T) {
		open := []string{"GET /v2/health/live", "GET /v2/health/ready", "GET /health", "GET /ping", "GET /"}
		routes := registered(server, "rest")
		require.Subset(t, routes, []string{"POST /v2/models/{name}/infer", "POST /v2/repository/models/{name}/unload", open[0]})
		unknown := []string{"GET /nothing", "POST /v2/health/live", "OPTIONS /v2", "GET /v2/health/live/../../models", "GET /v2%2Fhealth%2Flive"}
		for _, route := range append(routes, unknown...) {
			method, path, _ := strings.Cut(route, " ")
			url := server.URL + regexp.MustCompile(`\{.*?\}`).ReplaceAllString(path, "tiny")
			for _, authorization := range refused {
				reply := servertest.Send(t, method, url, "{}", "Authorization", authorization)
				if slices.Contains(open, route) {
					assert.Equal(t, http.StatusOK, reply.Status, route)
					continue
				}
				assert.Equal(t, http.StatusUnauthorized, reply.Status, "%s with %q", route, authorization)
				assert.Equal(t, "Bearer", reply.Header.Get("WWW-Authenticate"))
			}
			for _, authorization := range []string{"Bearer " + key, "bearer " + nextKey} {
				assert.NotEqual(t, http.StatusUnauthorized, servertest.Send(t, method, url, "{}", "Authorization", authorization).Status, route)
			}
		}
		for sent, status := range map[string]int{key: http.StatusOK, key + "x": http.StatusUnauthorized, "Bearer " + key: http.StatusUnauthorized} {
			assert.Equal(t, status, servertest.Send(t, http.MethodGet, server.URL+"/v1/models", "", "X-Api-Key", sent).Status, sent)
		}
		t.Log(len(routes), "routes")
	})

	t.Run("gRPC", func(t *testing.T) {
		const service = "inference.GRPCInferenceService/"
		methods := registered(server, "grpc")
		require.Subset(t, methods, []string{service + "ModelStreamInfer", "grpc.reflection.v1.ServerReflection/ServerReflectionInfo"})
		for _, method := range append(methods, service+"Nothing") {
			want := codes.Unauthenticated
			if method == service+"ServerLive" || method == service+"ServerReady" || strings.HasPrefix(method, "grpc.health.v1.Health/") {
				want = codes.OK
			}
			assert.Equal(t, want, codeOf(t.Context(), t, server.Connection, method), method)
			for _, authorization := range refused {
				ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", authorization)
				assert.Equal(t, want, codeOf(ctx, t, server.Connection, method), "%s with %q", method, authorization)
			}
			ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+key)
			assert.NotEqual(t, codes.Unauthenticated, codeOf(ctx, t, server.Connection, method), method)
		}
		t.Log(len(methods), "methods")
	})

	t.Run("a client that sends a large body learns why it was refused", func(t *testing.T) {
		request := textRequest("tiny", nil, strings.Repeat("a", 20<<20))
		for _, client := range []v2.Service{server.REST, server.GRPC} {
			_, err := client.Infer(t.Context(), request)
			assert.ErrorContains(t, err, "Authorization: Bearer")
		}
	})

	t.Run("ortserve infer sends it, and no help shows it", func(t *testing.T) {
		for _, args := range [][]string{{"infer", "--url", server.URL, "tiny", "T"}, {"infer", "--help"}, {"serve", "--api-key", key, "--help"}} {
			command := exec.Command(servertest.Binary(t), args...)
			command.Env = append(os.Environ(), "ORTSERVE_API_KEY="+key)
			output, err := command.CombinedOutput()
			require.NoError(t, err, string(output))
			assert.NotContains(t, string(output), "s3cre")
		}
	})

	require.NoError(t, server.Stop())
	assert.NotContains(t, server.Log(), "s3cre")
}

func TestAMissingSecretNeverLeavesTheServerOpen(t *testing.T) {
	blank := filepath.Join(t.TempDir(), "blank")
	require.NoError(t, os.WriteFile(blank, []byte("\n"), 0o600))
	for _, c := range []struct{ flag, variable, want string }{
		{flag: "--api-key=", want: "is given but empty"},
		{variable: "ORTSERVE_API_KEY= ", want: "is given but empty"},
		{variable: "ORTSERVE_TLS_CERT=", want: "is given but empty"},
		{flag: "--api-key=a s3cret", want: "no spaces"},
		{flag: "--api-key-file=" + blank, want: "holds no key"},
		{flag: "--api-key-file=" + blank + "2", want: "no such file"},
		{variable: "ORTSERVE_API_KEY=s3cret,b", want: "several keys"},
		{variable: `ORTSERVE_API_KEY="s3cret"`, want: "quotes"},
		{variable: "ORTSERVE_APIKEY=s3cret", want: "did you mean ORTSERVE_API_KEY"},
		{variable: "ORT_SERVE_API_KEY=s3cret", want: "did you mean ORTSERVE_API_KEY"},
		{variable: "ORTSERV_API_KEYS=s3cret", want: "did you mean ORTSERVE_API_KEY"},
		{variable: "ortserve_auth_token=s3cret", want: "did you mean ORTSERVE_API_KEY"},
		{variable: "ORTSERVE_TLS_CRT=a", want: "did you mean ORTSERVE_TLS_CERT"},
		{variable: "ORTSERVE_SSL_KEYFILE=a", want: "ORTSERVE_TLS_KEY"},
		{variable: "ORTSERVE_API_KEY=${s3cret}", want: "not filled in"},
		{flag: "--api-key=$(s3cret)", want: "not filled in"},
		{variable: "ORTSERVE_SERVE_API_KEY=s3cret", want: "did you mean ORTSERVE_API_KEY"},
		{variable: "ORTSERVE_TLS_PRIVATE_KEY=a", want: "ORTSERVE_TLS_KEY"},
		{variable: "ORTSERVE_TLS_CERT_CHAIN=a", want: "did you mean ORTSERVE_TLS_CERT"},
		{flag: "--allow-host=https://a.example", want: "whole host names"},
		{flag: "--tls-cert=" + blank, want: "needs both"},
		{flag: "--tls-cert=" + blank, variable: "ORTSERVE_TLS_KEY=" + blank, want: "PEM"},
	} {
		command := servertest.Command(t, exampleModels+"iris")
		if c.flag != "" {
			command.Args = append(command.Args, c.flag)
		}
		command.Env = append(os.Environ(), c.variable)
		output, err := command.CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), c.want)
		assert.NotContains(t, string(output), "s3cret")
	}
}

// selfSigned makes a certificate for the loopback address, and a client's trust in it alone.
func selfSigned(t *testing.T) (certificate, key []byte, trust *tls.Config) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	require.NoError(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	trust = &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(certificate)
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), trust
}

func TestATCPProbeOfATLSPortIsNoWarning(t *testing.T) {
	certificateFile, keyFile := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	certificate, key, _ := selfSigned(t)
	require.NoError(t, os.WriteFile(certificateFile, certificate, 0o600))
	require.NoError(t, os.WriteFile(keyFile, key, 0o600))
	server := servertest.Launch(t, servertest.Command(t, "--tls-cert", certificateFile, "--tls-key", keyFile, "--log-level=debug", exampleModels+"iris"))
	const failure = ` msg="http: TLS handshake error`
	waitForFailures := func(count int) {
		server.WaitFor(t, "a failed handshake", func() bool { return strings.Count(server.Log(), failure) >= count })
	}
	// The kubelet lingers for a second, and HAProxy resets the connection.
	for i, linger := range []int{1, 0} {
		probe, _ := dialREST(t, server)
		require.NoError(t, probe.(*net.TCPConn).SetLinger(linger))
		require.NoError(t, probe.Close())
		waitForFailures(i + 1)
	}
	assert.NotContains(t, server.Log(), "level=WARN"+failure)

	_, err := server.REST.ServerMetadata(t.Context())
	require.Error(t, err)
	waitForFailures(3)
	assert.Contains(t, server.Log(), "level=WARN"+failure, "plain HTTP is a mistake that someone should hear of")
}

func TestTLSOnBothPortsFollowsARenewal(t *testing.T) {
	certificateFile, keyFile := filepath.Join(t.TempDir(), "tls.crt"), filepath.Join(t.TempDir(), "tls.key")
	certificate, key, first := selfSigned(t)
	require.NoError(t, os.WriteFile(certificateFile, certificate, 0o600))
	require.NoError(t, os.WriteFile(keyFile, key, 0o600))
	server := servertest.Launch(t, servertest.Command(t, "--tls-cert", certificateFile, "--tls-key", keyFile, "tiny="+tinyModels+"llama"))
	url := strings.Replace(server.URL, "http:", "https:", 1)
	server.WaitForLog(t, "curl --insecure "+url)

	// works calls over HTTP/1.1, HTTP/2 and gRPC, on new connections.
	works := func(trust *tls.Config) (succeeded []bool) {
		connection, err := grpc.NewClient(server.GRPCAddress, grpc.WithTransportCredentials(credentials.NewTLS(trust)))
		require.NoError(t, err)
		defer connection.Close()
		clients := []v2.Service{rpc.NewClient(connection)}
		for _, http2 := range []bool{false, true} {
			transport := &http.Transport{TLSClientConfig: trust.Clone(), ForceAttemptHTTP2: http2}
			defer transport.CloseIdleConnections()
			clients = append(clients, rest.NewClient(url, rest.WithHTTPClient(&http.Client{Transport: transport})))
		}
		for _, client := range clients {
			_, err := client.Infer(t.Context(), textRequest("tiny", v2.Parameters{"max_new_tokens": 1}, "T"))
			succeeded = append(succeeded, err == nil)
		}
		return succeeded
	}
	assert.NotContains(t, works(first), false)
	for _, plain := range []v2.Service{server.REST, server.GRPC} {
		_, err := plain.ServerMetadata(t.Context())
		assert.Error(t, err)
	}

	certificate, key, second := selfSigned(t)
	require.NoError(t, os.WriteFile(certificateFile, certificate, 0o600))
	assert.NotContains(t, works(first), false, "half a renewal")
	require.NoError(t, os.WriteFile(keyFile, key, 0o600))
	assert.NotContains(t, works(second), false)
	assert.NotContains(t, works(first), true)
	require.NoError(t, server.Stop())
	assert.Equal(t, 1, strings.Count(server.Log(), "keeping the earlier TLS certificate"))
}
