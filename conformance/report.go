package conformance

import (
	"errors"
	"fmt"
)

// Status is the outcome of a rule.
type Status string

// The outcomes. A rule is skipped when it does not apply, such as when the
// server lacks the extension or the model that it needs.
const (
	Pass Status = "pass"
	Fail Status = "fail"
	Skip Status = "skip"
)

// Report is the outcome of a run.
type Report struct {
	// Server is the name and version that the server gave.
	Server    string   `json:"server"`
	Model     string   `json:"model,omitempty"`
	TextModel string   `json:"text_model,omitempty"`
	Results   []Result `json:"results"`
}

// Result is the outcome of one rule over every transport that it applies to.
type Result struct {
	Rule
	Status Status `json:"status"`
	// Detail has a line for each part that failed or, if none did, for each
	// part that was skipped.
	Detail string `json:"detail,omitempty"`
	// Exchanges are the last few before each failure, or before the end.
	Exchanges []Exchange `json:"exchanges,omitempty"`
}

// Exchange is a request and its reply, each cut to about a kilobyte.
type Exchange struct {
	Request string `json:"request"`
	Reply   string `json:"reply"`
}

func (r *Report) requiredFailures() error {
	var failures []error
	for _, result := range r.Results {
		if result.Status == Fail && result.Level == Required {
			failures = append(failures, fmt.Errorf("%s: %s", result.ID, result.Detail))
		}
	}
	return errors.Join(failures...)
}
