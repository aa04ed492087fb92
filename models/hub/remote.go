package hub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ortserve/ortserve/models/internal/hubid"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	maxRedirects    = 10
	maxListingBytes = 64 << 20
)

// remote is the Hub's HTTP API.
type remote struct {
	env    environment
	logger *slog.Logger
	http   *http.Client
	// firstPause is the wait before the first retry. Each next one doubles.
	firstPause time.Duration
}

func newRemote(env environment, logger *slog.Logger) *remote {
	proxy := readProxies()
	transport := &http.Transport{
		Proxy: func(request *http.Request) (*url.URL, error) { return proxy(request.URL) },
		// A dial outlives the request that began it.
		DialContext:         (&net.Dialer{Timeout: time.Minute}).DialContext,
		TLSHandshakeTimeout: time.Minute,
		IdleConnTimeout:     time.Minute,
		Protocols:           new(http.Protocols),
	}
	// With HTTP/2, the retry of a stalled request would take the same dead connection.
	transport.Protocols.SetHTTP1(true)
	client := &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	return &remote{env: env, logger: logger, http: client, firstPause: 500 * time.Millisecond}
}

func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) > maxRedirects {
		return errors.New("too many redirects")
	}
	first, linked := via[0].URL, next.Response.Header
	leaves := next.URL.Scheme != first.Scheme || next.URL.Host != first.Host
	// The redirect to a file's storage describes it. The storage does not, and
	// its address may be signed for GET alone.
	if next.Method == http.MethodHead && (linked.Get("X-Linked-Size") != "" || leaves && linked.Get("X-Linked-Etag") != "") {
		return http.ErrUseLastResponse
	}
	// net/http alone would pass the token to a subdomain or another port.
	if leaves {
		next.Header.Del("Authorization")
		next.Header.Del("Referer")
	}
	return nil
}

// site is the endpoint without any password.
func (r *remote) site() string {
	if endpoint, err := url.Parse(r.env.endpoint); err == nil {
		return endpoint.Redacted()
	}
	return "HF_ENDPOINT"
}

// send returns a response only if its status is below 400.
func (r *remote) send(ctx context.Context, method, id, path string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.env.endpoint+path, nil)
	if err != nil || request.URL.Host == "" || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, v2.Errorf(v2.Invalid, "HF_ENDPOINT is not an address like https://huggingface.co")
	}
	request.Header = header
	request.Header.Set("User-Agent", "ortserve")
	token := r.env.token()
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, v2.Errorf(v2.Invalid, "the token (HF_TOKEN, or the file that `hf auth login` saves) holds characters that no token has: set it again")
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := r.http.Do(request)
	if err != nil {
		return nil, r.unreachable(err)
	}
	if response.StatusCode >= http.StatusBadRequest {
		response.Body.Close()
		if host := response.Request.URL.Host; host != request.URL.Host && response.Header.Get("X-Error-Code") == "" {
			return nil, r.refusalElsewhere(response, host)
		}
		return nil, r.refusal(response, id)
	}
	return response, nil
}

// withTimeout bounds a request for metadata.
func (r *remote) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.env.metadataTimeout,
		fmt.Errorf("no answer in %s (HF_HUB_ETAG_TIMEOUT)", r.env.metadataTimeout))
}

// revision returns a revision's commit and its sorted file names.
func (r *remote) revision(ctx context.Context, id, revision string, attempts int) (commit string, names []string, err error) {
	var body []byte
	err = r.retry(ctx, attempts, func() error {
		ctx, cancel := r.withTimeout(ctx)
		defer cancel()
		response, err := r.send(ctx, http.MethodGet, id, "/api/models/"+id+"/revision/"+url.PathEscape(revision), http.Header{})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(io.LimitReader(response.Body, maxListingBytes)); err != nil {
			return r.unreachable(err)
		}
		return nil
	})
	if err != nil {
		return "", nil, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) {
		return "", nil, r.htmlPage()
	}
	var info struct {
		SHA      string
		Siblings []struct{ RFilename string }
	}
	if json.Unmarshal(body, &info) != nil || !commitPattern.MatchString(info.SHA) {
		return "", nil, fmt.Errorf("%s did not answer with a commit and its files: check that HF_ENDPOINT is a Hub or a mirror of one", r.site())
	}
	names = []string{}
	for _, sibling := range info.Siblings {
		if hubid.IsConfined(sibling.RFilename) {
			names = append(names, sibling.RFilename)
		} else {
			r.logger.Warn("ignoring a file with an unsafe name", "source", id, "file", sibling.RFilename)
		}
	}
	slices.Sort(names)
	return info.SHA, slices.Compact(names), nil
}
