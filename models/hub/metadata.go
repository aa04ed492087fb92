package hub

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// metadata describes a file's content.
type metadata struct {
	// ETag is the SHA-256 of a large file and the Git object id of a small one.
	// A mirror may send something else.
	ETag string `json:"etag"`
	Size int64  `json:"size"`
}

// An ETag becomes a file name, so it has no slash or dot.
var etagPattern = regexp.MustCompile(`^[\w=+-]{1,128}$`)

func (m metadata) valid() bool { return etagPattern.MatchString(m.ETag) && m.Size >= 0 }

func filePath(id, commit, name string) string {
	segments := strings.Split(name, "/")
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	return "/" + id + "/resolve/" + commit + "/" + strings.Join(segments, "/")
}

// uncompressed makes sizes and ranges count the file's own bytes.
func uncompressed() http.Header { return http.Header{"Accept-Encoding": {"identity"}} }

func (r *remote) metadata(ctx context.Context, id, commit, name string, attempts int) (metadata, error) {
	var header http.Header
	err := r.retry(ctx, attempts, func() error {
		ctx, cancel := r.withTimeout(ctx)
		defer cancel()
		response, err := r.send(ctx, http.MethodHead, id, filePath(id, commit, name), uncompressed())
		if err != nil {
			return err
		}
		header = response.Header
		// A redirect knows the file's checksum, where storage has an ETag of its own.
		for hop := response.Request.Response; hop != nil; hop = hop.Request.Response {
			if etag := hop.Header.Get("X-Linked-Etag"); etag != "" {
				header.Set("X-Linked-Etag", etag)
			}
		}
		response.Body.Close()
		if header.Get("Location") != "" && header.Get("X-Linked-Size") == "" {
			size, err := r.sizeOf(ctx, id, filePath(id, commit, name))
			header.Set("X-Linked-Size", size)
			return err
		}
		return nil
	})
	if err != nil {
		return metadata{}, err
	}
	// A page's own ETag and size must not be recorded as the file's.
	if header.Get("X-Repo-Commit") == "" && header.Get("Location") == "" && strings.HasPrefix(header.Get("Content-Type"), "text/html") {
		return metadata{}, r.htmlPage()
	}
	etag := strings.Trim(strings.TrimPrefix(cmp.Or(header.Get("X-Linked-Etag"), header.Get("ETag")), "W/"), `"`)
	sizeText := cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length"))
	size, err := strconv.ParseInt(sizeText, 10, 64)
	m := metadata{ETag: etag, Size: size}
	if err != nil || !m.valid() {
		return metadata{}, fmt.Errorf("%s gave no usable ETag and size (%.140q, %.30q): check that HF_ENDPOINT is a Hub or a mirror of one", r.site(), etag, sizeText)
	}
	return m, nil
}

// sizeOf asks for a file's first byte, whose reply tells the size of the whole.
func (r *remote) sizeOf(ctx context.Context, id, path string) (string, error) {
	header := uncompressed()
	header.Set("Range", "bytes=0-0")
	response, err := r.send(ctx, http.MethodGet, id, path, header)
	if err != nil {
		return "", err
	}
	_, whole, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
	return cmp.Or(whole, response.Header.Get("Content-Length")), response.Body.Close()
}
