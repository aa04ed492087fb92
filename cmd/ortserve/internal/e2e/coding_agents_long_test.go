//go:build integration && long

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// actOut has a model read each whole prompt, and then make these calls in turn and repeat their results.
const actOut = `CALLS = %s

def postprocess(outputs, request):
    results = [m["content"] for m in request["messages"] if m["role"] == "tool"]
    thoughts = [m["reasoning_content"] for m in request["messages"] if "reasoning_content" in m]
    if len(results) < len(CALLS):
        return "<think>Step %%d.</think><tool_call>\n%%s\n</tool_call>" %% (len(results), CALLS[len(results)])
    return " | ".join(thoughts + results)
`

// The part coding_agents of .ci/long installs the programs, and takes the network away from them.
func TestCodingAgentsFinishAToolLoop(t *testing.T) {
	programs := os.Getenv("CODING_AGENTS_DIR")
	require.NotEmpty(t, programs, "run .ci/long coding_agents")
	home := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(home, "note.txt"), []byte("The mill is old."), 0o600))
	var config map[string]any
	readJSON(t, scriptedModel+"/config.json", &config)
	config["max_position_embeddings"] = 1 << 17 // Each byte of a prompt is a token.
	actor := func(calls ...string) string {
		return addModel(t, t.TempDir(), scriptedModel, "config.json", jsonOf(t, config), "handler.star", fmt.Sprintf(actOut, jsonOf(t, calls)))
	}
	server := servertest.Start(t, "--api-key=secret", "--hook-timeout=1h",
		"for-codex="+actor(`{"name": "goals__create_goal", "arguments": {"objective": "Mend the mill."}}`, `{"name": "goals__update_goal", "arguments": {"status": "complete"}}`),
		"for-claude="+actor(`{"name": "ToolSearch", "arguments": {"query": "select:NotebookEdit"}}`, `{"name": "Read", "arguments": {"file_path": "note.txt"}}`))
	run := func(t *testing.T, variables []string, program string, args ...string) string {
		command := exec.CommandContext(t.Context(), filepath.Join(programs, program), args...)
		command.Dir, command.Stderr = home, t.Output()
		command.Env = append([]string{"HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH")}, variables...)
		output, err := command.Output()
		require.NoError(t, err, string(output))
		return strings.TrimSpace(string(output))
	}

	t.Run("Codex", func(t *testing.T) {
		args := []string{"exec", "--skip-git-repo-check"}
		for _, setting := range []string{
			`model="for-codex"`, `model_provider="ortserve"`, `model_providers.ortserve={name="ortserve", base_url="` + server.URL + `/v1", env_key="KEY"}`,
			"analytics.enabled=false", "feedback.enabled=false", "features.plugins=false", "check_for_update_on_startup=false",
		} {
			args = append(args, "-c", setting)
		}
		assert.Regexp(t, `^Step 0\. \| Step 1\. \| .*"active".* \| .*"complete"`, run(t, []string{"KEY=secret"}, "codex", append(args, "Hi")...))
	})
	t.Run("Claude Code", func(t *testing.T) {
		variables := []string{"ANTHROPIC_BASE_URL=" + server.URL + "/models/for-claude", "ANTHROPIC_API_KEY=secret", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}
		assert.Regexp(t, `(?s)^Step 0\. \| Step 1\. \| .*NotebookEdit.* \| .*The mill is old`, run(t, variables, "claude", "--model", "for-claude", "--print", "Hi"))
	})
}
