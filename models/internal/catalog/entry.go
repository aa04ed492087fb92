// Package catalog finds the models that a server's sources hold. It reads
// settings and names, never weights, and makes no network call.
package catalog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ortserve/ortserve/models/internal/folder"
	"github.com/ortserve/ortserve/models/internal/settings"
)

// Entry is one model version that a source declares.
type Entry struct {
	Name     string
	Version  string
	Settings settings.Model
	// The model's files are in Files or else on the Hub.
	Files *folder.Files
	HubID string
	// File is the graph among them, where one is singled out.
	File string
	// Handler is a folder with a handler, when that is not the folder of Files.
	Handler *folder.Files
	// Another model's tokenizer, if one is named, is in Tokenizer or else on the Hub.
	Tokenizer      *folder.Files
	TokenizerHubID string
	// Sidecars are the settings and label files that the entry was made from.
	Sidecars []Sidecar
	// Triton is set for a model with a config.pbtxt.
	Triton *settings.Triton
	// Origin is the folder, file or Hub id that declares the model.
	Origin string
	// Source is the index of the entry's source.
	Source int
	// IsAlias is set on a copy of another entry, under a name that a caller gave.
	IsAlias bool
	// Err says why the entry cannot load.
	Err error

	// named is set when a settings file gives the name.
	named bool
	// guessed is set when no settings file says that this is a model.
	guessed bool
	// unreadable is set when the file that would give the name cannot be read.
	unreadable bool
}

// Sidecar is a small file and the content it had.
type Sidecar struct {
	Name string
	Data []byte
	root folder.Root
	dir  string
}

// Digest covers all of the entry but its model files.
func (e *Entry) Digest() [sha256.Size]byte {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %v", e.Origin, e.HubID, e.File, e.Err)
	if e.Handler != nil {
		fmt.Fprintf(hash, " %q", e.Handler.Label)
	}
	fmt.Fprintf(hash, " %q", e.TokenizerHubID)
	for _, sidecar := range e.Sidecars {
		fmt.Fprintf(hash, " %q %d ", sidecar.Name, len(sidecar.Data))
		hash.Write(sidecar.Data)
	}
	return [sha256.Size]byte(hash.Sum(nil))
}

// isAliasOf reports whether both are one model reached by two paths, as a link
// such as latest -> v3 makes it.
func (e *Entry) isAliasOf(other *Entry) bool {
	sameFolder := func(a, b Sidecar) bool { return a.dir == b.dir }
	if e.File != other.File || e.HubID != other.HubID || !slices.EqualFunc(e.Sidecars, other.Sidecars, sameFolder) {
		return false
	}
	if e.Files == nil || other.Files == nil {
		return e.Files == other.Files
	}
	return e.Files.Dir == other.Files.Dir
}

// ChangedSidecar names a sidecar that has changed since the scan, if any has.
func (e *Entry) ChangedSidecar() string {
	for _, sidecar := range e.Sidecars {
		if data, err := sidecar.root.ReadFile(sidecar.dir, sidecar.Name); err != nil || !bytes.Equal(data, sidecar.Data) {
			return sidecar.Name
		}
	}
	return ""
}

// SidecarMode is the permissions that all the sidecars have.
func (e *Entry) SidecarMode() fs.FileMode {
	narrowest := fs.ModePerm
	for _, sidecar := range e.Sidecars {
		mode, _ := sidecar.root.Mode(sidecar.dir, sidecar.Name)
		narrowest &= mode
	}
	return narrowest
}

// Sidecar returns the content of the sidecar with this name.
func (e *Entry) Sidecar(name string) []byte {
	for _, sidecar := range e.Sidecars {
		if sidecar.Name == name {
			return sidecar.Data
		}
	}
	return nil
}

// Labels are class names by output.
func (e *Entry) Labels() (labels map[string][]string, err error) {
	if e.Triton == nil || len(e.Triton.LabelFiles) == 0 {
		return nil, nil
	}
	labels = map[string][]string{}
	for output, file := range e.Triton.LabelFiles {
		if labels[output], err = settings.Labels(e.Sidecar(file)); err != nil {
			return nil, fmt.Errorf("label_filename %.200q: %w", file, err)
		}
	}
	return labels, nil
}

const maxNameBytes = 255

// checkName keeps a name or a version fit for a URL, a log line and a folder.
func checkName(what, name string) error {
	unfit := func(r rune) bool { return r == '/' || r == '\\' || unicode.IsControl(r) }
	if name == "" || name[0] == '.' || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) {
		return fmt.Errorf("%s %.80q cannot be used: it needs 1 to %d bytes, with no slash, control character or leading dot",
			what, name, maxNameBytes)
	}
	return nil
}

// CompareVersions orders versions from oldest to newest, reading runs of
// digits as numbers. As in MLServer, having no version is newest of all.
func CompareVersions(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(len(b), len(a))
	}
	for x, y := a, b; x != "" && y != ""; {
		var runX, runY string
		runX, x = cutRun(x)
		runY, y = cutRun(y)
		order := strings.Compare(runX, runY)
		if isDigit(rune(runX[0])) && isDigit(rune(runY[0])) {
			runX, runY = strings.TrimLeft(runX, "0"), strings.TrimLeft(runY, "0")
			order = cmp.Or(cmp.Compare(len(runX), len(runY)), strings.Compare(runX, runY))
		}
		if order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// cutRun cuts off the leading digits, or the leading non-digits.
func cutRun(s string) (run, rest string) {
	end := strings.IndexFunc(s, func(r rune) bool { return isDigit(r) != isDigit(rune(s[0])) })
	if end < 0 {
		return s, ""
	}
	return s[:end], s[end:]
}
