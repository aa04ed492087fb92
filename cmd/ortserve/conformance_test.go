package main

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/conformance"
)

func runConformance(t *testing.T, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	command := newConformanceCommand()
	command.SilenceUsage = true // As the root command has it.
	command.SetOut(&out)
	command.SetErr(io.Discard)
	command.SetArgs(args)
	err := command.ExecuteContext(t.Context())
	return out.String(), err
}

// answerAllWithNothing passes health.live, and fails health.unknown-model
// (required) and health.body (recommended).
func answerAllWithNothing(http.ResponseWriter, *http.Request) {}

func TestConformanceExitStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(answerAllWithNothing))
	defer server.Close()

	out, err := runConformance(t, "--http", server.URL, "--rule", "health.live,health.body")
	require.NoError(t, err)
	assert.Contains(t, out, "FAIL  recommended  health.body")

	_, err = runConformance(t, "--http", server.URL, "--rule", "health.live,health.body", "--strict")
	require.EqualError(t, err, "the server fails health.body")

	out, err = runConformance(t, "--http", server.URL, "--rule", "health", "--format", "junit")
	require.EqualError(t, err, "the server fails health.unknown-model")
	assert.Contains(t, out, `<testcase name="health.unknown-model" classname="required.health">`)

	server.Close()
	out, err = runConformance(t, "--http", server.URL)
	require.ErrorContains(t, err, "cannot reach "+server.URL)
	assert.Empty(t, out)
}

func TestConformanceSendsHeadersAndSampleOverTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Header.Get("X-Tenant") == "a, b: c" && bytes.Contains(body, []byte("from the sample")) {
			_, _ = io.WriteString(w, `{"outputs": [{"name": "y"}]}`)
		}
	}))
	defer server.Close()
	authority, sample := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "sample.json")
	require.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	require.NoError(t, os.WriteFile(sample, []byte(`{"inputs": [{"name": "x", "datatype": "BYTES", "shape": [1], "data": ["from the sample"]}]}`), 0o600))

	for _, trust := range []string{"--tls-ca=" + authority, "--tls-insecure"} {
		out, err := runConformance(t, "--http", server.Listener.Addr().String(), trust, "-H", "X-Tenant: a, b: c",
			"--model", "m", "--sample", sample, "--rule", "infer.plain", "--format", "json")
		require.NoError(t, err)
		var report conformance.Report
		require.NoError(t, json.Unmarshal([]byte(out), &report))
		assert.Equal(t, conformance.Pass, report.Results[0].Status)
	}
}

func TestConformanceList(t *testing.T) {
	out, err := runConformance(t, "--list", "--rule", "infer.id")
	require.NoError(t, err)
	assert.Equal(t, "infer.id  required  The reply carries the request's id. (OIP: Inference Request)\n", out)

	out, err = runConformance(t, "--list", "--format", "json")
	require.NoError(t, err)
	var rules []conformance.Rule
	require.NoError(t, json.Unmarshal([]byte(out), &rules))
	assert.GreaterOrEqual(t, len(rules), 60)
}

func TestConformanceRefusesBadFlags(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "empty")
	require.NoError(t, os.WriteFile(empty, nil, 0o600))
	for words, args := range map[string][]string{
		"give --http URL":                      {"--model", "m"},
		"use text, json or junit":              {"--format", "yaml"},
		"with --list, use text or json":        {"--list", "--format", "junit"},
		"--header number 1 is not":             {"-H", "Bearer s3cret"},
		"--sample: open":                       {"--sample", empty + "-missing"},
		"is empty":                             {"--sample", empty},
		"holds no PEM certificate":             {"--tls-ca", empty},
		"missing [tls-key]":                    {"--tls-cert", empty},
		"--tls-cert and --tls-key":             {"--tls-cert", empty, "--tls-key", empty},
		"--timeout is 0s: it must be positive": {"--timeout", "0"},
	} {
		_, err := runConformance(t, args...)
		require.ErrorContains(t, err, words)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
