package main

import (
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
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/findings"
	"github.com/ortserve/ortserve/conformance"
)

type conformanceFlags struct {
	target                    conformance.Target
	sample, format            string
	headers                   []string
	caFile, certFile, keyFile string
	insecure, list, strict    bool
}

func newConformanceCommand() *cobra.Command {
	var f conformanceFlags
	cmd := &cobra.Command{
		Use:   "conformance",
		Short: "Check any V2 server against the protocol",
		Long: `Check any server of the Open Inference Protocol (V2) from outside, over REST, gRPC or both.

By default it only reads and sends small inference requests, some of them invalid.
The datatype rules need the echo models of examples/models, and are skipped without them.
It exits with status 1 when a required rule fails or the server cannot be reached.`,
		Example: `  ortserve conformance --http http://localhost:8080 --grpc localhost:8081
  ortserve conformance --http https://models.example.com -H "Authorization: Bearer $TOKEN" --model iris
  ortserve conformance --grpc localhost:8001 --model resnet --sample request.json --format junit > report.xml
  ortserve conformance --http localhost:8080 --text-model gpt2 --rule generation,stream
  ortserve conformance --list`,
		Args: wantArguments(0, "the server's addresses as flags"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.list {
				return f.listRules(cmd.OutOrStdout())
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.target.HTTP, "http", "", "`URL` of the REST server")
	flags.StringVar(&f.target.GRPC, "grpc", "", "`ADDR` of the gRPC server: host:port, or grpcs://host:port for TLS")
	flags.StringVar(&f.target.Model, "model", "", "`NAME` of the model to call (default: one that the server lists)")
	flags.StringVar(&f.sample, "sample", "", "`FILE` with a JSON request that --model accepts (default: made up from metadata)")
	flags.StringVar(&f.target.TextModel, "text-model", "", "`NAME` of a text-generation model (default: recognized by its metadata)")
	flags.StringSliceVar(&f.target.Rules, "rule", nil, "run only these `RULES`: ids, groups or levels")
	flags.BoolVar(&f.list, "list", false, "list the rules and exit")
	flags.StringVar(&f.format, "format", "text", "`FORMAT` of the report: text, json or junit")
	flags.BoolVar(&f.strict, "strict", false, "exit with status 1 when a rule of any level fails")
	flags.BoolVar(&f.target.Stress, "stress", false, "also send large bodies and inputs that can crash a fragile server")
	flags.StringVar(&f.target.Reload, "reload", "", "also unload and load the model `NAME`")
	flags.DurationVar(&f.target.Timeout, "timeout", 30*time.Second, "limit for each call")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "`HEADER` for every request, as \"Name: value\"; may be repeated")
	flags.StringVar(&f.caFile, "tls-ca", "", "PEM `FILE` of the authorities to trust, in place of the system's")
	flags.StringVar(&f.certFile, "tls-cert", "", "PEM `FILE` of a client certificate")
	flags.StringVar(&f.keyFile, "tls-key", "", "PEM `FILE` of that certificate's key")
	flags.BoolVar(&f.insecure, "tls-insecure", false, "use TLS without verifying the server's certificate")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (f *conformanceFlags) run(cmd *cobra.Command) error {
	write, ok := map[string]func(io.Writer, *conformance.Report) error{
		"text":  findings.WriteText,
		"json":  findings.WriteJSON,
		"junit": findings.WriteJUnit,
	}[f.format]
	if !ok {
		return fmt.Errorf("--format is %q: use text, json or junit", f.format)
	}
	target, err := f.readTarget()
	if err != nil {
		return err
	}
	report, err := conformance.Run(cmd.Context(), target)
	if report == nil {
		return err
	}
	if err := errors.Join(err, write(cmd.OutOrStdout(), report)); err != nil {
		return err
	}
	var failed []string
	for _, result := range report.Results {
		if result.Status == conformance.Fail && (f.strict || result.Level == conformance.Required) {
			failed = append(failed, result.ID)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("the server fails %s", strings.Join(failed, ", "))
	}
	return nil
}

func (f *conformanceFlags) readTarget() (conformance.Target, error) {
	target := f.target
	if target.Timeout <= 0 {
		return target, fmt.Errorf("--timeout is %s: it must be positive", target.Timeout)
	}
	target.Header = http.Header{}
	for i, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			// It may hold a secret, so it is not quoted.
			return target, fmt.Errorf(`--header number %d is not of the form "Name: value"`, i+1)
		}
		target.Header.Add(name, strings.TrimSpace(value))
	}
	var err error
	if f.sample != "" {
		if target.Sample, err = os.ReadFile(f.sample); err != nil {
			return target, fmt.Errorf("--sample: %w", err)
		}
		if len(target.Sample) == 0 {
			return target, fmt.Errorf("--sample: %s is empty", f.sample)
		}
	}
	if f.caFile != "" || f.certFile != "" || f.insecure {
		target.TLS, err = f.readTLS()
	}
	return target, err
}

func (f *conformanceFlags) readTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: f.insecure}
	if f.caFile != "" {
		authorities, err := os.ReadFile(f.caFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("--tls-ca: %s holds no PEM certificate", f.caFile)
		}
	}
	if f.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (f *conformanceFlags) listRules(w io.Writer) error {
	rules, err := conformance.Rules(f.target.Rules...)
	if err != nil {
		return err
	}
	switch f.format {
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
		return fmt.Errorf("--format is %q: with --list, use text or json", f.format)
	}
}
