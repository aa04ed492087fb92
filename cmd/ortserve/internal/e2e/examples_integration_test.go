//go:build integration

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// In an example's README, a block is a server, and then requests that each have their reply in a comment.
var (
	exampleBlock   = regexp.MustCompile("(?s)```sh\n(.*?)```")
	exampleSession = regexp.MustCompile(`^ortserve serve (\S+)(.*)\n((?:curl .*\n# .+\n)+)$`)
	exampleRequest = regexp.MustCompile(`(curl .*)\n# (.+)`)
)

func TestTheCommandsOfEveryExample(t *testing.T) {
	served := map[string]bool{}
	readmes, err := filepath.Glob(moduleRoot + "examples/*/README.md")
	require.NoError(t, err)
	for _, readme := range readmes {
		for _, block := range exampleBlock.FindAllStringSubmatch(string(readFile(t, readme)), -1) {
			session := exampleSession.FindStringSubmatch(block[1])
			require.NotNil(t, session, "%s has a block of another form:\n%s", readme, block[1])
			source, flags, requests := session[1], session[2], session[3]
			served[moduleRoot+source] = true
			t.Run(filepath.Base(source), func(t *testing.T) {
				serve := servertest.Command(t, strings.Fields(source+flags)...)
				serve.Dir = moduleRoot
				requirements, _ := filepath.Glob(moduleRoot + source + "/*/1/requirements.txt")
				if code, _ := os.ReadFile(moduleRoot + source + "/handler.py"); strings.Contains(string(code), "import torch") || len(requirements) > 0 {
					python := pinnedPython(t, "reference")
					serve.Env = append(os.Environ(), "PATH="+filepath.Dir(python)+string(filepath.ListSeparator)+os.Getenv("PATH"))
				}
				server := servertest.Launch(t, serve)
				server.WaitReady(t)
				for _, request := range exampleRequest.FindAllStringSubmatch(requests, -1) {
					reply, err := exec.Command("bash", "-c", strings.Replace(request[1], "localhost:8080", server.URL, 1)).Output()
					require.NoError(t, err, request[1])
					assert.Contains(t, string(reply), request[2], request[1])
				}
			})
		}
	}

	examples, err := filepath.Glob(moduleRoot + "examples/*/*")
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		if info, err := os.Stat(example); err == nil && info.IsDir() {
			assert.True(t, served[example] || served[filepath.Dir(example)], "no README serves %s", example)
		}
	}
}
