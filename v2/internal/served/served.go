// Package served carries a model's version from the service that chose it to
// the headers of its reply.
package served

import (
	"context"
	"net/http"
	"net/url"
	"sync"
)

const versionHeader = "X-Model-Version"

type reply struct {
	header http.Header
	named  sync.Once
}

type replyKey struct{}

// NewContext is for a request whose reply will have header.
func NewContext(ctx context.Context, header http.Header) context.Context {
	return context.WithValue(ctx, replyKey{}, &reply{header: header})
}

// By names the version in the header of ctx's reply, percent-encoded. Only the
// first call counts, since a model may go on to call others.
func By(ctx context.Context, version string) {
	if r, ok := ctx.Value(replyKey{}).(*reply); ok {
		r.named.Do(func() {
			if version != "" {
				r.header.Set(versionHeader, url.PathEscape(version))
			}
		})
	}
}
