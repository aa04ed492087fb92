package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	"github.com/ortserve/ortserve/cmd/ortserve/internal/surface"
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface"
	"github.com/ortserve/ortserve/runtimes/onnx"
)

const (
	moduleRoot  = "../../"
	surfaceFile = "docs/public-surface.txt"
)

var update = flag.Bool("update", false, "rewrite docs/reference/flags.md and "+surfaceFile)

func TestThePublicSurfaceIsRecorded(t *testing.T) {
	names, err := surface.GoNames(moduleRoot)
	require.NoError(t, err)
	now := slices.Concat(names, commandSurface(), servedSurface(t), replySurface(t), messageSurface(), keySurface())
	for _, name := range otherVariables(t) {
		now = append(now, "variable "+name)
	}
	slices.Sort(now)
	now = slices.Compact(now)

	const header = "# What a release promises: see compatibility.md. To rewrite it: go test ./cmd/ortserve -run Recorded -update\n"
	if *update {
		require.NoError(t, os.WriteFile(moduleRoot+surfaceFile, []byte(header+strings.Join(now, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(moduleRoot + surfaceFile)
	require.NoError(t, err)
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")[1:]
	if removed := linesNotIn(now, recorded); removed != "" {
		t.Errorf("These are gone or changed, which breaks a promise to users (docs/compatibility.md). Bring them back, and add new names beside them:\n%s", removed)
	}
	if added := linesNotIn(recorded, now); added != "" {
		t.Errorf("These are new, and once released cannot be taken back. If they are meant to be public, "+
			"add them to %s with `go test ./cmd/ortserve -run Recorded -update`:\n%s", surfaceFile, added)
	}
}

func linesNotIn(others, lines []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) }), "\n")
}

func commandSurface() (lines []string) {
	for _, command := range newRootCommand().Commands() {
		lines = append(lines, "command "+command.Name())
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("flag %s --%s %s", command.Name(), flag.Name, flag.Value.Type()))
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("flag %s -%s is --%s", command.Name(), flag.Shorthand, flag.Name))
			}
			if hasVariables(command) {
				lines = append(lines, "variable "+variableFor(flag.Name))
			}
		})
	}
	return lines
}

// otherVariables are those that belong to no flag. Some are named in the
// source, and others are put together as the settings are read.
func otherVariables(t *testing.T) []string {
	names, err := surface.Variables(moduleRoot)
	require.NoError(t, err)
	record := func(name string) string {
		names = append(names, name)
		return ""
	}
	_, err = models.ReadServerSettings(nil, record)
	require.NoError(t, err)
	// With every variable empty, there may be no source.
	_, _ = models.DefaultSources(record)
	slices.Sort(names)
	return slices.Compact(names)
}

// servedSurface asks a running server for its routes, methods and metrics.
func servedSurface(t *testing.T) (lines []string) {
	server := servertest.Start(t, "--log-level=debug", tinyModels+"llama")
	for _, protocol := range []string{"rest", "grpc"} {
		routes := registered(server, protocol)
		require.NotEmpty(t, routes)
		for _, route := range routes {
			lines = append(lines, protocol+" "+route)
		}
	}
	var scraped string
	// A request is counted after its reply.
	server.WaitFor(t, "a counted request", func() bool {
		scraped = servertest.Send(t, http.MethodGet, server.MetricsURL+"/metrics", "").Body
		return strings.Contains(scraped, "ortserve_request_duration_seconds") && strings.Contains(scraped, "ortserve_requests_total")
	})
	for _, metric := range regexp.MustCompile(`# TYPE ((?:ortserve_|vllm:)\S+) (\w+)\n\S+?\{(.*)\}`).FindAllStringSubmatch(scraped, -1) {
		lines = append(lines, fmt.Sprintf("metric %s %s", metric[1], metric[2]))
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(metric[3], -1) {
			if label[1] != "le" {
				lines = append(lines, fmt.Sprintf("metric %s label %s", metric[1], label[1]))
			}
		}
	}
	return lines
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
	for name := range codecs.ParameterSchemas() {
		lines = append(lines, "parameter "+name)
	}
	for _, runtime := range []runtimes.Runtime{huggingface.New(runtimes.Host{}, huggingface.Options{}), onnx.New(runtimes.Host{})} {
		for _, key := range runtime.Settings() {
			lines = append(lines, fmt.Sprintf("setting %s %s", runtime.Name(), key))
		}
	}
	return lines
}
