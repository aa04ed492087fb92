package access

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/rs/cors"
)

const (
	otherSite = "a page on another site may not call this server, unless --allow-origin names that site"
	otherHost = "this server listens on loopback and does not answer to that Host; if a local proxy passes it on, name it with --allow-host"
)

// localNames cannot be had by anyone on the internet. The last two are how a
// container reaches the machine that it runs on.
var localNames = []string{"", "localhost", "host.docker.internal", "host.containers.internal"}

// Sites are those whose pages may call the server from a visitor's browser.
type Sites struct {
	Origins []string
	// Methods is nil for all.
	Methods []string
	// Credentials lets such a page send cookies, as for a proxy in front.
	Credentials bool
}

// Guard keeps any other site's page from acting on the server. It answers a browser's
// question before the call itself, since that comes without a key.
func (s Sites) Guard() (func(http.Handler) http.Handler, error) {
	protection, trusted := http.NewCrossOriginProtection(), map[string]bool{}
	for _, origin := range s.Origins {
		origin = strings.ToLower(strings.TrimSuffix(origin, "/"))
		if err := protection.AddTrustedOrigin(origin); err != nil {
			return nil, err
		}
		trusted[origin] = true
	}
	if s.Methods == nil {
		s.Methods = []string{http.MethodGet, http.MethodHead, http.MethodPost}
	} else if !slices.Contains(s.Methods, http.MethodPost) {
		// A browser posts a form or plain text without asking first.
		protection = http.NewCrossOriginProtection()
	}
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Refuse(w, r, http.StatusForbidden, otherSite)
	}))
	if len(trusted) == 0 {
		return protection.Handler, nil
	}
	sharing := cors.New(cors.Options{
		AllowOriginFunc: func(origin string) bool { return trusted[origin] }, AllowedMethods: s.Methods, AllowCredentials: s.Credentials,
		AllowedHeaders: []string{"*"}, ExposedHeaders: []string{"*"}, MaxAge: 600,
	})
	return func(next http.Handler) http.Handler { return sharing.Handler(protection.Handler(next)) }, nil
}

// RefuseOtherHosts is for a loopback listener. Any site can point its own name at
// loopback, and a browser then takes the server for that site.
func RefuseOtherHosts(allowed []string, next http.Handler) http.Handler {
	names := slices.Clone(localNames)
	for _, host := range allowed {
		names = append(names, hostName(host))
	}
	if slices.Contains(names, "*") {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := hostName(r.Host)
		if slices.Contains(names, name) || isAddress(name) || strings.HasSuffix(name, ".localhost") || IsHealthRequest(r) {
			next.ServeHTTP(w, r)
		} else {
			Refuse(w, r, http.StatusForbidden, otherHost)
		}
	})
}

func hostName(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: strings.TrimSpace(host)}).Hostname()), ".")
}

func isAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}
