package codecs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// report is what a reply tells its caller about the request.
type report struct {
	ignored []string
	// reasons explains ignored, name by name.
	reasons []string
	// unnamed counts the ignored keys past quote.MaxNames.
	unnamed  int
	warnings []string
}

func (r *report) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// ignore records a key that is not on the allowlist, or not in a place for parameters.
func (r *report) ignore(name string, s *scope) {
	name = quote.Name(name)
	switch {
	case slices.Contains(r.ignored, name):
	case len(r.ignored) == quote.MaxNames:
		r.unnamed++
	default:
		r.ignored = append(r.ignored, name)
		r.reasons = append(r.reasons, s.whyIgnored(name))
	}
}

func (r *report) explanations() []string {
	if r.unnamed > 0 {
		return append(slices.Clone(r.reasons), fmt.Sprintf("and %d more unknown parameters", r.unnamed))
	}
	return r.reasons
}

// refuseIgnored is the error of strict_parameters, or nil.
func (r *report) refuseIgnored() error {
	if len(r.ignored) == 0 {
		return nil
	}
	return v2.Errorf(v2.Invalid, "%s; this model has strict_parameters set", strings.Join(r.explanations(), "; "))
}

func (s *scope) whyIgnored(name string) string {
	if s.allowlist[name] != nil {
		return fmt.Sprintf("misplaced parameter %q (put it in the request's parameters)", name)
	}
	if nearest := s.nearestName(name); nearest != "" {
		return fmt.Sprintf("unknown parameter %q (did you mean %s?)", name, nearest)
	}
	return fmt.Sprintf("unknown parameter %q", name)
}

// nearestName is empty when name looks like no parameter's.
func (s *scope) nearestName(name string) string {
	name = strings.ToLower(quote.Name(name))
	nearest, least := "", 2*len(name)/5+1
	for _, known := range slices.Sorted(maps.Keys(s.allowlist)) {
		if distance := editDistance(name, known); distance < least {
			nearest, least = known, distance
		}
	}
	if nearest == "" && len(name) >= 4 {
		for _, known := range slices.Sorted(maps.Keys(s.allowlist)) {
			if strings.HasPrefix(known, name) {
				return known
			}
		}
	}
	return nearest
}

// editDistance is Levenshtein's, over bytes.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			replace := diagonal
			if a[i] != b[j] {
				replace++
			}
			diagonal = row[j+1]
			row[j+1] = min(replace, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
