package params

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/nearmiss"
	v2 "github.com/ortserve/ortserve/v2"
)

// Report is what a reply tells its caller about the request.
type Report struct {
	Names codecs.Names

	ignored []string
	// reasons explains ignored, name by name.
	reasons []string
	// unnamed counts the ignored keys past quote.MaxNames.
	unnamed  int
	warnings []string
	// refusal is for the first ignored key that would change the answer.
	refusal error
}

// Warn adds a warning in the caller's names, unless it is there already.
func (r *Report) Warn(format string, args ...any) {
	if warning := r.Names.Sprintf(format, args...); !slices.Contains(r.warnings, warning) {
		r.warnings = append(r.warnings, warning)
	}
}

// Ignore records a key that is not on the allowlist, or not in a place for
// parameters. If that would change the answer, [Report.Refusal] says so.
func (r *Report) Ignore(arg codecs.Argument, s *Scope) {
	name := quote.Name(arg.Name)
	switch {
	case r.refusal != nil:
		return
	case s.Allowlist[name] != nil && arg.Value != nil:
		reason, _ := s.whyIgnored(name)
		r.refusal = v2.Errorf(v2.Invalid, "%s", reason)
	default:
		r.refusal = s.refusalOf(arg)
	}
	switch {
	case slices.Contains(r.ignored, name):
	case len(r.ignored) == quote.MaxNames: // The search for slips is too slow for any number of keys.
		r.unnamed++
	default:
		reason, isSlip := s.whyIgnored(name)
		if r.ignored, r.reasons = append(r.ignored, name), append(r.reasons, reason); isSlip {
			r.refusal = v2.Errorf(v2.Invalid, "%s; correct or remove it", reason)
		}
	}
}

func (r *Report) explanations() []string {
	if r.unnamed > 0 {
		return append(slices.Clone(r.reasons), fmt.Sprintf("and %d more unknown parameters", r.unnamed))
	}
	return r.reasons
}

// Refusal is the error for the keys that were ignored, or nil. Unless strict,
// those that cannot change the answer pass.
func (r *Report) Refusal(strict bool) error {
	if r.refusal != nil || !strict || len(r.ignored) == 0 {
		return r.refusal
	}
	return v2.Errorf(v2.Invalid, "%s; this model has strict_parameters set", strings.Join(r.explanations(), "; "))
}

// whyIgnored also says whether the name is a slip for another.
func (s *Scope) whyIgnored(name string) (reason string, isSlip bool) {
	switch {
	case s.Allowlist[name] != nil:
		return fmt.Sprintf("misplaced parameter %q (put it in the request's parameters)", name), false
	case s.Refuses(name):
		return fmt.Sprintf("parameter %q is not supported, but this value of it changes nothing", name), false
	case slices.ContainsFunc(Table, func(p Parameter) bool { return slices.Contains(p.Spellings(), name) }):
		return fmt.Sprintf("parameter %q does not apply to this model's task, %s", name, s.task), false
	}
	if meant := nearmiss.Of(name, s.names); meant != "" && !slices.Contains(lookalikes, name) {
		return fmt.Sprintf("unknown parameter %q (did you mean %s?)", name, meant), true
	}
	return fmt.Sprintf("unknown parameter %q", name), false
}

// Ignored names the keys that had no effect.
func (r *Report) Ignored() []string { return r.ignored }

// Warnings explains those, and whatever else the caller should know.
func (r *Report) Warnings() []string { return slices.Concat(r.explanations(), r.warnings) }
