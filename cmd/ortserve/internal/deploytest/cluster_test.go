//go:build integration && long && linux

package deploytest

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The modules' CRDs are not ours to ship.
const (
	kedaModule       = "github.com/kedacore/keda/v2@v2.18.0"
	prometheusModule = "github.com/prometheus-operator/prometheus-operator@v0.85.0"
)

// everywhere has the values that every platform takes.
const everywhere = `
image: {pullPolicy: Always, pullSecrets: [registry]}
args: [--max-sequences=4]
env: [{name: ORTSERVE_MAX_QUEUE, value: "8"}]
volumes: [{name: scratch, emptyDir: {}}]
volumeMounts: [{name: scratch, mountPath: /scratch}]
hubToken: {secret: ortserve}
resources: {limits: {cpu: 1, memory: 1Gi}}
probes: {readiness: {failureThreshold: 1}}
drain: {delaySeconds: 0}
podLabels: {team: search}
podAnnotations: {example.com/owner: search}
nodeSelector: {kubernetes.io/arch: amd64}
tolerations: [{key: models, operator: Exists}]
affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]}}}
monitoring: {scrape: true, alerts: true, dashboard: true, labels: {release: prometheus}}`

// outsideKServe has the values that a KServe runtime cannot hold.
const outsideKServe = `
replicas: 2
serviceAccountName: seldon-server
priorityClassName: system-cluster-critical
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {team: search}}}]
podSecurityContext: {runAsUser: 1234}`

// TestCluster gives every manifest and every form of the chart to a real API
// server, and starts the server as the pods that come out of it say.
func TestCluster(t *testing.T) {
	c := startCluster(t)
	// A pod's own network could download neither.
	root := buildImage(t)
	storagePython(t)

	monitoring := moduleDir(t, prometheusModule) + "/example/prometheus-operator-crd/monitoring.coreos.com_"
	c.installCRDs(t, moduleDir(t, kedaModule)+"/config/crd/bases/keda.sh_scaledobjects.yaml",
		monitoring+"servicemonitors.yaml", monitoring+"podmonitors.yaml", monitoring+"prometheusrules.yaml")
	c.addNamespace(t, "default", "restricted")

	t.Run("the checks can fail", func(t *testing.T) {
		manifests, ok := render(t, "a", "{models: {a: org/a}, monitoring: {scrape: true}}")
		require.True(t, ok, manifests)
		for cause, fault := range map[string]*strings.Replacer{
			"misspelt":    strings.NewReplacer("interval:", "misspelt:"),
			"PodSecurity": strings.NewReplacer("allowPrivilegeEscalation: false", ""),
		} {
			complaint, ok := outputOf(c.command("kubectl", append([]string{"--dry-run=server"}, strictly...)...), fault.Replace(manifests))
			assert.False(t, ok)
			assert.Contains(t, complaint, cause)
		}
	})
	t.Run("deployment", func(t *testing.T) { testDeployments(t, c, root) })
	t.Run("seldon", func(t *testing.T) { testSeldon(t, c) })
	t.Run("kserve", func(t *testing.T) {
		c.startKServe(t)
		testKServe(t, c, root)
	})
}

// install makes a release of the chart, in a namespace of the same name.
func (c *cluster) install(t *testing.T, name, values string) {
	c.addNamespace(t, name, "restricted")
	manifests, ok := render(t, name, values, "--namespace="+name)
	require.True(t, ok, manifests)
	c.run(t, manifests, "kubectl", append([]string{"--namespace=" + name, "--dry-run=server"}, strictly...)...)
	c.run(t, values, "helm", "install", name, chart, "--namespace="+name, "--values=-")
}

func (c *cluster) selectorOf(t *testing.T, release, kind string) map[string]string {
	selector := get[struct {
		Spec struct {
			Selector struct {
				MatchLabels map[string]string `yaml:"matchLabels"`
			}
		}
	}](t, c, release, kind, release).Spec.Selector.MatchLabels
	require.NotEmpty(t, selector)
	return selector
}

