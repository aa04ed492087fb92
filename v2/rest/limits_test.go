package rest_test

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

const shortTimeout = 300 * time.Millisecond

func compressed(t *testing.T, format, content string) string {
	var buffer bytes.Buffer
	raw, err := flate.NewWriter(&buffer, flate.DefaultCompression)
	require.NoError(t, err)
	w := map[string]io.WriteCloser{"gzip": gzip.NewWriter(&buffer), "zlib": zlib.NewWriter(&buffer), "raw": raw}[format]
	_, err = io.WriteString(w, content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return buffer.String()
}

func TestCompressedRequests(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{MaxRequestBytes: 1000}})
	atLimit := inferBody + strings.Repeat(" ", 1000-len(inferBody))
	for format, encoding := range map[string]string{"gzip": "GZIP", "zlib": "deflate", "raw": "deflate"} {
		body := compressed(t, format, atLimit)
		s.post(inferPath, body, "Content-Encoding", encoding).requireJSON(t, inferOutput)
		s.post(inferPath, body[:len(body)/2], "Content-Encoding", encoding).requireError(t, 400, "cut off")
		s.post(inferPath, compressed(t, format, atLimit+" "), "Content-Encoding", encoding).
			requireError(t, 413, "more than 1000 bytes once decompressed (--max-request-bytes)")
	}
	s.post(inferPath, inferBody, "Content-Encoding", "identity").requireJSON(t, inferOutput)
	s.post(inferPath, inferBody, "Content-Encoding", "gzip").requireError(t, 400, "is not the gzip that its Content-Encoding says")
	s.post(inferPath, inferBody, "Content-Encoding", "br").requireError(t, 415, "use gzip or deflate")
}

func TestCompressedReplies(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	body := `{"parameters":{"padding":"` + strings.Repeat("a", 2000) + `"}}`
	want := s.post(inferPath, body).body
	for accepted, encoding := range map[string]string{
		"gzip, deflate, br": "gzip", "deflate": "deflate", "gzip;q=0.5, deflate": "deflate", "gzip; q=0": "", "br": "",
	} {
		r := s.post(inferPath, body, "Accept-Encoding", accepted)
		require.Equal(t, encoding, r.header.Get("Content-Encoding"), accepted)
		var plain io.Reader = strings.NewReader(r.body)
		var err error
		switch encoding {
		case "gzip":
			plain, err = gzip.NewReader(plain)
		case "deflate":
			plain, err = zlib.NewReader(plain)
		}
		require.NoError(t, err)
		got, err := io.ReadAll(plain)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}

func TestSizeLimit(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{MaxRequestBytes: int64(len(inferBody))}})
		s.post(inferPath, inferBody+" ").requireError(t, 413, "the request has 71 bytes; the limit is 70 (--max-request-bytes)")
		s.do(http.MethodPost, inferPath, io.MultiReader(strings.NewReader(inferBody+" "))).requireError(t, 413, "more than 70 bytes (--max-request-bytes)")
		s.post(inferPath, inferBody).requireJSON(t, inferOutput)
	})
}

func TestTensorDataIsChargedLessThanOtherValues(t *testing.T) {
	const count = 1 << 16
	zeros := "[" + strings.Repeat("0,", count-1) + "0]"
	s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{Memory: v2.NewRequestMemory(4 << 20)}})
	r := s.post(inferPath, fmt.Sprintf(`{"inputs":[{"name":"x","datatype":"FP32","shape":[%d],"data":%s}]}`, count, zeros))
	require.Equal(t, http.StatusOK, r.status, r.body)
	values := `{"parameters":{"a":"\u00e9\n","x":` + zeros + `}}`
	s.post(inferPath, values).requireError(t, 413, "--max-request-memory")
	serve(t, &fake{}, rest.Options{}).post(inferPath, values).requireJSON(t, `{"model_name":"echo","outputs":[],`+values[1:])
}

func TestBinaryHeaderHidesNothingFromOtherRoutes(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{Memory: v2.NewRequestMemory(4 << 20)}, Routes: []rest.Route{{
		Method: http.MethodPost, Path: "/other", Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err := io.ReadAll(r.Body)
			assert.ErrorContains(t, err, "--max-request-memory")
		}),
	}}})
	objects := `{"x":[` + strings.Repeat("{},", 1<<16) + "0]}"
	require.Equal(t, http.StatusOK, s.post("/other", objects, "Inference-Header-Content-Length", "1").status)
	s.post("/v2/repository/index", objects, "Inference-Header-Content-Length", "1").requireError(t, 413, "--max-request-memory")
}

func TestDepthAndRankLimits(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{Limits: v2.Limits{MaxJSONDepth: 4, MaxTensorRank: 1}})
	s.post(inferPath, inferBody).requireJSON(t, inferOutput)
	s.post(inferPath, `{"a":[[[[]]]]}`).requireError(t, 400, "the limit is 4 levels (--max-json-depth)")
	s.post(inferPath, strings.Replace(inferBody, "[2]", "[1,2]", 1)).requireError(t, 400, "(--max-tensor-rank)")
}

