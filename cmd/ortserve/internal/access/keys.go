// Package access holds what a connection must get past: TLS, API keys, and
// the checks that keep other sites' pages out.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/ortserve/ortserve/runtimes"
	pb "github.com/ortserve/ortserve/v2/inferencepb"
)

const refusal = "this server needs an API key: send the header Authorization: Bearer KEY, or x-api-key: KEY"

// assignment is a line of an environment file, and not base64's padding.
var assignment = regexp.MustCompile(`(?i)^\w*(key|token)s?=[^=]`)

// reference is a variable that a shell, Compose or Kubernetes did not fill in, and so is a key that anyone could guess.
var reference = regexp.MustCompile(`^(\$[A-Z_]+|\$\{.*\}|\$\(.*\)|\{\{.*\}\}|%[A-Z_]+%)$`)

// Keys are the tokens that a server accepts. With none, it accepts
// every caller.
type Keys struct {
	// Digests are all of one length, so comparing them tells nothing of a key's.
	digests [][sha256.Size]byte
}

// Add accepts one more key. Its error never quotes the key.
func (k *Keys) Add(key string) error {
	if key == "" {
		return errors.New("the key is empty")
	}
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a key must be printable ASCII with no spaces, to fit in a header")
	}
	if strings.ContainsAny(key, ",;") {
		return errors.New("a comma or semicolon makes this look like several keys; put each on its own line of --api-key-file")
	}
	if strings.ContainsRune(key, '"') || strings.Trim(key, "'`") != key {
		return errors.New("the quotes would be part of the key; remove them")
	}
	if assignment.MatchString(key) {
		return errors.New("this looks like NAME=KEY, all of which would be the key; give the key alone")
	}
	if reference.MatchString(key) {
		return errors.New("this looks like the name of a variable that was not filled in; give the key itself")
	}
	k.digests = append(k.digests, sha256.Sum256([]byte(key)))
	return nil
}

// Required reports whether callers need a key.
func (k *Keys) Required() bool { return len(k.digests) > 0 }

// admit names the caller in the context, by its key's digest.
// Anthropic's clients send a key of their own beside a bearer token, so either will do.
func (k *Keys) admit(ctx context.Context, authorization, apiKey []string) (_ context.Context, accepted bool) {
	var tokens []string
	if len(authorization) == 1 {
		if scheme, token, _ := strings.Cut(authorization[0], " "); strings.EqualFold(scheme, "Bearer") {
			tokens = append(tokens, token)
		}
	}
	if len(apiKey) == 1 {
		tokens = append(tokens, apiKey[0])
	}
	for _, token := range tokens {
		sent, matches := sha256.Sum256([]byte(strings.TrimSpace(token))), 0
		for _, digest := range k.digests {
			matches |= subtle.ConstantTimeCompare(sent[:], digest[:])
		}
		if matches == 1 {
			return runtimes.WithCaller(ctx, string(sent[:])), true
		}
	}
	return ctx, false
}

// IsHealthRequest reports whether r probes the server's health. A model's
// readiness does not count, since its answers name models.
func IsHealthRequest(r *http.Request) bool {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	// The router matches the escaped path, without spare slashes.
	switch strings.Trim(r.URL.EscapedPath(), "/") {
	case "v2/health/live", "v2/health/ready", "health", "ping", "":
		return true
	}
	return false
}

// ScrapePath is where routers read the metrics, on the port that they send calls to.
const ScrapePath = "/metrics"

// IsScrape reports whether r asks for them. Unlike a probe, it needs a key.
func IsScrape(r *http.Request) bool {
	// One with a body would hold its connection and its memory as a call does.
	return (r.Method == http.MethodGet || r.Method == http.MethodHead) && r.ContentLength == 0 &&
		strings.Trim(r.URL.EscapedPath(), "/") == ScrapePath[1:]
}

// IsHealthMethod is IsHealthRequest for a gRPC method's full name.
func IsHealthMethod(method string) bool {
	switch method {
	case pb.GRPCInferenceService_ServerLive_FullMethodName, pb.GRPCInferenceService_ServerReady_FullMethodName,
		healthpb.Health_Check_FullMethodName, healthpb.Health_List_FullMethodName, healthpb.Health_Watch_FullMethodName:
		return true
	}
	return false
}

// Guard refuses a request without a key, before it is routed or its body is kept.
func (k *Keys) Guard(next http.Handler) http.Handler {
	if !k.Required() {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if IsHealthRequest(r) {
			next.ServeHTTP(w, r)
		} else if ctx, accepted := k.admit(r.Context(), r.Header["Authorization"], r.Header["X-Api-Key"]); accepted {
			// In place, since the log reads from r the route that the router goes on to match.
			*r = *r.WithContext(ctx)
			next.ServeHTTP(w, r)
		} else {
			w.Header().Set("WWW-Authenticate", "Bearer")
			Refuse(w, r, http.StatusUnauthorized, refusal)
		}
	})
}

// Tap is Guard for gRPC. An interceptor would run only once the request had
// been read, and never for an unknown method.
func (k *Keys) Tap(ctx context.Context, info *tap.Info) (context.Context, error) {
	if !k.Required() || IsHealthMethod(info.FullMethodName) {
		return ctx, nil
	}
	if admitted, accepted := k.admit(ctx, info.Header["authorization"], info.Header["x-api-key"]); accepted {
		return admitted, nil
	}
	return ctx, status.Error(codes.Unauthenticated, refusal)
}
