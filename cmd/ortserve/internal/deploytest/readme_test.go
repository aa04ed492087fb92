//go:build integration && linux

package deploytest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// readmeCommands are the lines of its sh blocks. A quoted text may span lines.
func readmeCommands(t *testing.T) (commands []string) {
	readme, err := os.ReadFile(checkout + "README.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(readme), -1) {
		commands = append(commands, regexp.MustCompile(`(?:[^'#\n]|'[^']*')+(?:#.*)?`).FindAllString(block[1], -1)...)
	}
	return commands
}

// readmeAnswers has, for each command that ends, a pattern of what it must print.
var readmeAnswers = map[string]string{
	"curl":                 `"name":"generated_text".*"data":\["[^"].*","[^"].*"name":"generated_tokens"`,
	"go install":           `^$`,
	"ortserve infer":       `\pL+ \pL+`,
	"ortserve bench":       `(?i)tokens`,
	"ortserve conformance": `(?i)pass`,
	"ortserve list":        `smol +- +READY +text-generation`,
	"ortserve pull":        `flan-t5-small +int8 +512`,
	"ortserve cache":       `graph .* in use .*SmolLM2-135M-Instruct`,
}

// The commands run in order in a copy of the checkout, and change only their
// port. The first server stays up for the clients after it.
func TestTheCommandsInTheREADME(t *testing.T) {
	clone, bin := taggedCopy(t), t.TempDir()
	port := freePorts(1)[0]
	address := "127.0.0.1:" + port
	variables := []string{
		"GOBIN=" + bin, "PATH=" + bin + string(filepath.ListSeparator) + os.Getenv("PATH"), "GOFLAGS=-trimpath",
		"ORTSERVE_GRPC_PORT=0", "ORTSERVE_METRICS_PORT=0", "ORTSERVE_URL=" + address,
	}
	unused := map[string]bool{}
	for start := range readmeAnswers {
		unused[start] = true
	}

	for _, command := range readmeCommands(t) {
		t.Log(command)
		switch {
		case strings.HasPrefix(command, "go test "):
			script, err := os.ReadFile(checkout + ".ci/run")
			require.NoError(t, err)
			assert.Contains(t, string(script), "\n"+command+"\n", "CI runs the tests itself")
		case strings.Contains(command, "ortserve serve "):
			serve := exec.Command("bash", "-c", command)
			serve.Dir, serve.Env = clone, slices.Concat(os.Environ(), variables, []string{"ORTSERVE_HTTP_PORT=" + port})
			// The server may be a child of `go run`, so its whole group is ended.
			serve.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			server := servertest.Launch(t, serve)
			t.Cleanup(func() { _ = syscall.Kill(-server.Process.Pid, syscall.SIGKILL) })
			server.WaitReady(t)
			port = "0"
		default:
			printed, checked := shell(t, clone, strings.ReplaceAll(command, "localhost:8080", address), variables...), false
			for start, answer := range readmeAnswers {
				if strings.HasPrefix(command, start+" ") {
					checked = true
					assert.Regexp(t, answer, printed, command)
					delete(unused, start)
				}
			}
			assert.True(t, checked, "readmeAnswers lacks %q", command)
		}
	}
	assert.Empty(t, unused)
}
