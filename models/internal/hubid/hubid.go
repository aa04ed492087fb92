// Package hubid checks the names of Hub repositories and of their files.
package hubid

import (
	"io/fs"
	"regexp"
	"strings"
	"unicode"
)

var idPattern = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)

// Valid reports whether source has the form of a Hub id: "org/name" or an older
// bare "name", with an optional "@revision". A relative path can have that form
// too, so look for a local file first.
func Valid(source string) bool {
	_, _, ok := Parse(source)
	return ok
}

// Parse gives the revision "main" to a source that names none.
func Parse(source string) (id, revision string, ok bool) {
	id, revision, pinned := strings.Cut(source, "@")
	if !pinned {
		revision = "main"
	}
	// The cache spells the slash as "--".
	ok = idPattern.MatchString(id) && !strings.Contains(id, "--") && !strings.Contains(id, "..") &&
		!strings.HasSuffix(id, ".git") && IsConfined(revision)
	isGraphFile := strings.HasSuffix(id, ".onnx") && !strings.Contains(id, "/")
	return id, revision, ok && !isGraphFile
}

// IsConfined reports whether a name stays inside the folder that it is joined
// to, and is safe to print.
func IsConfined(name string) bool {
	return fs.ValidPath(name) && name != "." &&
		!strings.ContainsFunc(name, func(r rune) bool { return r == '\\' || unicode.IsControl(r) })
}
