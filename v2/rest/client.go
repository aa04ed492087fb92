package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

// Client calls any V2 server over HTTP. It is safe for concurrent use. Its
// errors carry the [v2.Kind] of the server's status, or [v2.NotReady] if the
// server cannot be reached.
type Client struct {
	baseURL string
	http    *http.Client
	header  http.Header
	binary  bool
	gzip    bool
}

var _ interface {
	v2.Service
	v2.Streamer
	v2.Repository
	v2.Describer
	v2.Inspector
} = (*Client)(nil)

// ClientOption changes how a Client calls its server.
type ClientOption func(*Client)

// WithHTTPClient sends requests through client, for its TLS, proxy or HTTP/2 settings.
func WithHTTPClient(client *http.Client) ClientOption {
	return func(c *Client) { c.http = client }
}

// WithHeader adds a header, such as Authorization or Host, to every request.
func WithHeader(name, value string) ClientOption {
	return func(c *Client) { c.header.Add(name, value) }
}

// WithBinaryTensors carries tensors as binary data both ways, which is faster
// than JSON and keeps every bit. MLServer lacks this extension.
func WithBinaryTensors() ClientOption {
	return func(c *Client) { c.binary = true }
}

// WithGzip compresses requests, and asks for compressed replies.
func WithGzip() ClientOption {
	return func(c *Client) { c.gzip = true }
}

// sharedHTTPClient keeps enough idle connections for concurrent callers, where
// [http.DefaultClient] keeps two and reconnects for the rest.
var sharedHTTPClient = &http.Client{Transport: &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	ForceAttemptHTTP2:   true,
	MaxIdleConnsPerHost: 1024,
	IdleConnTimeout:     90 * time.Second,
}}

// NewClient makes a client of the server at baseURL, such as
// "http://localhost:8080". A bare host and port mean plain HTTP.
func NewClient(baseURL string, options ...ClientOption) *Client {
	if !strings.Contains(baseURL, "://") {
		baseURL = "http://" + baseURL
	}
	c := &Client{baseURL: strings.TrimRight(baseURL, "/"), http: sharedHTTPClient, header: http.Header{}}
	for _, option := range options {
		option(c)
	}
	return c
}

// ServerLive reports whether the server is running.
func (c *Client) ServerLive(ctx context.Context) (bool, error) {
	return c.health(ctx, "/v2/health/live", "live")
}

// ServerReady reports whether the server can take requests.
func (c *Client) ServerReady(ctx context.Context) (bool, error) {
	return c.health(ctx, "/v2/health/ready", "ready")
}

// ModelReady reports whether a model can take requests.
func (c *Client) ModelReady(ctx context.Context, name, version string) (bool, error) {
	return c.health(ctx, pathOfModel(name, version)+"/ready", "ready")
}

func (c *Client) health(ctx context.Context, path, member string) (bool, error) {
	resp, err := c.send(ctx, http.MethodGet, path, nil, "")
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	body, err := readReply(resp)
	// KServe says no with 503; MLServer and Triton do with 400.
	if resp.StatusCode == http.StatusServiceUnavailable || resp.StatusCode == http.StatusBadRequest {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	// The body is optional, but some servers say no in it under a 200.
	var reply map[string]any
	_ = json.Unmarshal(body, &reply)
	return reply[member] != false, nil
}

// ServerMetadata describes the server.
func (c *Client) ServerMetadata(ctx context.Context) (*v2.ServerMetadata, error) {
	metadata := &v2.ServerMetadata{}
	if err := c.call(ctx, http.MethodGet, "/v2", nil, metadata); err != nil {
		return nil, err
	}
	return metadata, nil
}

// ModelMetadata describes a model's tensors.
func (c *Client) ModelMetadata(ctx context.Context, name, version string) (*v2.ModelMetadata, error) {
	var reply wire.ModelMetadata
	if err := c.call(ctx, http.MethodGet, pathOfModel(name, version), nil, &reply); err != nil {
		return nil, err
	}
	return (*v2.ModelMetadata)(&reply), nil
}

// Infer runs a model.
func (c *Client) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	resp, err := c.sendInference(ctx, req, "/infer", c.binary)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := readReply(resp)
	if err != nil {
		return nil, err
	}
	return decodeInference(body, resp.Header.Get(wire.JSONLengthHeader))
}

// InferStream runs a model through infer_stream, which is MLServer's extension.
func (c *Client) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	resp, err := c.sendInference(ctx, req, "/infer_stream", false)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return readEvents(resp, func(event []byte) error {
		part, err := decodeInference(event, "")
		if err != nil {
			return err
		}
		return send(part)
	})
}

