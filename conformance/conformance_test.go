package conformance_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/ortserve/ortserve/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func run(t *testing.T, target conformance.Target) *conformance.Report {
	t.Helper()
	report, err := conformance.Run(t.Context(), target)
	require.NoError(t, err)
	return report
}

func runOne(t *testing.T, target conformance.Target) conformance.Result {
	t.Helper()
	results := run(t, target).Results
	require.Len(t, results, 1)
	return results[0]
}

// withStatus maps the rules that ended so to their details.
func withStatus(report *conformance.Report, status conformance.Status) map[string]string {
	details := map[string]string{}
	for _, result := range report.Results {
		if result.Status == status {
			details[result.ID] = result.Detail
		}
	}
	return details
}

// assertAllPass also refuses a pass with a skipped part, which has a detail.
func assertAllPass(t *testing.T, report *conformance.Report) {
	t.Helper()
	require.NotEmpty(t, report.Results)
	for _, result := range report.Results {
		if result.Status != conformance.Pass || result.Detail != "" {
			t.Errorf("%s: %s: %s\n%s", result.ID, result.Status, result.Detail, result.Exchanges)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestSoundServerPassesEveryRule(t *testing.T) {
	t.Parallel()
	s := newFake("")
	target := s.start(t)
	target.Stress, target.Reload = true, "echo-fp64"
	report := run(t, target)
	assertAllPass(t, report)
	assert.Len(t, report.Results, len(faults))
	assert.Equal(t, []string{"fake 1.0", "pair", "writer"}, []string{report.Server, report.Model, report.TextModel})
	assert.False(t, s.unloaded["echo-fp64"], "the model is loaded again")
}

func TestMLServersStreamFormIsRead(t *testing.T) {
	s := newFake("")
	s.bareStream = true
	target := s.start(t)
	target.Rules = []string{"stream"}
	assertAllPass(t, run(t, target))
}

func TestEitherAddressIsEnough(t *testing.T) {
	both := newFake("").start(t)
	for _, target := range []conformance.Target{{HTTP: both.HTTP + "/v2/"}, {GRPC: both.GRPC}} {
		report := run(t, target)
		assert.Empty(t, withStatus(report, conformance.Fail))
		assert.Contains(t, withStatus(report, conformance.Pass), "data.datatypes")
		assert.Equal(t, "needs an address for REST and gRPC", withStatus(report, conformance.Skip)["parity.inference"])
	}
}

func TestDefaultRunIsHarmless(t *testing.T) {
	s := newFake("is wedged by nesting")
	report := run(t, s.start(t))
	assert.Empty(t, withStatus(report, conformance.Fail))
	assert.False(t, s.wedged)
	assert.Zero(t, s.controls, "loads and unloads")
	assert.LessOrEqual(t, s.largest, 2048, "elements in a tensor")
	for id, detail := range withStatus(report, conformance.Skip) {
		assert.Regexp(t, "--stress|--reload", detail, id)
	}
}

func TestServerWithOneOrdinaryModel(t *testing.T) {
	for _, name := range []string{"pair", "writer"} {
		s := newFake("")
		maps.DeleteFunc(s.models, func(other string, _ fakeModel) bool { return other != name })
		target := s.start(t)
		target.Rules = []string{"required", "recommended"}
		report := run(t, target)
		assert.Equal(t, name, report.Model)
		assert.Empty(t, withStatus(report, conformance.Fail))
		assert.Contains(t, withStatus(report, conformance.Pass), "infer.id")
		assert.Contains(t, withStatus(report, conformance.Skip)["data.datatypes"], "echo models")
	}
}

func TestRefusalsProveNothingWhenGoodRequestsFailToo(t *testing.T) {
	target := newFake("cannot infer").start(t)
	target.Rules = []string{"error.element-count"}
	result := runOne(t, target)
	assert.Equal(t, conformance.Skip, result.Status)
	assert.Contains(t, result.Detail, "does not answer a plain request")
}

func TestHonestNotReadyIsNoFailure(t *testing.T) {
	sound := newFake("has a broken model").handler()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v2/health/ready" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		sound.ServeHTTP(w, r)
	})
	assert.Equal(t, conformance.Skip, runOne(t, conformance.Target{HTTP: url, Rules: []string{"health.ready"}}).Status)
}

func TestSample(t *testing.T) {
	target := newFake("").start(t)
	target.Model, target.Rules = "pair", []string{"infer", "rest", "grpc", "parity", "binary"}
	target.Sample = []byte("\ufeff" + `{"parameters": {"top": 3, "list": [1]},
		"inputs": [{"name": "INPUT0", "datatype": "FP32", "shape": [2, 4], "data": [[5.1, 3.5, 1.4, 0.2], [1, 2, 3, 4]]}]}`)
	report := run(t, target)
	assertAllPass(t, report)
	assert.Contains(t, report.Results[0].Exchanges[0].Request, "5.1")
}

func TestRunCannotStart(t *testing.T) {
	sound := newFake("").start(t)
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	sample := func(body string) conformance.Target {
		return conformance.Target{HTTP: sound.HTTP, Model: "pair", Sample: []byte(body)}
	}
	hangs := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for words, target := range map[string]conformance.Target{
		"give --http URL":                   {},
		"over REST":                         {HTTP: closed.URL},
		"over gRPC":                         {HTTP: sound.HTTP, GRPC: closed.Listener.Addr().String()},
		"Timeout":                           {HTTP: hangs, Timeout: 50 * time.Millisecond},
		"--http must be":                    {HTTP: "ftp://localhost"},
		"--grpc must be":                    {GRPC: sound.HTTP},
		"name one with --model":             {HTTP: serve(t, http.NotFound)},
		`no rule, group or level is called`: {HTTP: sound.HTTP, Rules: []string{"helth"}},
		"--sample needs --model":            {HTTP: sound.HTTP, Sample: []byte("{}")},
		"the sample is not valid JSON":      sample("{"),
		`the sample has no "inputs"`:        sample("{}"),
		"input 0 needs a name":              sample(`{"inputs": [{"name": "x"}]}`),
		"is INT8, but its element 0 is 300": sample(`{"inputs": [{"name": "x", "datatype": "INT8", "shape": [1], "data": [300]}]}`),
	} {
		assert.ErrorContains(t, conformance.Check(t.Context(), target), words)
	}
}

func TestMissingModelFails(t *testing.T) {
	target := newFake("").start(t)
	target.Model, target.Rules = "pear", []string{"required"}
	assert.ErrorContains(t, conformance.Check(t.Context(), target), "metadata.model: REST: HTTP 404")
}

func TestCheckFailsOnlyForRequiredRules(t *testing.T) {
	rules := []string{"infer", "rest"}
	target := newFake("writes nulls").start(t)
	target.Rules = rules
	require.NoError(t, conformance.Check(t.Context(), target))
	target = newFake("drops the id").start(t)
	target.Rules = rules
	err := conformance.Check(t.Context(), target)
	assert.ErrorContains(t, err, "infer.id: REST, gRPC: ")
	assert.ErrorContains(t, err, "infer.id-any-string: ")
}

func TestServerThatDiesEndsTheRun(t *testing.T) {
	sound := newFake("").handler()
	var dead atomic.Bool
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength < 0 || dead.Load() {
			dead.Store(true)
			panic(http.ErrAbortHandler)
		}
		sound.ServeHTTP(w, r)
	})
	report, err := conformance.Run(t.Context(), conformance.Target{HTTP: url})
	require.ErrorContains(t, err, "stopped answering during rule rest.chunked")
	assert.Equal(t, "rest.chunked", report.Results[len(report.Results)-1].ID)
}

