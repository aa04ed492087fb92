package e2e

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
	"github.com/ortserve/ortserve/v2/rest"
)

// limitDeadline only keeps a limit that does not hold from hanging a test.
const limitDeadline = 2 * time.Minute

const (
	v2TextBody  = `{"inputs": [{"name": "text", "datatype": "BYTES", "shape": [-1], "data": $TEXTS}], "parameters": $PARAMETERS}`
	tgiTextBody = `{"inputs": $TEXT, "parameters": $PARAMETERS}`
)

// limitedRoute is a route that takes a body. The variables in its body, and
// whether its model generates, say which limits a caller can pass there.
type limitedRoute struct {
	path, body string
	generates  bool
}

// invalidStatuses are for a wrong request. The second is TGI's and TEI's.
var invalidStatuses = []int{http.StatusBadRequest, http.StatusUnprocessableEntity}

var limitedRoutes = []limitedRoute{
	{"/v2/models/gen/infer", v2TextBody, true},
	{"/v2/models/gen/infer_stream", v2TextBody, true},
	{"/v2/models/embed/infer", v2TextBody, false},
	{"/v2/models/gen/generate", `{"text_input": $TEXT, "parameters": $PARAMETERS}`, true},
	{"/v2/models/gen/generate_stream", `{"text_input": $TEXT, "parameters": $PARAMETERS}`, true},
	{"/v2/repository/index", `{}`, false},
	{"/v2/repository/models/absent/load", `{}`, false},
	{"/v2/repository/models/absent/unload", `{}`, false},
	{"/generate", tgiTextBody, true},
	{"/generate_stream", tgiTextBody, true},
	{"/tokenize", `{"inputs": $TEXT}`, false},
	{"/models/gen", `{"inputs": $TEXTS, "parameters": $PARAMETERS}`, true},
	{"/models/gen/predict", `{"inputs": $TEXTS, "parameters": $PARAMETERS}`, true},
	{"/models/embed", `{"inputs": $TEXTS, "parameters": {"truncate": false}}`, false},
	{"/embed", `{"inputs": $TEXTS, "truncate": false}`, false},
	{"/v1/completions", `{$MEMBERS "model": "gen", "prompt": $TEXTS}`, true},
	{"/v1/chat/completions", `{$MEMBERS "model": "gen", "messages": [{"role": "user", "content": $TEXT}]}`, true},
	{"/v1/responses", `{$MEMBERS "model": "gen", "input": $TEXT}`, true},
	{"/v1/responses/input_tokens", `{"model": "gen", "input": $TEXT}`, false},
	{"/v1/messages", `{$MEMBERS "model": "gen", "messages": [{"role": "user", "content": $TEXT}]}`, true},
	{"/v1/messages/count_tokens", `{"model": "gen", "messages": [{"role": "user", "content": $TEXT}]}`, false},
	{"/v1/embeddings", `{"model": "embed", "input": $TEXTS}`, false},
}

func (r limitedRoute) fill(t *testing.T, texts []string, parameters v2.Parameters) io.Reader {
	members := ""
	for name, value := range parameters {
		members += fmt.Sprintf("%q: %s, ", name, jsonOf(t, value))
	}
	return strings.NewReader(strings.NewReplacer("$TEXTS", jsonOf(t, texts), "$TEXT", jsonOf(t, texts[0]),
		"$PARAMETERS", "{"+strings.TrimSuffix(members, ", ")+"}", "$MEMBERS", members).Replace(r.body))
}

// startLimited also checks that the server ends the test in good health, and
// that its memory has never grown by more than allowance.
func startLimited(t *testing.T, allowance int64, flags ...string) *servertest.Server {
	generator := addModel(t, t.TempDir(), tinyModels+"gpt2", "chat_template.jinja", "{{ messages[0].content }}")
	server := servertest.Start(t, append(flags, "gen="+generator, "embed="+tinyEncoders+"sentences-mean",
		exampleModels+"echo-uint8", exampleModels+"echo-int64", exampleModels+"echo-bytes")...)
	before := server.PeakResidentBytes(t)
	t.Cleanup(func() {
		growth := server.PeakResidentBytes(t) - before
		t.Logf("peak memory grew by %d MiB", growth>>20)
		assert.Less(t, growth, allowance, "growth of peak memory")
		assert.NotContains(t, server.Log(), "level=ERROR")
	})
	return server
}

func limitContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), limitDeadline)
	t.Cleanup(cancel)
	return ctx
}

