//go:build integration && long && linux

package deploytest

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const kserveModule = "github.com/kserve/kserve@v0.20.0"

// startKServe installs KServe's own chart in the mode Standard, and runs its controller and webhooks.
func (c *cluster) startKServe(t *testing.T) {
	module, manager := moduleDir(t, kserveModule), filepath.Join(t.TempDir(), "manager")
	// Unoptimized, its 1,500 packages compile sooner.
	output, err := exec.Command("go", "build", "-C", module, "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", "-o", manager, "./cmd/manager").CombinedOutput()
	require.NoError(t, err, string(output))

	crds, err := filepath.Glob(module + "/config/crd/full/serving.*.yaml")
	require.NoError(t, err)
	c.installCRDs(t, append(crds, module+"/config/crd/full/clusterstoragecontainer/serving.kserve.io_clusterstoragecontainers.yaml")...)

	installation := c.run(t, "", "helm", "template", "kserve", module+"/charts/kserve-resources", "--namespace=kserve", "--set=kserve.controller.deploymentMode=Standard")
	// The webhooks are called where the manager listens, not through a Service.
	service := regexp.MustCompile(`(?m)^( +)service:\n +name: .*\n +namespace: .*\n +path: (.*)`)
	installation = service.ReplaceAllString(installation, "${1}url: https://127.0.0.1:9443$2\n${1}caBundle: "+base64.StdEncoding.EncodeToString(c.certificate))
	wanted := slices.DeleteFunc(documents(installation), func(document string) bool {
		kind := parseYAML[header](t, document).Kind
		return kind != "ConfigMap" && kind != "ClusterStorageContainer" && !strings.HasSuffix(kind, "WebhookConfiguration")
	})
	c.addNamespace(t, "kserve", "restricted")
	c.apply(t, "kserve", strings.Join(wanted, "\n---\n"))

	writeFiles(t, c.home+"/k8s-webhook-server/serving-certs", map[string][]byte{"tls.crt": c.certificate, "tls.key": c.key})
	controller := servertest.Spawn(t, c.command(manager, "--metrics-addr=0", "--health-probe-addr=0"))
	controller.WaitForLog(t, "Starting workers")
	c.waitFor(t, controller, readFile(t, checkout+"deploy/kserve/runtime-cpu.yaml"), append([]string{"--dry-run=server"}, strictly...)...)
}

func readFile(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

// predictor is the pod that KServe writes for an InferenceService, behind the Service that it writes.
func (c *cluster) predictor(t *testing.T, namespace, name string) *pod {
	written := c.podOf(t, namespace, name+"-predictor")
	assert.Equal(t, "ortserve", written.Metadata.Labels["app.kubernetes.io/name"], "the chart's PodMonitor selects by it")
	p := c.prepare(t, namespace, written.Spec)
	p.model, p.generates, p.metricsURL = name, name != "iris", "http://127.0.0.1:8082/metrics"
	c.run(t, "", "kubectl", "wait", "--namespace="+namespace, "--for=create", "--timeout=5m", "service/"+name+"-predictor")
	ports := c.servicePorts(t, namespace, name+"-predictor", written)
	require.Len(t, ports, 1)
	for name, port := range ports {
		if name == "h2c" {
			p.grpcPort = port
		} else {
			p.httpPort = port
		}
	}
	return p
}

// inferenceService takes the entries of its model, in YAML's flow style.
func inferenceService(name, model string) string {
	return fmt.Sprintf(`
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata: {name: %s}
spec:
  predictor:
    model: {modelFormat: {name: huggingface}, %s}`, name, model)
}

func testKServe(t *testing.T, c *cluster, root string) {
	for _, file := range manifestFiles(t) {
		if readYAML[header](t, file).Kind == "ClusterServingRuntime" {
			c.apply(t, "default", readFile(t, file))
		}
	}
	for _, file := range manifestFiles(t) {
		if h := readYAML[header](t, file); h.Kind == "InferenceService" {
			t.Run(filepath.Base(file), func(t *testing.T) {
				c.apply(t, "default", readFile(t, file))
				c.predictor(t, "default", h.Metadata.Name).run(t, root)
			})
		}
	}
	t.Run("keda.yaml gives a ScaledObject", func(t *testing.T) {
		c.apply(t, "default", readFile(t, checkout+"deploy/kserve/keda.yaml"))
		c.run(t, "", "kubectl", "wait", "--for=create", "--timeout=5m", "scaledobject/smol-scaled-predictor")
		assert.Contains(t, c.run(t, "", "kubectl", "get", "scaledobject/smol-scaled-predictor", "--output=yaml"), "ortserve_queue_depth")
	})

	t.Run("a modelcar", func(t *testing.T) {
		c.addNamespace(t, "baseline", "baseline")
		c.apply(t, "baseline", inferenceService("car", "runtime: ortserve, storageUri: 'oci://registry.example/smol:1'"))
		c.predictor(t, "baseline", "car").run(t, root)

		refusal, ok := c.admit(t, "default", c.templateOf(t, "baseline", "car-predictor"))
		assert.False(t, ok, "the manual says that `restricted` refuses KServe's sidecar")
		assert.Contains(t, refusal, `"modelcar"`)
		assert.NotContains(t, refusal, "kserve-container")
	})
	t.Run("an image volume", func(t *testing.T) {
		c.apply(t, "default", inferenceService("native", "runtime: ortserve, storageUri: 'oci+native://registry.example/smol:1'"))
		c.predictor(t, "default", "native").run(t, root)
	})
	t.Run("a service of the Hugging Face runtime", func(t *testing.T) {
		c.apply(t, "default", inferenceService("moved", `runtime: ortserve-huggingface, resources: {limits: {cpu: "1", memory: 2Gi}},
      args: [--model_name=llama, --model_id=meta-llama/tiny, --model_revision=main, --backend=huggingface, --max_model_len=64]`))
		p := c.predictor(t, "default", "moved")
		p.model, p.alsoAnswers = "llama", []string{"/v1/models/llama", "/openai/v1/models"}
		p.run(t, root)
	})
	t.Run("the chart's runtime, chosen by its priority", func(t *testing.T) {
		c.install(t, "chosen", everywhere+`
platform: kserve
kserve: {namespaced: true, priority: 2}
apiKey: {secret: ortserve, key: keys}`)
		c.apply(t, "chosen", inferenceService("smol", "protocolVersion: v2, storageUri: 'pvc://models/smol'"))
		assert.Subset(t, c.podOf(t, "chosen", "smol-predictor").Metadata.Labels, c.selectorOf(t, "chosen", "podmonitor"))
		p := c.predictor(t, "chosen", "smol")
		p.needsKey = true
		p.run(t, root)
	})
	t.Run("the chart's runtime for the cluster", func(t *testing.T) {
		c.install(t, "shared", everywhere+"\nplatform: kserve\ndevice: cuda")
	})
}
