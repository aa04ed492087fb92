package client

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/ortserve/ortserve/conformance"
)

var levels = []conformance.Level{conformance.Required, conformance.Recommended, conformance.Extension}

// writeText writes a line for each rule, the evidence for each failure, and totals.
func writeText(w io.Writer, r *conformance.Report) error {
	var b strings.Builder
	fmt.Fprintf(&b, "server: %s\n", r.Server)
	if r.Model != "" {
		fmt.Fprintf(&b, "model: %s\n", r.Model)
	}
	if r.TextModel != "" {
		fmt.Fprintf(&b, "text model: %s\n", r.TextModel)
	}
	b.WriteString("\n")
	type outcome struct {
		conformance.Level
		conformance.Status
	}
	counts := map[outcome]int{}
	for _, result := range r.Results {
		counts[outcome{result.Level, result.Status}]++
		status, detail := string(result.Status), result.Detail
		if result.Status == conformance.Fail {
			status = "FAIL"
			detail = fmt.Sprintf("%s (%s)\n%s\n%s", result.Text, result.Source, result.Detail, transcript(result))
		}
		fmt.Fprintf(&b, "%s  %-11s  %s\n%s", status, result.Level, result.ID, indent("      ", detail))
	}
	b.WriteString("\n")
	for _, level := range levels {
		fmt.Fprintf(&b, "%-12s %3d passed, %d failed, %d skipped\n", level+":",
			counts[outcome{level, conformance.Pass}], counts[outcome{level, conformance.Fail}], counts[outcome{level, conformance.Skip}])
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func transcript(r conformance.Result) string {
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

// writeJSON writes the whole report.
func writeJSON(w io.Writer, r *conformance.Report) error {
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

// writeJUnit writes JUnit XML, with a test suite for each level.
func writeJUnit(w io.Writer, r *conformance.Report) error {
	document := struct {
		XMLName xml.Name     `xml:"testsuites"`
		Name    string       `xml:"name,attr"`
		Suites  []junitSuite `xml:"testsuite"`
	}{Name: r.Server}
	for _, level := range levels {
		suite := junitSuite{Name: string(level)}
		for _, result := range r.Results {
			if result.Level != level {
				continue
			}
			group, _, _ := strings.Cut(result.ID, ".")
			c := junitCase{Name: result.ID, Classname: string(level) + "." + group, Output: transcript(result)}
			switch result.Status {
			case conformance.Fail:
				c.Failure = &junitMessage{result.Detail, fmt.Sprintf("%s (%s)", result.Text, result.Source)}
				suite.Failures++
			case conformance.Skip:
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