// postLimited also calls gRPC methods, whose status and message come as headers.
func postLimited(t *testing.T, url string, body io.Reader, headers ...string) (status int, message string) {
	t.Helper()
	request, err := http.NewRequestWithContext(limitContext(t), http.MethodPost, url, body)
	require.NoError(t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	transport := &http.Transport{Protocols: new(http.Protocols)}
	defer transport.CloseIdleConnections()
	transport.Protocols.SetUnencryptedHTTP2(slices.Contains(headers, "application/grpc"))
	reply, err := transport.RoundTrip(request)
	require.NoError(t, err)
	defer reply.Body.Close()
	if code := reply.Header.Get("Grpc-Status"); code != "" {
		_, err = fmt.Sscan(code, &status)
		require.NoError(t, err)
		return status, reply.Header.Get("Grpc-Message")
	}
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(text)
}

// bomb is 256 MiB of spaces.
func bomb[W io.WriteCloser](newWriter func(io.Writer) W) string {
	var packed strings.Builder
	writer, spaces := newWriter(&packed), bytes.Repeat([]byte(" "), 1<<20)
	for range 256 {
		_, _ = writer.Write(spaces)
	}
	writer.Close()
	return packed.String()
}

// unfinished is a body that never ends.
func unfinished(t *testing.T, start string) io.Reader {
	reader, writer := io.Pipe()
	t.Cleanup(func() { writer.Close() })
	go func() { _, _ = io.WriteString(writer, start) }()
	return reader
}

func grpcFrame(compressed byte, size int) string {
	return string(binary.BigEndian.AppendUint32([]byte{compressed}, uint32(size)))
}

func TestLimitsOnBodies(t *testing.T) {
	server := startLimited(t, 96<<20, "--max-request-bytes=4MiB", "--max-json-depth=8", "--max-request-memory=14MiB")
	bombs := map[string]string{"gzip": bomb(gzip.NewWriter), "deflate": bomb(zlib.NewWriter)}
	small := startLimited(t, 96<<20, "--max-request-bytes=1MiB")
	const resourceExhausted = 8
	tooLarge := []int{http.StatusRequestEntityTooLarge}
	for _, c := range []struct {
		name           string
		server         *servertest.Server
		body, encoding string
		statuses       []int
		flag           string
		notGRPC        bool
	}{
		{"size", small, strings.Repeat(" ", 1<<20+1), "", tooLarge, "--max-request-bytes", false},
		{"gzip bomb", small, bombs["gzip"], "gzip", tooLarge, "--max-request-bytes", false},
		{"deflate bomb", small, bombs["deflate"], "deflate", tooLarge, "--max-request-bytes", false},
		{"values", small, `{"x": [` + strings.Repeat("0,", 1<<15) + `0]}`, "", tooLarge, "--max-request-bytes", true},
		{"depth", server, `{"x": ` + strings.Repeat("[", 8), "", invalidStatuses, "--max-json-depth", true},
		{"memory", server, strings.Repeat(" ", 4<<20), "", tooLarge, "--max-request-memory", false},
		{"memory of a bomb", server, bombs["gzip"], "gzip", tooLarge, "--max-request-memory", false},
		{"memory of objects", server, `{"x": [` + strings.Repeat(`{"":0},`, 1<<15) + `0]}`, "", tooLarge, "--max-request-memory", true},
	} {
		for _, route := range limitedRoutes {
			t.Run(c.name+route.path, func(t *testing.T) {
				// The second reader hides its length, so that body is sent in chunks.
				for _, body := range []io.Reader{strings.NewReader(c.body), io.MultiReader(strings.NewReader(c.body))} {
					status, message := postLimited(t, c.server.URL+route.path, body, "Content-Encoding", c.encoding)
					assert.Contains(t, message, c.flag)
					assert.Contains(t, c.statuses, status)
				}
			})
		}
		for _, method := range limitedMethods {
			if !c.notGRPC {
				t.Run(c.name+method, func(t *testing.T) {
					body := strings.NewReader(grpcFrame(byte(min(len(c.encoding), 1)), len(c.body)) + c.body)
					status, message := postLimited(t, "http://"+c.server.GRPCAddress+method, body, "Content-Type", "application/grpc", "Grpc-Encoding", c.encoding)
					assert.Contains(t, message, c.flag)
					assert.Equal(t, resourceExhausted, status)
				})
			}
		}
	}
}

var limitedMethods = []string{
	pb.GRPCInferenceService_ModelInfer_FullMethodName,
	pb.GRPCInferenceService_ModelStreamInfer_FullMethodName,
	pb.GRPCInferenceService_RepositoryModelLoad_FullMethodName,
	pb.GRPCInferenceService_ServerLive_FullMethodName,
	"/grpc.health.v1.Health/Check",
	"/grpc.health.v1.Health/Watch",
	"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
}

// tensorCalls are the ways to send tensors.
func tensorCalls(t *testing.T, server *servertest.Server) map[string]func(*v2.InferRequest) error {
	ctx := limitContext(t)
	calls := map[string]func(*v2.InferRequest) error{}
	for name, client := range map[string]interface {
		v2.Service
		v2.Streamer
	}{"JSON": server.REST, "binary": rest.NewClient(server.URL, rest.WithBinaryTensors()), "gRPC": server.GRPC} {
		calls[name] = func(request *v2.InferRequest) error {
			_, err := client.Infer(ctx, request)
			return err
		}
		calls[name+" stream"] = func(request *v2.InferRequest) error {
			return client.InferStream(ctx, request, func(*v2.InferResponse) error { return nil })
		}
	}
	return calls
}

func TestLimitsOnTensors(t *testing.T) {
	server := startLimited(t, 96<<20, "--max-tensor-rank=4", "--max-request-memory=32MiB")
	for name, c := range map[string]struct {
		model  string
		tensor v2.Tensor
		want   string
	}{
		"rank":           {"echo-uint8", v2.NewTensor("INPUT0", []int64{1, 1, 1, 1, 1}, []uint8{1}), "--max-tensor-rank"},
		"huge shape":     {"echo-uint8", v2.NewTensor("INPUT0", []int64{1 << 20, 1 << 20}, []uint8{1}), "but its data has 1"},
		"overflow":       {"echo-uint8", v2.NewTensor("INPUT0", []int64{1 << 32, 1 << 32}, []uint8{}), "overflows"},
		"huge for texts": {"gen", v2.NewBytesTensor("text", []int64{1 << 20, 1 << 20}, []string{"a"}), "but its data has 1"},
		"empty strings":  {"echo-bytes", v2.NewBytesTensor("INPUT0", []int64{1, 1 << 18}, make([]string, 1<<18)), "--max-request-memory"},
	} {
		for api, call := range tensorCalls(t, server) {
			assert.ErrorContains(t, call(&v2.InferRequest{ModelName: c.model, Inputs: []v2.Tensor{c.tensor}}), c.want, "%s as %s", name, api)
		}
	}
}

func TestLimitsOnTextsAndParameters(t *testing.T) {
	server := startLimited(t, 96<<20, "--max-texts=2", "--max-text-bytes=1KiB", "--max-context=32",
		"--max-beams=2", "--max-return-sequences=2", "--max-stop-strings=2")
	one := []string{"Hi"}
	for _, c := range []struct {
		flag       string
		texts      []string
		parameters v2.Parameters
		// except are the routes whose own rule comes first, with its words.
		except map[string]string
	}{
		{"--max-texts", []string{"a", "b", "c"}, nil, nil},
		{"--max-text-bytes", []string{strings.Repeat("a", 1025)}, nil, nil},
		{"--max-context", []string{strings.Repeat("a b ", 40)}, nil, map[string]string{"/v1/responses/input_tokens": "input_tokens", "/v1/messages/count_tokens": "input_tokens", "/tokenize": `"id"`}},
		{"--max-beams", one, v2.Parameters{"num_beams": 3}, nil},
		{"--max-stop-strings", one, v2.Parameters{"stop": []any{"a", "b", "c"}}, nil},
		{"--max-return-sequences", one, v2.Parameters{"num_return_sequences": 3, "temperature": 0.5}, map[string]string{
			"/v1/responses": "has one turn", "/v1/messages": "has one turn",
			"/v2/models/gen/generate": "answers with one text", "/v2/models/gen/generate_stream": "answers with one text",
			"/generate": "holds one text", "/generate_stream": "holds one text",
		}},
	} {
		for _, route := range limitedRoutes {
			if !strings.Contains(route.body, "$TEXT") || len(c.texts) > 1 && !strings.Contains(route.body, "$TEXTS") || c.parameters != nil && !route.generates {
				continue
			}
			t.Run(c.flag+route.path, func(t *testing.T) {
				status, message := postLimited(t, server.URL+route.path, route.fill(t, c.texts, c.parameters))
				if own, ok := c.except[route.path]; ok {
					assert.Contains(t, message, own)
				} else {
					assert.Contains(t, message, c.flag)
					assert.Contains(t, invalidStatuses, status)
				}
			})
		}
		for api, call := range tensorCalls(t, server) {
			assert.ErrorContains(t, call(textRequest("gen", c.parameters, c.texts...)), c.flag, api)
		}
	}
	// No token is shorter than a byte.
	ids := `{"model": "gen", "prompt": ` + jsonOf(t, slices.Repeat([]int{65}, 1025)) + `}`
	status, message := postLimited(t, server.URL+"/v1/completions", strings.NewReader(ids))
	assert.Contains(t, message, "its tokens spell more than 1024 bytes (--max-text-bytes)")
	assert.Equal(t, http.StatusBadRequest, status)
}

func dialLimited(t *testing.T, address string) net.Conn {
	connection, err := net.Dial("tcp", strings.TrimPrefix(address, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { connection.Close() })
	require.NoError(t, connection.SetDeadline(time.Now().Add(limitDeadline)))
	return connection
}

func TestLimitOnSlowHeaders(t *testing.T) {
	server := servertest.Launch(t, servertest.Command(t, "--header-timeout=50ms", exampleModels+"iris"))
	for address, start := range map[string]string{server.URL: "POST / HTTP/1.1\r\n", server.MetricsURL: "GET /metrics HTTP/1.1\r\n", server.GRPCAddress: "PRI"} {
		connection := dialLimited(t, address)
		_, _ = io.WriteString(connection, start)
		_, err := io.ReadAll(connection)
		assert.NotErrorIs(t, err, os.ErrDeadlineExceeded, address)
	}
}

func TestLimitOnIdleBodies(t *testing.T) {
	server := startLimited(t, 96<<20, "--body-timeout=50ms")
	for _, route := range limitedRoutes {
		status, message := postLimited(t, server.URL+route.path, unfinished(t, "{"))
		assert.Contains(t, message, "--body-timeout", route.path)
		assert.Equal(t, http.StatusRequestTimeout, status, route.path)
	}
	scrape := dialLimited(t, server.MetricsURL)
	_, _ = io.WriteString(scrape, "POST /metrics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
	_, err := io.ReadAll(scrape)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	const deadlineExceeded = 4
	for _, method := range limitedMethods {
		status, message := postLimited(t, "http://"+server.GRPCAddress+method, unfinished(t, grpcFrame(0, 100)+"a"), "Content-Type", "application/grpc")
		assert.Contains(t, message, "--body-timeout", method)
		assert.Equal(t, deadlineExceeded, status, method)
	}
}

func TestLimitOnStalledReaders(t *testing.T) {
	server := startLimited(t, 96<<20, "--stream-timeout=50ms")
	for _, route := range limitedRoutes {
		// A client of HTTP/2 that grants no window stalls even a short reply.
		connection := dialLimited(t, server.URL)
		_, _ = io.WriteString(connection, http2.ClientPreface)
		framer := http2.NewFramer(connection, connection)
		require.NoError(t, framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize}))
		var headers bytes.Buffer
		for field := range slices.Chunk([]string{":method", "POST", ":scheme", "http", ":authority", "localhost", ":path", route.path}, 2) {
			require.NoError(t, hpack.NewEncoder(&headers).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
		}
		require.NoError(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: headers.Bytes(), EndHeaders: true}))
		body, _ := io.ReadAll(route.fill(t, []string{"Hi"}, nil))
		require.NoError(t, framer.WriteData(1, true, body))
		for isReset := false; !isReset; {
			frame, err := framer.ReadFrame()
			require.NoError(t, err, route.path)
			_, isReset = frame.(*http2.RSTStreamFrame)
		}
	}

	connection, err := grpc.NewClient(server.GRPCAddress, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	require.NoError(t, err)
	defer connection.Close()
	stream, err := pb.NewGRPCInferenceServiceClient(connection).ModelStreamInfer(limitContext(t))
	require.NoError(t, err)
	for range 3 {
		_ = stream.Send(&pb.ModelInferRequest{
			ModelName: "echo-uint8", RawInputContents: [][]byte{make([]byte, 1<<18)},
			Inputs: []*pb.ModelInferRequest_InferInputTensor{{Name: "INPUT0", Datatype: "UINT8", Shape: []int64{1, -1}}},
		})
	}
	server.WaitForLog(t, "raise --stream-timeout")
}
