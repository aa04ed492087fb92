//go:build integration && long && linux

package deploytest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const chart = checkout + "deploy/helm/ortserve"

// isolated is a command that knows of no kubeconfig, cluster or cloud account of the user's.
func isolated(home, program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + home + "/kubeconfig"}
	return command
}

// outputOf returns what a command prints, or else its complaint.
func outputOf(command *exec.Cmd, input string) (output string, ok bool) {
	var complaint strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	printed, err := command.Output()
	if err != nil {
		return err.Error() + ": " + complaint.String(), false
	}
	return string(printed), true
}

func render(t *testing.T, release, values string, args ...string) (output string, ok bool) {
	servertest.Need(t, "helm")
	return outputOf(isolated(t.TempDir(), "helm", append([]string{"template", release, chart, "--values=-"}, args...)...), values)
}

func TestChartWritesTheManifests(t *testing.T) {
	const heading = "# Written from deploy/helm/ortserve, whose values can change more than this file shows.\n"
	for file, from := range map[string]struct{ about, release, template, values string }{
		"kserve/runtime-cpu.yaml": {"ONNX and Hugging Face models on the CPU.", "ortserve", "kserve", "platform: kserve"},
		"kserve/runtime-cuda.yaml": {
			"ONNX and Hugging Face models on one NVIDIA GPU, with driver 580 or newer.",
			"ortserve-cuda", "kserve", "{platform: kserve, device: cuda}",
		},
		"kserve/runtime-huggingface.yaml": {
			"Answers as KServe's Hugging Face runtime does, on the CPU.",
			"ortserve-huggingface", "kserve", "{platform: kserve, kserve: {huggingface: true}}",
		},
		"seldon-core-1/deployment.yaml": {"An ONNX model. The claim named models holds iris/model.onnx.", "iris", "seldon-core-1", `
platform: seldon-core-1
replicas: 2
models: {iris: /mnt/models/iris}
modelVolume: {persistentVolumeClaim: {claimName: models}}
resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "1", memory: 1Gi}}
drain: {delaySeconds: 10, timeoutSeconds: 25}`},
		"seldon-core-2/server-config.yaml": {
			"Apply this in the namespace of Seldon's operator. Give the two Seldon images the tag of your installation.",
			"ortserve", "seldon-core-2-config", "platform: seldon-core-2",
		},
		"seldon-core-2/server.yaml": {"Apply this in the namespace of your Models.", "ortserve", "seldon-core-2-server", "platform: seldon-core-2"},
	} {
		manifest, ok := render(t, from.release, from.values, "--show-only=templates/"+from.template+".yaml")
		require.True(t, ok, manifest)
		want := "# " + from.about + "\n" + heading + strings.TrimSpace(regexp.MustCompile(`(?m)^(---|# Source: .*)\n`).ReplaceAllString(manifest, "")) + "\n"
		if *servertest.Update {
			require.NoError(t, os.WriteFile(checkout+"deploy/"+file, []byte(want), 0o644))
		}
		got, err := os.ReadFile(checkout + "deploy/" + file)
		require.NoError(t, err)
		assert.Equal(t, want, string(got), "deploy/%s is out of date: run this test with -update", file)
	}
}

func TestChartRefusesValuesByName(t *testing.T) {
	const model, keda = "models: {a: org/a}, ", "enabled: true, prometheusURL: 'http://p'"
	for values, cause := range map[string]string{
		model + "replica: 2":                       "'replica' not allowed",
		model + "cache: {claim: {sise: 1Gi}}":      "'sise' not allowed",
		model + "probes: {liveness: {timeout: 1}}": "'timeout' not allowed",
		model + "resources: {limits: {mem: 1Gi}}":  "'mem'",
		model + "device: gpu":                      "/device",
		model + "keda: {minReplicas: 0}":           "/keda/minReplicas",
		"models: {'a=b': org/a}":                   "a=b",

		"":                                                                    "nothing to serve",
		"models: {a: 'hf://org/a'}":                                           "models.a is a URI",
		model + "platform: kserve":                                            "models has no effect on the platform kserve",
		"platform: kserve, replicas: 2":                                       "replicas has no effect",
		model + "kserve: {priority: 2}":                                       "kserve.priority has no effect",
		"platform: seldon-core-1":                                             "serves one model",
		model + "keda: {enabled: true}":                                       "set keda.prometheusURL",
		model + "keda: {" + keda + "}":                                        "set monitoring.scrape",
		"platform: kserve, tls: {secret: s}":                                  "tls.secret has no effect",
		"platform: seldon-core-1, models: {My_Model: org/a}":                  "models.My_Model",
		"platform: seldon-core-2, apiKey: {secret: s}":                        "send no API key",
		model + "replicas: 2, cache: {claim: {size: 1Gi}}":                    "ReadWriteMany",
		model + "cache: {volume: {emptyDir: {}}, claim: {size: 1Gi}}":         "give one of them",
		model + "keda: {" + keda + ", selector: 'job=\"a\"', minReplicas: 9}": "above keda.maxReplicas",
	} {
		complaint, ok := render(t, "a", "{"+values+"}")
		assert.False(t, ok, values)
		assert.Contains(t, complaint, cause, values)
	}
}
