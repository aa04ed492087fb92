package conformance

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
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

// Err joins the failures of required rules.
func (r *Report) Err() error {
	var failures []error
	for _, result := range r.Results {
		if result.Status == Fail && result.Level == Required {
			failures = append(failures, fmt.Errorf("%s: %s", result.ID, result.Detail))
		}
	}
	return errors.Join(failures...)
}

// WriteText writes a line for each rule, the evidence for each failure, and totals.
func (r *Report) WriteText(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "server: %s\n", r.Server)
	if r.Model != "" {
		fmt.Fprintf(&b, "model: %s\n", r.Model)
	}
	if r.TextModel != "" {
		fmt.Fprintf(&b, "text model: %s\n", r.TextModel)
	}
	b.WriteString("\n")
	counts := map[Level]map[Status]int{Required: {}, Recommended: {}, Extension: {}}
	for _, result := range r.Results {
		if count := counts[result.Level]; count != nil {
			count[result.Status]++
		}
		status, detail := string(result.Status), result.Detail
		if result.Status == Fail {
			status = "FAIL"
			detail = fmt.Sprintf("%s (%s)\n%s\n%s", result.Text, result.Source, result.Detail, result.transcript())
		}
		fmt.Fprintf(&b, "%s  %-11s  %s\n%s", status, result.Level, result.ID, indent("      ", detail))
	}
	b.WriteString("\n")
	for _, level := range []Level{Required, Recommended, Extension} {
		fmt.Fprintf(&b, "%-12s %3d passed, %d failed, %d skipped\n", level+":", counts[level][Pass], counts[level][Fail], counts[level][Skip])
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func (r Result) transcript() string {
	var b strings.Builder
	for _, exchange := range r.Exchanges {
		b.WriteString(indent("> ", exchange.Request) + indent("< ", exchange.Reply))
	}
	return b.String()
}

func indent(prefix, text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		b.WriteString(prefix + strings.TrimSuffix(line, "\n") + "\n")
	}
	return b.String()
}

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	Classname string        `xml:"classname,attr"`
	Failure   *junitMessage `xml:"failure"`
	Skipped   *junitMessage `xml:"skipped"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteJUnit writes JUnit XML, with a test suite for each level.
func (r *Report) WriteJUnit(w io.Writer) error {
	document := struct {
		XMLName xml.Name     `xml:"testsuites"`
		Name    string       `xml:"name,attr"`
		Suites  []junitSuite `xml:"testsuite"`
	}{Name: r.Server}
	for _, level := range []Level{Required, Recommended, Extension} {
		suite := junitSuite{Name: string(level)}
		for _, result := range r.Results {
			if result.Level != level {
				continue
			}
			c := junitCase{Name: result.ID, Classname: string(level) + "." + result.group(), Output: result.transcript()}
			switch result.Status {
			case Fail:
				c.Failure = &junitMessage{result.Detail, fmt.Sprintf("%s (%s)", result.Text, result.Source)}
				suite.Failures++
			case Skip:
				c.Skipped = &junitMessage{Message: result.Detail}
				suite.Skipped++
			}
			suite.Tests, suite.Cases = suite.Tests+1, append(suite.Cases, c)
		}
		document.Suites = append(document.Suites, suite)
	}
	data, err := xml.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, data)
	return err
}