func TestInterruptLoadsTheModelAgain(t *testing.T) {
	s := newFake("")
	sound := s.handler()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		sound.ServeHTTP(w, r)
		if strings.HasSuffix(r.URL.Path, "/unload") {
			interrupt()
		}
	})
	_, err := conformance.Run(ctx, conformance.Target{HTTP: url, Reload: "pair", Rules: []string{"repository.unload"}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, map[string]bool{"pair": false}, s.unloaded)
}

// Whatever a server says, the suite reports it and does not crash.
func TestNonsenseReplies(t *testing.T) {
	tensor := `{"name": "OUTPUT0", "datatype": "FP32", "shape": [1, 2], "data": [{}, "x"], "parameters": {"binary_data_size": -1}}`
	for _, body := range []string{
		"", "null", "[]", "<html>", `{"outputs": [null], "inputs": [7], "model_stats": [[]]}`,
		`{"inputs": [{"name": "x", "datatype": "FP32", "shape": [99999999999, 99999999999]}]}`,
		`{"inputs": [{"name": "x", "datatype": "FP32", "shape": [0]}], "outputs": [{"name": "output", "data": ["[]"]}]}`,
		fmt.Sprintf(`{"inputs": [%s], "outputs": [%[1]s]}`, tensor),
	} {
		url := serve(t, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, body)
		})
		assert.NotEmpty(t, withStatus(run(t, conformance.Target{HTTP: url, Model: "m", TextModel: "t"}), conformance.Fail), body)
	}
}

