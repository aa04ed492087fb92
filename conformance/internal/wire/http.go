package wire

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing/iotest"
)

// HeaderLength gives the size of the JSON in a body that holds binary tensors.
const HeaderLength = "Inference-Header-Content-Length"

// REST is the HTTP transport.
type REST struct {
	base    string
	options Options
	client  *http.Client
	log     *Log
}

// NewREST makes a transport for the server whose routes start at base + "/v2".
func NewREST(base string, options Options, log *Log) *REST {
	return &REST{base: base, options: options, log: log, client: &http.Client{
		Timeout: options.Timeout,
		Transport: &http.Transport{
			Proxy:              http.ProxyFromEnvironment,
			TLSClientConfig:    options.TLS.Clone(),
			DisableCompression: true,
			// Some servers close the connection after an error without saying
			// so, which would fail the next request and so the wrong rule.
			DisableKeepAlives: true,
		},
		// Following one could carry the caller's credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// HTTPRequest is a request exactly as it is sent.
type HTTPRequest struct {
	Method string
	Path   string
	Header http.Header
	Body   []byte
	// Chunked sends the body without a Content-Length.
	Chunked bool
	// HangUp drops the connection halfway through the body.
	HangUp bool
}

// HTTPReply is a successful reply, its body decompressed.
type HTTPReply struct {
	Header http.Header
	Body   []byte
}

// Post is a POST of a JSON body.
func Post(path string, body []byte) HTTPRequest {
	return HTTPRequest{Method: http.MethodPost, Path: path, Body: body, Header: http.Header{"Content-Type": {"application/json"}}}
}

// Get is a GET.
func Get(path string) HTTPRequest { return HTTPRequest{Method: http.MethodGet, Path: path} }

// Do sends a request. Any status but 200 is a [*Refusal].
func (c *REST) Do(ctx context.Context, req HTTPRequest) (*HTTPReply, error) {
	sent := describeHTTP(req.Method+" "+req.Path, req.Header, req.Body)
	response, err := c.send(ctx, req)
	if err != nil {
		c.log.record(sent, err.Error())
		return nil, err
	}
	defer response.Body.Close()
	body, err := readBody(response)
	c.log.record(sent, describeHTTP(response.Status, response.Header, body))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the reply: %w", err)
	case response.StatusCode != http.StatusOK:
		return nil, &Refusal{Status: response.StatusCode, Header: response.Header, Body: string(body)}
	}
	return &HTTPReply{Header: response.Header, Body: body}, nil
}

func (c *REST) send(ctx context.Context, req HTTPRequest) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, req.Method, c.base+req.Path, bytes.NewReader(req.Body))
	if err != nil {
		return nil, err
	}
	if req.Chunked {
		request.ContentLength = -1
	}
	if req.HangUp {
		half := bytes.NewReader(req.Body[:len(req.Body)/2])
		request.Body = io.NopCloser(io.MultiReader(half, iotest.ErrReader(errors.New("hung up on purpose"))))
	}
	maps.Copy(request.Header, c.options.Header)
	maps.Copy(request.Header, req.Header)
	if host := c.options.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return c.client.Do(request)
}

func readBody(response *http.Response) ([]byte, error) {
	var reader io.Reader = response.Body
	var err error
	switch encoding := response.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		reader, err = gzip.NewReader(reader)
	case "deflate":
		reader, err = zlib.NewReader(reader)
	default:
		err = fmt.Errorf("unknown Content-Encoding %q", encoding)
	}
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(reader, maxReplyBytes+1))
	if len(body) > maxReplyBytes {
		return body, fmt.Errorf("it is over %d MiB", maxReplyBytes>>20)
	}
	return body, err
}

// Compress applies the content coding gzip or deflate to the body.
func (r HTTPRequest) Compress(encoding string) HTTPRequest {
	var body bytes.Buffer
	var writer io.WriteCloser = gzip.NewWriter(&body)
	if encoding == "deflate" {
		writer = zlib.NewWriter(&body)
	}
	// Writes to a bytes.Buffer do not fail.
	_, _ = writer.Write(r.Body)
	_ = writer.Close()
	r.Body, r.Header = body.Bytes(), r.Header.Clone()
	r.Header.Set("Content-Encoding", encoding)
	return r
}

// describeHTTP shows only the headers that the protocol gives a meaning, which
// leaves out credentials and cookies.
func describeHTTP(firstLine string, header http.Header, body []byte) string {
	lines := []string{firstLine}
	for _, name := range []string{"Content-Type", "Content-Encoding", "Accept-Encoding", HeaderLength} {
		if value := header.Get(name); value != "" {
			lines = append(lines, name+": "+value)
		}
	}
	return strings.TrimSpace(strings.Join(append(lines, string(body)), "\n"))
}
