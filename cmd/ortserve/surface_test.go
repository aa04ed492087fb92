package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
)

const (
	moduleRoot    = "../../"
	exampleModels = moduleRoot + "examples/models/"
)

var update = servertest.Update

func TestFlagsVariablesAndSettingsAreRecorded(t *testing.T) {
	now := slices.Concat(commandSurface(), messageSurface(), keySurface())
	for _, name := range otherVariables(t) {
		now = append(now, "variable "+name)
	}
	servertest.CheckSurface(t, now)
}

func commandSurface() (lines []string) {
	for _, command := range commandsUnder(newRootCommand()) {
		lines = append(lines, "command "+nameOf(command))
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("flag %s --%s %s", nameOf(command), flag.Name, flag.Value.Type()))
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s is --%s", nameOf(command), flag.Shorthand, flag.Name))
			}
			if hasVariables(command) && !flag.Hidden {
				lines = append(lines, "variable "+variableFor(flag.Name))
			}
		})
	}
	return lines
}

// otherVariables are those that belong to no flag. Some are named in the
// source, and others are put together as the settings are read.
func otherVariables(t *testing.T) []string {
	names := variablesInSource(t)
	record := func(name string) string {
		names = append(names, name)
		return ""
	}
	_, err := models.ReadServerSettings(nil, record)
	require.NoError(t, err)
	// With every variable empty, there may be no source.
	_, _ = models.DefaultSources(record)
	slices.Sort(names)
	return slices.Compact(names)
}

var variableRead = regexp.MustCompile(`\b\w*(?i:env|variable)\("([A-Z][A-Z0-9_]*)"`)

// variablesInSource are those that the binary reads by a literal name, through
// a function named like Getenv or pathVariable.
func variablesInSource(t *testing.T) (names []string) {
	const ownFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{println .}}{{end}}{{range .CgoFiles}}{{$.Dir}}/{{println .}}{{end}}{{end}}`
	files, err := exec.Command("go", "list", "-deps", "-f", ownFiles).Output()
	require.NoError(t, err)
	for file := range strings.FieldsFuncSeq(string(files), func(r rune) bool { return r == '\n' }) {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, match := range variableRead.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	return names
}

// messageSurface stands for the generated Go code, which follows from it.
func messageSurface() (lines []string) {
	var add func(messages protoreflect.MessageDescriptors)
	add = func(messages protoreflect.MessageDescriptors) {
		for i := range messages.Len() {
			message := messages.Get(i)
			lines = append(lines, fmt.Sprint("proto ", message.FullName()))
			for j := range message.Fields().Len() {
				field := message.Fields().Get(j)
				kind := field.Kind().String()
				if field.Message() != nil {
					kind = string(field.Message().Name())
				}
				for k := 0; field.Enum() != nil && k < field.Enum().Values().Len(); k++ {
					value := field.Enum().Values().Get(k)
					lines = append(lines, fmt.Sprintf("proto %s = %d", value.FullName(), value.Number()))
				}
				if field.Cardinality() == protoreflect.Repeated {
					kind = "repeated " + kind
				}
				lines = append(lines, fmt.Sprintf("proto %s = %d %s", field.FullName(), field.Number(), kind))
			}
			add(message.Messages())
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("inference", func(file protoreflect.FileDescriptor) bool {
		add(file.Messages())
		return true
	})
	return lines
}

// keySurface lists a request's parameters, and the runtimes' keys of parameters.extra.
func keySurface() (lines []string) {
	for name := range params.Schemas() {
		lines = append(lines, "parameter "+name)
	}
	for _, runtime := range []runtimes.Runtime{huggingface.New(runtimes.Host{}, huggingface.Options{}), onnx.New(runtimes.Host{})} {
		for _, key := range runtime.Settings() {
			lines = append(lines, fmt.Sprintf("setting %s %s", runtime.Name(), key))
		}
	}
	return lines
}
