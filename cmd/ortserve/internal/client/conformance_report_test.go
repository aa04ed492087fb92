package client

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/conformance"
)

func TestFormats(t *testing.T) {
	rules, err := conformance.Rules("health.live", "infer.id", "grpc.health")
	require.NoError(t, err)
	report := &conformance.Report{Server: "fake 1.0", Results: []conformance.Result{
		{Rule: rules[0], Status: conformance.Pass},
		{Rule: rules[1], Status: conformance.Fail, Detail: "REST: no id", Exchanges: []conformance.Exchange{{Request: "POST /v2/models/pair/infer\n{}", Reply: "200 OK"}}},
		{Rule: rules[2], Status: conformance.Skip, Detail: "needs an address for gRPC"},
	}}

	var out bytes.Buffer
	require.NoError(t, writeText(&out, report))
	for _, line := range []string{
		"pass  required     health.live\n",
		"FAIL  required     infer.id\n      The reply carries the request's id. (OIP: Inference Request)\n",
		"      > POST /v2/models/pair/infer\n",
		"      < 200 OK\n",
		"skip  extension    grpc.health\n      needs an address for gRPC\n",
		"required:      1 passed, 1 failed, 0 skipped\n",
	} {
		assert.Contains(t, out.String(), line)
	}

	out.Reset()
	require.NoError(t, writeJSON(&out, report))
	var decoded conformance.Report
	require.NoError(t, json.Unmarshal(out.Bytes(), &decoded))
	assert.Equal(t, *report, decoded)

	out.Reset()
	require.NoError(t, writeJUnit(&out, report))
	var junit struct {
		Suites []struct {
			Tests    int        `xml:"tests,attr"`
			Failures int        `xml:"failures,attr"`
			Failed   []struct{} `xml:"testcase>failure"`
			Skipped  []struct{} `xml:"testcase>skipped"`
		} `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal(out.Bytes(), &junit))
	assert.Equal(t, "[{2 1 [{}] []} {0 0 [] []} {1 0 [] [{}]}]", fmt.Sprint(junit.Suites))
}
