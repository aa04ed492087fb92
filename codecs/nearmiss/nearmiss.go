// Package nearmiss tells a mistyped name from one that is merely unknown, by
// one rule for request keys, settings, model files and hooks.
package nearmiss

import (
	"strings"

	"github.com/hbollon/go-edlib"
)

// Names this long may be one edit, and two edits, from the name meant. Shorter
// ones are too often other words.
const (
	oneEditFrom  = 4
	twoEditsFrom = 12
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Of returns the known name that name is most likely a slip for. It is empty if
// there is none, or if name is itself known. Case and separators do not count,
// and a swap of two neighbouring letters is one edit.
func Of(name string, known []string) string {
	plain := fold(name)
	nearest, least := "", 0
	for _, candidate := range known {
		if candidate == name {
			return ""
		}
		edits, isNear := editsBetween(plain, fold(candidate))
		if isNear && (nearest == "" || edits < least || edits == least && candidate < nearest) {
			nearest, least = candidate, edits
		}
	}
	return nearest
}

func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

func editsBetween(given, known string) (edits int, isNear bool) {
	allowed := 0
	if len(known) >= twoEditsFrom {
		allowed = 2
	} else if len(known) >= oneEditFrom {
		allowed = 1
	}
	// This also keeps a caller's very long name from costing time.
	if len(given) > len(known)+allowed || len(given) < len(known)-allowed {
		return 0, false
	}
	edits = edlib.OSADamerauLevenshteinDistance(given, known)
	return edits, edits <= allowed
}