func (s site) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.url, "http://"))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

// Python's clients send all of a body before they read.
func TestClientThatSendsItAllLearnsWhy(t *testing.T) {
	const size = 32 << 20
	conn := serve(t, &fake{}, rest.Options{Limits: v2.Limits{MaxRequestBytes: 1000}}).dial()
	_, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nContent-Length: %d\r\n\r\n%s", inferPath, size, make([]byte, size))
	require.NoError(t, err)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Equal(t, 413, resp.StatusCode)
}

func TestUnfinishedHeadersAreClosed(t *testing.T) {
	t.Parallel()
	conn := serve(t, &fake{}, rest.Options{Limits: v2.Limits{HeaderTimeout: shortTimeout}}).dial()
	_, err := io.WriteString(conn, "GET /v2/health/live HTTP/1.1\r\nHost: test\r\n")
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.NotContains(t, string(answer), "200")
}

func TestIdleBodyIsRefused(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		body, writer := io.Pipe()
		defer writer.Close()
		go func() { _, _ = io.WriteString(writer, `{"inputs":`) }()
		serve(t, &fake{}, rest.Options{Limits: v2.Limits{BodyTimeout: shortTimeout}}).do(http.MethodPost, inferPath, body).
			requireError(t, 408, "less than 64 KiB came in 300ms (--body-timeout)")
	})
}

func TestTrickleDoesNotRenewTheTimeout(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		body, writer := io.Pipe()
		defer body.Close()
		go func() {
			for _, err := io.WriteString(writer, " "); err == nil; _, err = io.WriteString(writer, " ") {
				time.Sleep(shortTimeout / 10)
			}
		}()
		serve(t, &fake{}, rest.Options{Limits: v2.Limits{BodyTimeout: shortTimeout}}).do(http.MethodPost, inferPath, body).
			requireError(t, 408, "--body-timeout")
	})
}

func TestSlowModelOutlastsEveryTimeout(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		service := &fake{infer: func(ctx context.Context, _ *v2.InferRequest) (*v2.InferResponse, error) {
			time.Sleep(2 * shortTimeout)
			return &v2.InferResponse{}, ctx.Err()
		}, stream: func(ctx context.Context, _ *v2.InferRequest, send sender) error {
			_ = send(&v2.InferResponse{})
			time.Sleep(2 * shortTimeout)
			return cmp.Or(ctx.Err(), send(&v2.InferResponse{}))
		}}
		s := serve(t, service, rest.Options{Limits: v2.Limits{HeaderTimeout: shortTimeout, BodyTimeout: shortTimeout, StreamTimeout: shortTimeout}})
		const empty = `{"model_name":"echo","outputs":[]}`
		s.post(inferPath, inferBody).requireJSON(t, empty)
		assert.Equal(t, []string{empty, empty}, s.post(inferPath+"_stream", inferBody).events(t))
	})
}

func TestDisconnectCancelsTheCall(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		for _, path := range []string{inferPath, inferPath + "_stream"} {
			ctx, disconnect := context.WithCancel(t.Context())
			ended := make(chan error, 1)
			s := serve(t, &fake{infer: func(ctx context.Context, _ *v2.InferRequest) (*v2.InferResponse, error) {
				disconnect()
				<-ctx.Done()
				ended <- ctx.Err()
				return nil, ctx.Err()
			}}, rest.Options{})
			// A chunked zlib stream ends before its body does.
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, io.MultiReader(strings.NewReader(compressed(t, "zlib", inferBody))))
			require.NoError(t, err)
			req.Header.Set("Content-Encoding", "deflate")
			if resp, err := s.client.Do(req); err == nil {
				resp.Body.Close()
			}
			assert.ErrorIs(t, <-ended, context.Canceled)
		}
	})
}

func TestStalledReaderEndsItsStream(t *testing.T) {
	overBothProtocols(t, func(t *testing.T) {
		ended := make(chan error, 1)
		part := &v2.InferResponse{Outputs: []v2.Tensor{text("text_output", strings.Repeat("a", 64<<10))}}
		s := serve(t, &fake{stream: func(_ context.Context, _ *v2.InferRequest, send sender) (err error) {
			for err == nil {
				err = send(part)
			}
			ended <- err
			return err
		}}, rest.Options{Limits: v2.Limits{StreamTimeout: shortTimeout}})
		resp, err := s.client.Post(s.url+inferPath+"_stream", "application/json", strings.NewReader(inferBody))
		require.NoError(t, err)
		defer resp.Body.Close()
		err = <-ended
		require.ErrorContains(t, err, "the client read nothing for 300ms (--stream-timeout)")
		assert.Equal(t, v2.Canceled, v2.KindOf(err))
		_, err = io.Copy(io.Discard, resp.Body)
		assert.Error(t, err, "a cut stream must not look complete")
	})
}
