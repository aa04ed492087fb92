package access

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const (
	otherSite = "a page on another site may not call this server, unless --allow-origin names that site"
	otherHost = "this server listens on loopback and does not answer to that Host; if a local proxy passes it on, name it with --allow-host"
)

// localNames cannot be had by anyone on the internet. The last two are how a
// container reaches the machine that it runs on.
var localNames = []string{"", "localhost", "host.docker.internal", "host.containers.internal"}

// Sites keeps a page in a visitor's browser from acting on the server, unless
// it is from one of these origins.
func Sites(trusted []string) (*http.CrossOriginProtection, error) {
	protection := http.NewCrossOriginProtection()
	for _, origin := range trusted {
		if err := protection.AddTrustedOrigin(strings.TrimSuffix(origin, "/")); err != nil {
			return nil, err
		}
	}
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		Refuse(w, r, http.StatusForbidden, otherSite)
	}))
	return protection, nil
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