func TestHeadersAndTLS(t *testing.T) {
	const token = "Bearer s3cret"
	s := newFake("")
	sound := s.handler()
	web := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != token || r.Host != "example.com" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		sound.ServeHTTP(w, r)
	}))
	defer web.Close()
	target := s.start(t, grpc.Creds(credentials.NewServerTLSFromCert(&web.TLS.Certificates[0])),
		grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if md, _ := metadata.FromIncomingContext(ctx); fmt.Sprint(md["authorization"], md[":authority"]) != "["+token+"] [example.com]" {
				return nil, status.Error(codes.Unauthenticated, "no token")
			}
			return next(ctx, req)
		}))
	target.HTTP, target.Rules = web.URL, []string{"infer"}
	require.ErrorContains(t, conformance.Check(t.Context(), target), "certificate")

	target.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	target.TLS.RootCAs.AddCert(web.Certificate())
	require.ErrorContains(t, conformance.Check(t.Context(), target), "pass credentials with --header")

	target.Header = http.Header{"authorization": {token}, "Host": {"example.com"}}
	assertAllPass(t, run(t, target))
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) })
	assert.Contains(t, runOne(t, conformance.Target{HTTP: url, Rules: []string{"health.live"}}).Detail, "HTTP 302")
}

func TestEvidenceIsBoundedAndHoldsNoSecrets(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "session=from-the-server")
		w.WriteHeader(http.StatusInternalServerError)
		fmt.Fprint(w, "\x1b[2J\xff", r.Header["Authorization"], r.Header["X-Api-Key"], strings.Repeat("long ", 100_000))
	})
	report := run(t, conformance.Target{
		HTTP: strings.Replace(url, "//", "//ann:hunter2@", 1), Header: http.Header{"X-Api-Key": {"k3y"}}, Rules: []string{"health.live"},
	})
	evidence := fmt.Sprint(report)
	assert.Contains(t, evidence, "[redacted]")
	assert.Less(t, len(evidence), 4096)
	// The third is the first two in base64.
	for _, hidden := range []string{"ann:", "hunter2", "YW5uOmh1bnRlcjI", "k3y", "from-the-server", "\x1b", "\xff"} {
		assert.NotContains(t, evidence, hidden)
	}
}

func TestRules(t *testing.T) {
	rules, err := conformance.Rules()
	require.NoError(t, err)
	texts := map[string]bool{}
	for _, rule := range rules {
		assert.Regexp(t, `^[a-z]+\.[a-z0-9-]+$`, rule.ID)
		assert.NotContains(t, texts, rule.Text, rule.ID)
		texts[rule.Text] = true
		if rule.Level == conformance.Required {
			assert.Regexp(t, "^(OIP|JSON)", rule.Source, "%s is required, so the specification must say so", rule.ID)
		}
	}
	selected, err := conformance.Rules("parity", "health.live")
	require.NoError(t, err)
	assert.Len(t, selected, 5)
}

func TestDocsListEveryRule(t *testing.T) {
	page, err := os.ReadFile("../docs/reference/conformance-rules.md")
	require.NoError(t, err)
	rules, err := conformance.Rules()
	require.NoError(t, err)
	for _, rule := range rules {
		row := fmt.Sprintf("| `%s` | %s | %s | %s |", rule.ID, rule.Level, rule.Text, rule.Source)
		assert.True(t, bytes.Contains(page, []byte(row)), "conformance/peers/run would add: %s", row)
	}
}
