// Package keys decides the fate of each key of a model's files, so that none
// that changes an answer is passed over.
package keys

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/nearmiss"
)

// Table has every key that a library reads from, or writes to, one file.
type Table struct {
	// Applied keys are implemented. Their reader checks their values.
	Applied []string
	// Harmless keys cannot change an answer.
	Harmless []string
	// Refused keys fail the load, unless they are null or have a value that turns
	// them off. Those values are listed in compact JSON.
	Refused map[string][]string
}

// With adds other's keys. Where both have a key, other's fate holds.
func (t Table) With(other Table) Table {
	joined := Table{
		Applied:  slices.Concat(slices.DeleteFunc(slices.Clone(t.Applied), other.Has), other.Applied),
		Harmless: slices.Concat(slices.DeleteFunc(slices.Clone(t.Harmless), other.Has), other.Harmless),
		Refused:  map[string][]string{},
	}
	maps.Copy(joined.Refused, t.Refused)
	maps.DeleteFunc(joined.Refused, func(key string, _ []string) bool { return other.Has(key) })
	maps.Copy(joined.Refused, other.Refused)
	return joined
}

// Has reports whether the table gives key a fate.
func (t Table) Has(key string) bool {
	_, isRefused := t.Refused[key]
	return isRefused || slices.Contains(t.Applied, key) || slices.Contains(t.Harmless, key)
}

// Check refuses the first key of a file that could change an answer unnoticed.
// Its errors start with the key, and do not name the file.
//
// The library passes over a key that the table lacks, and so do we, unless it is
// a slip for a key that matters, or the file's writer is newer than the table.
func (t Table) Check(values map[string]any, by Writer) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if values[key] == nil {
			continue
		}
		if neutral, isRefused := t.Refused[key]; isRefused {
			if text, _ := json.Marshal(values[key]); !slices.Contains(neutral, string(text)) {
				return fmt.Errorf("%s: %.60s is not supported, and ignoring it would change the model's answers", key, text)
			}
		}
		// A key with a leading underscore is a library's own note.
		if t.Has(key) || strings.HasPrefix(key, "_") {
			continue
		}
		matter := slices.AppendSeq(slices.Clone(t.Applied), maps.Keys(t.Refused))
		if meant := nearmiss.Of(key, matter); meant != "" {
			return fmt.Errorf("%.60s: no such key (did you mean %s?); rename or remove it", key, meant)
		}
		if by.isNewer() {
			return fmt.Errorf("%.60s: this key is unknown to %s %s, which ortserve follows, and the file is from %.20s; "+
				"upgrade ortserve, or remove the key if it does not change the model's answers", key, by.library.name, by.library.version, by.version)
		}
	}
	return nil
}
