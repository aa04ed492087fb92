package wire

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	keptExchanges = 3
	keptBytes     = 1024
	// shortestSecret keeps a routing header's value, such as a model's name,
	// from being blanked out of every reply.
	shortestSecret = 12
)

var credentialHeader = regexp.MustCompile(`(?i)auth|key|token|secret|cookie|password|credential`)

// Exchange is one request and its reply, fit to print.
type Exchange struct{ Request, Reply string }

// Log keeps the latest exchanges. It is safe for concurrent use.
type Log struct {
	secrets []string

	mu        sync.Mutex
	exchanges []Exchange
}

// NewLog makes a log that hides the credentials in header. Those headers are
// never recorded, but a server may quote them back.
func NewLog(header http.Header) *Log {
	var secrets []string
	for name, values := range header {
		for _, value := range values {
			if name == "Host" || len(value) < shortestSecret && !credentialHeader.MatchString(name) {
				continue
			}
			_, token, _ := strings.Cut(value, " ")
			secrets = append(secrets, value, strings.TrimSpace(token))
		}
	}
	secrets = slices.DeleteFunc(secrets, func(secret string) bool { return secret == "" })
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return &Log{secrets: secrets}
}

func (l *Log) record(request, reply string) {
	exchange := Exchange{l.Clean(request, keptBytes), l.Clean(reply, keptBytes)}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.exchanges = append(l.exchanges, exchange)
	l.exchanges = l.exchanges[max(0, len(l.exchanges)-keptExchanges):]
}

// Take returns the latest exchanges and forgets them.
func (l *Log) Take() []Exchange {
	l.mu.Lock()
	defer l.mu.Unlock()
	exchanges := l.exchanges
	l.exchanges = nil
	return exchanges
}

// Clean hides secrets, escapes what a terminal would act on, and cuts text
// after about limit bytes.
func (l *Log) Clean(text string, limit int) string {
	for _, secret := range l.secrets {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	var clean strings.Builder
	for len(text) > 0 && clean.Len() < limit {
		r, size := utf8.DecodeRuneInString(text)
		if invalid := r == utf8.RuneError && size == 1; !invalid && (r == '\n' || strconv.IsPrint(r)) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	if len(text) > 0 {
		fmt.Fprintf(&clean, "... (%d more bytes)", len(text))
	}
	return clean.String()
}
