package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFlagsPageIsRecorded(t *testing.T) {
	const path, marker = moduleRoot + "docs/reference/flags.md", "-update -->\n"
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	introduction, _, found := strings.Cut(string(page), marker)
	require.True(t, found)
	want := introduction + marker + flagTables() + variableTable(t)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, string(page), "docs/reference/flags.md is out of date: run `go test ./cmd/ortserve -run Recorded -update`")
}

// hasVariables relies on PreRunE's one use, which is to read them.
func hasVariables(command *cobra.Command) bool { return command.PreRunE != nil }

func flagTables() string {
	var page strings.Builder
	commands := commandsUnder(newRootCommand())
	first := []string{"infer", "pull", "serve"}
	slices.SortStableFunc(commands, func(a, b *cobra.Command) int {
		return cmp.Compare(slices.Index(first, b.Name()), slices.Index(first, a.Name()))
	})
	for _, command := range commands {
		fmt.Fprintf(&page, "\n## %s\n\n%s.\n\n```sh\n%s\n```\n", nameOf(command), command.Short, strings.ReplaceAll(strings.TrimSpace(command.Example), "\n  ", "\n"))
		titles, byTitle := sections(command.Flags())
		for _, title := range titles {
			fmt.Fprintf(&page, "\n| %s | Variable | Default | Meaning |\n|---|---|---|---|\n", title)
			byTitle[title].VisitAll(func(flag *pflag.Flag) { page.WriteString(flagRow(flag, hasVariables(command))) })
		}
	}
	return page.String()
}

var describedDefault = regexp.MustCompile(` \(default:? (.*)\)$`)

func flagRow(flag *pflag.Flag, hasVariable bool) string {
	kind, meaning := pflag.UnquoteUsage(flag)
	name := "`" + strings.TrimSpace("--"+flag.Name+" "+strings.TrimSuffix(kind, "Array")) + "`"
	if flag.Shorthand != "" {
		name = "`-" + flag.Shorthand + "`, " + name
	}
	var variable, fallback string
	if hasVariable {
		variable = "`" + variableFor(flag.Name) + "`"
	}
	if described := describedDefault.FindStringSubmatch(meaning); described != nil {
		fallback, meaning = described[1], strings.TrimSuffix(meaning, described[0])
	} else if !slices.Contains([]string{"", "[]", "false"}, flag.DefValue) {
		fallback = "`" + flag.DefValue + "`"
	}
	return fmt.Sprintf("| %s | %s | %s | %s |\n", name, variable, fallback, strings.ReplaceAll(meaning, "|", `\|`))
}

// variablePurposes are tried in order.
var variablePurposes = []struct{ pattern, purpose string }{
	{`^(MLSERVER_MODELS_DIR|MLSERVER_MODEL_URI|HF_MODEL_\w+|HF_REVISION|MODEL_INIT_MODE)$`, "[What to serve](repository.md#sources), when no source is given"},
	{`^MLSERVER_MODEL_HUGGINGFACE_|^HF_TASK$`, "[MLServer's Hugging Face settings](settings.md#hugging-face-models)"},
	{`^MLSERVER_([^M]|METRICS_|MODEL_REPOSITORY_)`, "[Server settings](settings.md#settingsjson). Some are only reported as having no effect"},
	{`^MLSERVER_MODEL_|^INFERENCE_SERVICE_NAME$|^PREDICTIVE_UNIT_`, "[Model settings](settings.md#model-settingsjson)"},
	{`^(HF|HUGGING_?FACE|TRANSFORMERS)_`, "[The Hub and its cache](repository.md#the-hub)"},
	{`^PREDICT_PROBA$`, "[A classifier's reply on KServe's V1](kserve.md#onnx-models)"},
	{`_PROXY$`, "A proxy for the Hub. Go also reads `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`"},
	{`^OTEL_`, "[Traces](metrics.md#traces). OpenTelemetry's SDK reads more"},
	{`^(HOME|XDG_CACHE_HOME)$`, "Where the caches are by default"},
	{`^(ORT_DISABLE_TELEMETRY|DYLD_LIBRARY_PATH)$`, "[The native library](native-library.md)"},
	{`^(PATH|LD_LIBRARY_PATH)$`, "Where [ffmpeg](../speech.md#files-and-limits) and its libraries are. It is given no other variable"},
}

func variableTable(t *testing.T) string {
	table, left := "\n## Other variables\n\n| Purpose | Variables |\n|---|---|\n", otherVariables(t)
	for _, group := range variablePurposes {
		matches := regexp.MustCompile(group.pattern).MatchString
		names := slices.DeleteFunc(slices.Clone(left), func(name string) bool { return !matches(name) })
		left = slices.DeleteFunc(left, matches)
		require.NotEmpty(t, names, group.purpose)
		table += fmt.Sprintf("| %s | `%s` |\n", group.purpose, strings.Join(names, "`, `"))
	}
	require.Empty(t, left, "say in variablePurposes what these variables are for")
	return table
}
