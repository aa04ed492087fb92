package params

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// Report is what a reply tells its caller about the request.
type Report struct {
	ignored []string
	// reasons explains ignored, name by name.
	reasons []string
	// unnamed counts the ignored keys past quote.MaxNames.
	unnamed  int
	warnings []string
}

// Warn adds a warning, unless it is there already.
func (r *Report) Warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// Ignore records a key that is not on the allowlist, or not in a place for parameters.
func (r *Report) Ignore(name string, s *Scope) {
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

func (r *Report) explanations() []string {
	if r.unnamed > 0 {
		return append(slices.Clone(r.reasons), fmt.Sprintf("and %d more unknown parameters", r.unnamed))
	}
	return r.reasons
}

// RefuseIgnored is the error of strict_parameters, or nil.
func (r *Report) RefuseIgnored() error {
	if len(r.ignored) == 0 {
		return nil
	}
	return v2.Errorf(v2.Invalid, "%s; this model has strict_parameters set", strings.Join(r.explanations(), "; "))
}

func (s *Scope) whyIgnored(name string) string {
	if s.Allowlist[name] != nil {
		return fmt.Sprintf("misplaced parameter %q (put it in the request's parameters)", name)
	}
	if slices.ContainsFunc(Table, func(p Parameter) bool { return slices.Contains(p.Spellings(), name) }) {
		return fmt.Sprintf("parameter %q does not apply to this model's task, %s", name, s.task)
	}
	if nearest := s.nearestName(name); nearest != "" {
		return fmt.Sprintf("unknown parameter %q (did you mean %s?)", name, nearest)
	}
	return fmt.Sprintf("unknown parameter %q", name)
}

// nearestName is empty when name looks like no parameter's.
func (s *Scope) nearestName(name string) string {
	name = strings.ToLower(quote.Name(name))
	nearest, least := "", 2*len(name)/5+1
	for _, known := range slices.Sorted(maps.Keys(s.Allowlist)) {
		if distance := editDistance(name, known); distance < least {
			nearest, least = known, distance
		}
	}
	if nearest == "" && len(name) >= 4 {
		for _, known := range slices.Sorted(maps.Keys(s.Allowlist)) {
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

// Clone gives a report that can grow apart from r.
func (r *Report) Clone() *Report {
	return &Report{ignored: slices.Clone(r.ignored), reasons: slices.Clone(r.reasons), unnamed: r.unnamed, warnings: slices.Clone(r.warnings)}
}

// Ignored names the keys that had no effect.
func (r *Report) Ignored() []string { return r.ignored }

// Warnings explains those, and whatever else the caller should know.
func (r *Report) Warnings() []string { return slices.Concat(r.explanations(), r.warnings) }