func testDeployments(t *testing.T, c *cluster, root string) {
	const claim = "\nmodelVolume: {persistentVolumeClaim: {claimName: models}}"
	// serving is the pod of a release, behind its Services.
	serving := func(t *testing.T, release, model string) *pod {
		written := c.podOf(t, release, release)
		p := c.prepare(t, release, written.Spec)
		ports := c.servicePorts(t, release, release, written)
		p.httpPort, p.grpcPort, p.model, p.generates = ports["http"], ports["grpc"], model, model != "iris"
		p.metricsURL = "http://127.0.0.2:" + c.servicePorts(t, release, release+"-metrics", written)["metrics"] + "/metrics"
		return p
	}

	t.Run("a Hub id and nothing else", func(t *testing.T) {
		c.install(t, "plain", "models: {smol: org/smol}")
		serving(t, "plain", "smol").run(t, root)
	})
	t.Run("a volume of models, with keys and TLS", func(t *testing.T) {
		c.install(t, "guarded", everywhere+outsideKServe+claim+`
apiKey: {secret: ortserve, key: keys}
tls: {secret: tls}
service: {type: LoadBalancer, annotations: {example.com/internal: "true"}}
strategy: {type: Recreate}
cache: {volume: {ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}}`)
		p := serving(t, "guarded", "iris")
		p.needsKey, p.tls = true, &tls.Config{RootCAs: x509.NewCertPool()}
		p.tls.RootCAs.AppendCertsFromPEM(c.certificate)
		p.run(t, root)

		var labels []string
		for name, value := range c.selectorOf(t, "guarded", "servicemonitor") {
			labels = append(labels, name+"="+value)
		}
		assert.Equal(t, "service/guarded-metrics\n",
			c.run(t, "", "kubectl", "get", "services", "--namespace=guarded", "--output=name", "--selector="+strings.Join(labels, ",")))
		assert.Equal(t, c.selectorOf(t, "guarded", "deployment"), c.selectorOf(t, "guarded", "poddisruptionbudget"))
		assert.Equal(t, readYAML[map[string]any](t, checkout+"deploy/prometheus/alerts.yaml"),
			get[struct{ Spec map[string]any }](t, c, "guarded", "prometheusrule", "guarded").Spec)
		assert.JSONEq(t, readFile(t, checkout+"deploy/grafana/dashboard.json"),
			get[struct{ Data map[string]string }](t, c, "guarded", "configmap", "guarded-dashboard").Data["ortserve.json"])
	})
	t.Run("a GPU and a claim for the cache", func(t *testing.T) {
		c.install(t, "gpu", claim+`
device: cuda
models: {text: /mnt/models/smol}
resources: {limits: {memory: 8Gi}}
cache: {claim: {size: 20Gi, storageClassName: local}}`)
		assert.Contains(t, c.run(t, "", "kubectl", "get", "deployment/gpu", "--namespace=gpu", "--output=yaml"), `nvidia.com/gpu: "1"`)
		serving(t, "gpu", "text").run(t, root)
	})
	t.Run("KEDA, whose replicas an upgrade keeps", func(t *testing.T) {
		c.install(t, "scaled", `
models: {smol: org/smol}
monitoring: {scrape: true}
keda: {enabled: true, prometheusURL: "http://prometheus.monitoring.svc:9090"}`)
		c.run(t, "", "kubectl", "scale", "deployment/scaled", "--namespace=scaled", "--replicas=5")
		c.run(t, "", "helm", "upgrade", "scaled", chart, "--namespace=scaled", "--reuse-values", "--set=keda.queueDepth=2")
		assert.Equal(t, 5, get[struct{ Spec struct{ Replicas int } }](t, c, "scaled", "deployment", "scaled").Spec.Replicas)

		p := serving(t, "scaled", "smol")
		for _, trigger := range get[struct {
			Spec struct {
				Triggers []struct{ Metadata struct{ Query string } }
			}
		}](t, c, "scaled", "scaledobject", "scaled").Spec.Triggers {
			metric, labels, _ := strings.Cut(strings.TrimPrefix(trigger.Metadata.Query, "sum("), "{")
			assert.Equal(t, `namespace="scaled",service="scaled-metrics"})`, labels)
			p.alsoExposes = append(p.alsoExposes, metric)
		}
		require.Len(t, p.alsoExposes, 2)
		p.run(t, root)
	})
}

// Seldon's operators do not run here, so Pod Security judges the pods as the manifests write them.
func testSeldon(t *testing.T, c *cluster) {
	var manifests []string
	for _, file := range manifestFiles(t) {
		if strings.Contains(file, "/seldon-") {
			manifests = append(manifests, readFile(t, file))
		}
	}
	for release, values := range map[string]string{
		"one":      everywhere + outsideKServe + "\nplatform: seldon-core-1\nmodels: {smol: org/smol}\napiKey: {secret: ortserve}",
		"executor": "{platform: seldon-core-1, models: {iris: 's3://models/iris'}, seldon: {executor: true}}",
		"two":      everywhere + outsideKServe + "\nplatform: seldon-core-2\ndevice: cuda\nseldon: {operatorNamespace: default, serverType: triton}",
	} {
		rendered, ok := render(t, release, values)
		require.True(t, ok, rendered)
		manifests = append(manifests, documents(rendered)...)
	}

	var seldons []string
	pods := map[string]int{}
	for _, manifest := range manifests {
		if !strings.Contains(manifest, ".seldon.io/v1") {
			c.apply(t, "default", manifest)
			continue
		}
		seldons = append(seldons, manifest)
		spec := parseYAML[struct {
			Spec struct {
				PodSpec    map[string]any `yaml:"podSpec"`
				Predictors []struct {
					ComponentSpecs []map[string]any `yaml:"componentSpecs"`
				}
			}
		}](t, manifest).Spec
		var template map[string]any
		switch {
		case spec.Predictors != nil:
			template = spec.Predictors[0].ComponentSpecs[0]
		case spec.PodSpec != nil:
			// A StatefulSet adds the volume of its claim.
			claim := map[string]any{"name": "models", "persistentVolumeClaim": map[string]any{"claimName": "models-0"}}
			spec.PodSpec["volumes"] = append(spec.PodSpec["volumes"].([]any), claim)
			template = map[string]any{"spec": spec.PodSpec}
		default:
			continue
		}
		refusal, ok := c.admit(t, "default", template)
		assert.True(t, ok, refusal)
		pods[parseYAML[header](t, manifest).Kind]++
	}
	assert.ElementsMatch(t, []string{"SeldonDeployment", "ServerConfig"}, slices.Collect(maps.Keys(pods)))

	t.Run("CRDs", func(t *testing.T) {
		crds, err := filepath.Glob(filepath.Join(os.Getenv("ORTSERVE_SPEC_DIR"), "*.seldon.io_*.yaml"))
		require.NoError(t, err)
		if crds == nil {
			t.Skip("this machine has no CRDs of Seldon's in ORTSERVE_SPEC_DIR")
		}
		c.installCRDs(t, crds...)
		c.apply(t, "default", strings.Join(seldons, "\n---\n"))
	})
}
