// Package ui serves the page with which a person tries, inspects and watches models in a browser.
package ui

import (
	"bytes"
	"embed"
	"io/fs"
	"net/http"
	"strings"
	"time"
)

// Path is the page's address.
const Path = "/ui/"

//go:embed page
var embedded embed.FS

// policy allows the page's own files, and no markup made from text. A dropped file is shown or played through a blob.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; media-src blob:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Serve answers for the page's files, which hold no secret and so need no key. Other requests go to next.
// Unless canLoad, the page offers to load and unload no model.
func Serve(next http.Handler, canLoad bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, isOurs := strings.CutPrefix(r.URL.Path, Path)
		if isBare := r.URL.Path+"/" == Path; !isOurs && !isBare || r.Method != http.MethodGet && r.Method != http.MethodHead || r.ContentLength != 0 {
			next.ServeHTTP(w, r)
			return
		}
		r.Pattern = Path
		if !isOurs {
			// A relative address keeps a proxy's prefix.
			w.Header().Set("Location", Path[1:])
			w.WriteHeader(http.StatusFound)
			return
		}
		if name == "" {
			name = "index.html"
		}
		file, err := fs.ReadFile(embedded, "page/"+name)
		if err != nil {
			http.NotFound(w, r)
			return
		}
		if name == "index.html" && !canLoad {
			file = bytes.Replace(file, []byte(" data-can-load"), nil, 1)
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(file))
	})
}
