package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

const (
	maxAttempts = 5
	// maxPause is twice the window in which the Hub counts requests.
	maxPause = 10 * time.Minute
)

var errNoRevision = errors.New("the repository has no such revision")

// transientError is a failure that a later attempt may not meet.
type transientError struct {
	error
	// pause is the least wait that the server asked for.
	pause time.Duration
	// advanced means that the attempt got further than any before it.
	advanced bool
}

func (e transientError) Unwrap() error { return e.error }

// attemptsUnless does not keep a load waiting for what the cache can supply.
func attemptsUnless(cached bool) int {
	if cached {
		return 1
	}
	return maxAttempts
}

// retry gives up after so many transient failures in a row without progress. The
// error is then NotReady, which has the repository try the load again later.
func (r *remote) retry(ctx context.Context, attempts int, attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		transient, ok := errors.AsType[transientError](err)
		if transient.advanced {
			failures = 1
		}
		if !ok {
			return err
		}
		if failures >= attempts {
			return v2.Errorf(v2.NotReady, "%w", err)
		}
		pause := max(r.firstPause<<(failures-1), transient.pause)
		r.logger.Warn("retrying a Hub request", "in", pause, "reason", err.Error())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r *remote) unreachable(err error) error {
	// The address may be a signed one, which has no place in a log.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("cannot trust %s: %w; if a proxy or mirror has its own authority, set SSL_CERT_FILE to its certificate", r.site(), err)
	}
	return transientError{error: fmt.Errorf("cannot reach %s: %w; check the network, HTTPS_PROXY and HF_ENDPOINT", r.site(), err)}
}

func (r *remote) htmlPage() error {
	return v2.Errorf(v2.Invalid, "%s answered with an HTML page, as a proxy's login or error page does: check HF_ENDPOINT and HTTPS_PROXY", r.site())
}

// refusal explains a status of 400 or more. Mirrors often leave out the Hub's
// X-Error-Code, so the status alone must do.
func (r *remote) refusal(response *http.Response, id string) error {
	status := response.StatusCode
	access := "set HF_TOKEN to a token of an account that has access"
	if r.env.token() != "" {
		access = "check that the token (HF_TOKEN, or that of `hf auth login`) has not expired and that its account and scope give access"
	}
	switch code := response.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		return v2.Errorf(v2.Invalid, "the model is gated: accept its terms at %s/%s, and %s", r.site(), id, access)
	case code == "RevisionNotFound":
		return v2.Errorf(v2.NotFound, "%w: after the @, give a branch, tag or commit of %s/%s", errNoRevision, r.site(), id)
	case code == "DisabledRepo":
		return v2.Errorf(v2.Invalid, "the repository has been disabled: see %s/%s", r.site(), id)
	case code == "EntryNotFound":
		return v2.Errorf(v2.NotFound, "%s lists the file but does not have it: try another revision or HF_ENDPOINT", r.site())
	case code == "RepoNotFound":
		return v2.Errorf(v2.NotFound, "%s has no such repository, or it is private: check the spelling (of the path, if a local one was meant), or %s", r.site(), access)
	case status == http.StatusNotFound:
		return v2.Errorf(v2.NotFound, "%s answered 404: check the spelling of the id (or local path) and of the revision; for a private repository, %s", r.site(), access)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return v2.Errorf(v2.Invalid, "%s refused access (%d): the repository may be private, gated or misspelled; %s", r.site(), status, access)
	case mayPass(status):
		return transientError{
			error: fmt.Errorf("%s answered %d %s: try again later", r.site(), status, http.StatusText(status)),
			pause: requestedPause(response),
		}
	}
	return fmt.Errorf("%s answered %d %s: check HF_ENDPOINT", r.site(), status, http.StatusText(status))
}

// refusalElsewhere blames the host that the Hub redirected to, which never saw the token.
func (r *remote) refusalElsewhere(response *http.Response, host string) error {
	status := response.StatusCode
	err := fmt.Errorf("%s, where %s keeps the file, answered %d %s: try again, and check that any proxy or firewall allows that host",
		host, r.site(), status, http.StatusText(status))
	if mayPass(status) {
		return transientError{error: err, pause: requestedPause(response)}
	}
	return err
}

func mayPass(status int) bool {
	return status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// rateLimitReset finds a quota that is used up in the Hub's header, such as
// "api";r=0;t=55. Every reply has the header, whatever refused it.
var rateLimitReset = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// requestedPause adds a second, since the server rounds its own down.
func requestedPause(response *http.Response) time.Duration {
	text := response.Header.Get("Retry-After")
	if reset := rateLimitReset.FindStringSubmatch(response.Header.Get("RateLimit")); reset != nil && response.StatusCode == http.StatusTooManyRequests {
		text = reset[1]
	}
	seconds, _ := strconv.ParseUint(text, 10, 16)
	if seconds == 0 {
		return 0
	}
	return min(time.Duration(seconds+1)*time.Second, maxPause)
}
