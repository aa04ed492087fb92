// Package conformance checks any server of the Open Inference Protocol
// (KServe V2) from outside, over REST, gRPC or both.
//
// By default it only reads and sends small inference requests, some of them
// invalid. Rules that could disturb other callers run only when
// [Target.Stress] or [Target.Reload] asks for them.
package conformance

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// Target is a server and what may be done to it.
type Target struct {
	// HTTP is the URL that /v2 hangs from, and GRPC is host:port, or
	// grpcs://host:port for TLS. Either may be empty.
	HTTP string
	GRPC string
	// Header goes with every request, and its values appear in no report.
	// Host sets the HTTP host and the gRPC authority.
	Header http.Header
	// TLS configures https:// and grpcs:// addresses. When it is set, an
	// address with no scheme uses TLS too.
	TLS *tls.Config
	// Timeout bounds each call. Zero means 30 seconds.
	Timeout time.Duration

	// Model is the model to call. When it is empty, one is chosen from those
	// that the server lists.
	Model string
	// Sample is a JSON inference request that Model accepts. When it is empty,
	// one is made up from the model's metadata.
	Sample []byte
	// TextModel is a text-generation model. When it is empty, one is
	// recognized by its metadata.
	TextModel string

	// Stress allows large bodies and the inputs that crash fragile servers.
	Stress bool
	// Reload names a model that may be unloaded and loaded again.
	Reload string
	// Rules selects rules by id ("infer.id"), group ("infer") or level
	// ("required"). Empty means all.
	Rules []string
}

// Level says how firmly a rule binds.
type Level string

// The levels.
const (
	// Required rules come from the specification's own words or schemas.
	Required Level = "required"
	// Recommended rules cover what it leaves open but clients depend on.
	Recommended Level = "recommended"
	// Extension rules cover features that a server need not have.
	Extension Level = "extension"
)

// Rule is one thing that a server should do.
type Rule struct {
	// ID is "group.name", and keeps its meaning from release to release.
	ID    string `json:"id"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Source is the document or client that the rule comes from.
	Source string `json:"source"`
}

func (r Rule) group() string {
	group, _, _ := strings.Cut(r.ID, ".")
	return group
}

// Rules lists rules in the order they run. Selectors are as in [Target.Rules].
func Rules(selectors ...string) ([]Rule, error) {
	checks, err := selectChecks(selectors)
	var rules []Rule
	for _, c := range checks {
		rules = append(rules, c.Rule)
	}
	return rules, err
}

// Check runs the rules and returns every required failure in one error.
func Check(ctx context.Context, target Target) error {
	report, err := Run(ctx, target)
	if err != nil {
		return err
	}
	return report.requiredFailures()
}

// Run runs the rules. A broken rule is in the report and is no error. The
// error says that the run could not start, or, with the report so far, that it
// could not finish.
func Run(ctx context.Context, target Target) (*Report, error) {
	checks, err := selectChecks(target.Rules)
	if err != nil {
		return nil, err
	}
	s, err := openSession(target)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if err := s.reach(ctx); err != nil {
		return nil, err
	}
	if err := s.discover(ctx); err != nil {
		return nil, err
	}
	report := &Report{Server: s.server, Model: s.log.Clean(s.Model, detailBytes), TextModel: s.log.Clean(s.TextModel, detailBytes)}
	for _, c := range checks {
		result := s.run(ctx, c)
		if err := ctx.Err(); err != nil {
			return report, err
		}
		report.Results = append(report.Results, result)
		if result.Status == Pass {
			continue
		}
		if err := s.reach(ctx); err != nil {
			return report, fmt.Errorf("the server stopped answering during rule %s: %w", c.ID, err)
		}
	}
	return report, nil
}

func selectChecks(selectors []string) ([]check, error) {
	// The rules that can disturb a server come last, where they spoil no others.
	checks := slices.Concat(
		healthChecks(), metadataChecks(), inferChecks(), restChecks(), grpcChecks(), dataChecks(), errorChecks(),
		parityChecks(), concurrentChecks(), binaryChecks(), compressionChecks(), classificationChecks(),
		inspectionChecks(), streamChecks(), generateChecks(), generationChecks(), repositoryChecks(), survivalChecks(),
	)
	if len(selectors) == 0 {
		return checks, nil
	}
	for _, selector := range selectors {
		if !slices.ContainsFunc(checks, func(c check) bool { return c.matches(selector) }) {
			return nil, fmt.Errorf("no rule, group or level is called %q: ortserve conformance --list shows them", selector)
		}
	}
	return slices.DeleteFunc(checks, func(c check) bool { return !slices.ContainsFunc(selectors, c.matches) }), nil
}

func (r Rule) matches(selector string) bool {
	return selector == r.ID || selector == r.group() || selector == string(r.Level)
}
