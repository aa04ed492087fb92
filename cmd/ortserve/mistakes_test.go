package main

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// runInProcess returns all that a command line prints, and its error.
func runInProcess(t *testing.T, line string) (string, error) {
	var printed strings.Builder
	root := newRootCommand()
	root.SetOut(&printed)
	root.SetErr(&printed)
	root.SetArgs(append([]string{}, strings.Fields(line)...))
	err := root.ExecuteContext(t.Context())
	return printed.String(), err
}

func TestAMistakeIsAnsweredWithItsFix(t *testing.T) {
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())

	for line, want := range map[string]string{
		"serv":                        "did you mean serve?",
		"sevre . --http-port 1":       "did you mean serve?",
		"start .":                     "did you mean serve?",
		"org/model":                   "did you mean `ortserve serve org/model`?",
		"frobnicate":                  "see `ortserve --help`",
		"serve --htp-port 1":          "did you mean --http-port?",
		"serve --max_contxt=1":        "did you mean --max-context?",
		"serve --port 1":              "--http-port",
		"serve -device cpu":           "did you mean --device?",
		"serve --frobnicate":          "unknown flag: --frobnicate; see `ortserve serve --help`",
		"serve --drain-timeout=-1s":   "cannot be negative",
		"serve --trust-python false":  "--flag=false",
		"serve --host=":               "--host is empty",
		"serve --body-timeout=0":      "--body-timeout cannot be 0",
		"serve --max-request-bytes=0": "--max-request-bytes cannot be 0",
		"serve --max-cache-bytes=0 --drain-timeout=0 --max-memory=0 --tls-key=none .": "needs both",
		"bench":                           "ortserve bench smol",
		"conformance http://localhost:80": "ortserve conformance --http",
		"infer m text --url " + closed.Addr().String(): "start `ortserve serve`",
	} {
		_, err := runInProcess(t, line)
		assert.ErrorContains(t, err, want, line)
	}
}

func TestAMistypedVariableIsNamed(t *testing.T) {
	for name, value := range map[string]string{
		"ORTSERVE_APIKEY": "a", "ortserve_dtype": "int8", "ORTSERVE_PORT": "80",
		// Another command's, and Kubernetes' for a service named ortserve.
		"ORTSERVE_URL": "a", "ORTSERVE_SERVICE_HOST": "a", "ORTSERVE_SERVICE_PORT": "80", "ORTSERVE_PORT_80_TCP_PORT": "80",
	} {
		t.Setenv(name, value)
	}
	serve, _, err := newRootCommand().Find([]string{"serve"})
	require.NoError(t, err)
	warnings := strings.Join(mistypedVariables(serve), "\n")
	assert.Equal(t, 3, strings.Count(warnings, "has no effect"), warnings)
	assert.Contains(t, warnings, "ORTSERVE_APIKEY has no effect (did you mean ORTSERVE_API_KEY?)")
	assert.Contains(t, warnings, "ortserve_dtype has no effect (did you mean ORTSERVE_DTYPE?)")
	assert.Regexp(t, "ORTSERVE_PORT has no effect .*ORTSERVE_HTTP_PORT", warnings)

	// The missing certificate stops the command before it listens.
	printed, err := runInProcess(t, "serve --tls-key=none --api-key=a --dtype=fp32 "+exampleModels)
	require.ErrorContains(t, err, "needs both")
	assert.Contains(t, printed, `level=WARN msg="ORTSERVE_PORT has no effect`)
}

func TestASlipInAVariableStopsTheStart(t *testing.T) {
	for slip, meant := range map[string]string{
		"ORTSERVE_DISABLE_LOADAPI": "ORTSERVE_DISABLE_LOAD_API", "ORTSERVE_HANDLERS": "ORTSERVE_HANDLER",
		"ORTSERVE_MAX_MEMROY": "ORTSERVE_MAX_MEMORY", "ortserve_host": "ORTSERVE_HOST",
	} {
		t.Run(slip, func(t *testing.T) {
			t.Setenv(slip, "a")
			_, err := runInProcess(t, "serve --tls-key=none "+exampleModels)
			assert.ErrorContains(t, err, slip+" is not read (did you mean "+meant+"?)")
		})
	}
	t.Setenv("ORTSERVE_DTPYE", "int8")
	_, err := runInProcess(t, "pull "+exampleModels)
	assert.ErrorContains(t, err, "did you mean ORTSERVE_DTYPE")
}

func TestASwitchTakesTheUsualWords(t *testing.T) {
	for word, want := range map[string]string{"Yes": "true", "ON": "true", "1": "true", "no": "false", "False": "false"} {
		t.Setenv("ORTSERVE_TRUST_PYTHON", word)
		pull := newPullCommand()
		require.NoError(t, readVariables(pull, nil))
		assert.Equal(t, want, pull.Flag("trust-python").Value.String(), word)
	}
	t.Setenv("ORTSERVE_TRUST_PYTHON", "maybe")
	assert.ErrorContains(t, readVariables(newPullCommand(), nil), `ORTSERVE_TRUST_PYTHON: want true or false, not "maybe"`)
}

func TestHelpHasExamplesAndEveryFlag(t *testing.T) {
	root := newRootCommand()
	for _, command := range append(root.Commands(), root) {
		help, err := runInProcess(t, strings.TrimPrefix(command.CommandPath(), "ortserve")+" --help")
		require.NoError(t, err)
		assert.Regexp(t, "\nExamples:\n.*"+command.CommandPath(), help)
		for _, name := range flagNames(command) {
			assert.Contains(t, help, " --"+name+" ")
		}
	}
	help, err := runInProcess(t, "serve --help")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)\nNetwork:\n +--host .*\nLimits:\n`, help)
}

func TestAServicesVariableIsNoSlip(t *testing.T) {
	t.Setenv("ORTSERVE_TLS_PORT", "tcp://127.0.0.1:443")
	assert.NoError(t, refuseSlip(tlsWords, "tls-cert", "tls-key"))
}