// RepositoryIndex lists the repository's model versions.
func (c *Client) RepositoryIndex(ctx context.Context, readyOnly bool) ([]v2.IndexEntry, error) {
	var entries []v2.IndexEntry
	err := c.call(ctx, http.MethodPost, "/v2/repository/index", map[string]any{"ready": readyOnly}, &entries)
	return entries, err
}

// DescribeModels is the index with its details. A server that has none gives only the entries.
func (c *Client) DescribeModels(ctx context.Context, readyOnly bool) ([]v2.ModelDetails, error) {
	var models []v2.ModelDetails
	err := c.call(ctx, http.MethodPost, "/v2/repository/index", map[string]any{"ready": readyOnly, "details": true}, &models)
	return models, err
}

// LoadModel loads or reloads a model.
func (c *Client) LoadModel(ctx context.Context, name string, params v2.Parameters) error {
	return c.changeModel(ctx, name, "/load", params)
}

// UnloadModel unloads a model.
func (c *Client) UnloadModel(ctx context.Context, name string, params v2.Parameters) error {
	return c.changeModel(ctx, name, "/unload", params)
}

func (c *Client) changeModel(ctx context.Context, name, action string, params v2.Parameters) error {
	request := map[string]any{}
	if len(params) > 0 {
		request["parameters"] = params
	}
	return c.call(ctx, http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+action, request, nil)
}

// ModelConfig says how a model is served.
func (c *Client) ModelConfig(ctx context.Context, name, version string) (*v2.ModelConfig, error) {
	var reply wire.Config
	if err := c.call(ctx, http.MethodGet, pathOfModel(name, version)+"/config", nil, &reply); err != nil {
		return nil, err
	}
	return reply.ModelConfig(), nil
}

// ModelStatistics covers every model when name is empty, and every version
// when version is.
func (c *Client) ModelStatistics(ctx context.Context, name, version string) ([]v2.ModelStatistics, error) {
	path := "/v2/models"
	if name != "" {
		path = pathOfModel(name, version)
	}
	var reply wire.Statistics
	if err := c.call(ctx, http.MethodGet, path+"/stats", nil, &reply); err != nil {
		return nil, err
	}
	return reply.Models(), nil
}

func pathOfModel(name, version string) string {
	path := "/v2/models/" + url.PathEscape(name)
	if version != "" {
		path += "/versions/" + url.PathEscape(version)
	}
	return path
}

// call makes a plain JSON exchange. Either side of it may be nil.
func (c *Client) call(ctx context.Context, method, path string, request map[string]any, reply any) (err error) {
	var body []byte
	if request != nil {
		if body, err = wire.AppendValue(nil, request); err != nil {
			return v2.Errorf(v2.Invalid, "%w", err)
		}
	}
	resp, err := c.send(ctx, method, path, body, "")
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, err = readReply(resp); err != nil || reply == nil {
		return err
	}
	if err := json.Unmarshal(body, reply); err != nil {
		return unreadableReply(err)
	}
	return nil
}

func (c *Client) sendInference(ctx context.Context, req *v2.InferRequest, action string, binaryOutputs bool) (*http.Response, error) {
	body, jsonLength, err := wire.EncodeRequest(req, c.binary, binaryOutputs)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, http.MethodPost, pathOfModel(req.ModelName, req.ModelVersion)+action, body, jsonLength)
}

func (c *Client) send(ctx context.Context, method, path string, body []byte, jsonLength string) (*http.Response, error) {
	if path == "/v2/models/" || strings.Contains(path, "//") {
		return nil, v2.Errorf(v2.Invalid, "the call names no model")
	}
	header := http.Header{"Accept-Encoding": {"identity"}}
	if jsonLength != "" {
		header.Set("Content-Type", binaryType)
		header.Set(wire.JSONLengthHeader, jsonLength)
	} else if body != nil {
		header.Set("Content-Type", jsonType)
	}
	if c.gzip {
		header.Set("Accept-Encoding", gzipEncoding)
		if len(body) >= minCompressedBytes {
			var compressed bytes.Buffer
			compress(&compressed, body, gzipEncoding)
			body = compressed.Bytes()
			header.Set("Content-Encoding", gzipEncoding)
		}
	}
	maps.Copy(header, c.header)
	req, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	req.Header, req.Host = header, header.Get("Host")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, connectionError(ctx, err)
	}
	return resp, nil
}
