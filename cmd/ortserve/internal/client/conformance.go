package client

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/net/http/httpguts"

	"github.com/ortserve/ortserve/conformance"
)

// Conformance is the conformance command.
type Conformance struct {
	Target             conformance.Target
	SampleFile, Format string
	// Headers are written "Name: value".
	Headers                   []string
	CAFile, CertFile, KeyFile string
	Insecure, List, Strict    bool
}

// Run prints the report, and fails if the server does.
func (c *Conformance) Run(ctx context.Context, out io.Writer) error {
	if c.List {
		return c.listRules(out)
	}
	write, ok := map[string]func(io.Writer, *conformance.Report) error{
		"text":  writeText,
		"json":  writeJSON,
		"junit": writeJUnit,
	}[c.Format]
	if !ok {
		return fmt.Errorf("--format is %q: use text, json or junit", c.Format)
	}
	target, err := c.readTarget()
	if err != nil {
		return err
	}
	report, err := conformance.Run(ctx, target)
	if report == nil {
		return err
	}
	if err := errors.Join(err, write(out, report)); err != nil {
		return err
	}
	var failed []string
	for _, result := range report.Results {
		if result.Status == conformance.Fail && (c.Strict || result.Level == conformance.Required) {
			failed = append(failed, result.ID)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("the server fails %s", strings.Join(failed, ", "))
	}
	return nil
}

func (c *Conformance) readTarget() (conformance.Target, error) {
	target := c.Target
	if target.Timeout <= 0 {
		return target, fmt.Errorf("--timeout is %s: it must be positive", target.Timeout)
	}
	target.Header = http.Header{}
	for i, header := range c.Headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// It may hold a secret, so it is not quoted.
			return target, fmt.Errorf(`--header number %d is not of the form "Name: value"`, i+1)
		}
		target.Header.Add(name, strings.TrimSpace(value))
	}
	var err error
	if c.SampleFile != "" {
		if target.Sample, err = os.ReadFile(c.SampleFile); err != nil {
			return target, fmt.Errorf("--sample: %w", err)
		}
		if len(target.Sample) == 0 {
			return target, fmt.Errorf("--sample: %s is empty", c.SampleFile)
		}
	}
	if c.CAFile != "" || c.CertFile != "" || c.Insecure {
		target.TLS, err = c.readTLS()
	}
	return target, err
}

func (c *Conformance) readTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: c.Insecure}
	if c.CAFile != "" {
		authorities, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" {
		certificate, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (c *Conformance) listRules(w io.Writer) error {
	rules, err := conformance.Rules(c.Target.Rules...)
	if err != nil {
		return err
	}
	switch c.Format {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(rules)
	case "text":
		table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		for _, rule := range rules {
			fmt.Fprintf(table, "%s\t%s\t%s (%s)\n", rule.ID, rule.Level, rule.Text, rule.Source)
		}
		return table.Flush()
	default:
		return fmt.Errorf("--format is %q: with --list, use text or json", c.Format)
	}
}
