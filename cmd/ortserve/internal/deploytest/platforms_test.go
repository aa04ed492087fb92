//go:build integration && linux

package deploytest

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The parts of Kubernetes' types that decide how a container starts.
type (
	podSpec struct {
		Containers            []containerSpec
		InitContainers        []containerSpec `yaml:"initContainers"`
		Volumes               []volume
		SecurityContext       securityContext `yaml:"securityContext"`
		ShareProcessNamespace bool            `yaml:"shareProcessNamespace"`
	}
	securityContext struct {
		RunAsUser string `yaml:"runAsUser"`
	}
	volume struct {
		Name  string
		Claim struct {
			ClaimName string `yaml:"claimName"`
		} `yaml:"persistentVolumeClaim"`
		Secret struct {
			SecretName string `yaml:"secretName"`
			Items      []struct{ Key, Path string }
		}
		Image struct{ Reference string }
	}
	containerSpec struct {
		Name, Image string
		Args        []string
		Command     []string
		Env         []variable
		Ports       []struct {
			Name          string
			ContainerPort int `yaml:"containerPort"`
		}
		VolumeMounts []struct {
			Name      string
			MountPath string `yaml:"mountPath"`
			SubPath   string `yaml:"subPath"`
			ReadOnly  bool   `yaml:"readOnly"`
		} `yaml:"volumeMounts"`
		ReadinessProbe  probe           `yaml:"readinessProbe"`
		LivenessProbe   probe           `yaml:"livenessProbe"`
		SecurityContext securityContext `yaml:"securityContext"`
	}
	variable struct {
		Name, Value string
		ValueFrom   struct {
			SecretKeyRef struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	probe struct {
		HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
	}
)

// port takes a port's name or number.
func (c containerSpec) port(name string) string {
	for _, port := range c.Ports {
		if port.Name == name {
			return strconv.Itoa(port.ContainerPort)
		}
	}
	return name
}

func (c containerSpec) variable(name string) string {
	return c.Env[slices.IndexFunc(c.Env, func(v variable) bool { return v.Name == name })].Value
}

// pod is what a platform makes of some manifests.
type pod struct {
	manifests []string
	container containerSpec
	// user is the image's if empty.
	user   string
	mounts []mount
	// The platform sends its calls to these ports.
	httpPort, grpcPort, metricsURL string
	model                          string
	generates                      bool
	// provide is set where a model arrives after the start, and must be loaded.
	provide func()
	// These start the pod's other containers, in its network.
	beforeStart, onceLive func()
	tls                   *tls.Config
	needsKey              bool
	// Paths and metrics, beyond those that every pod must have.
	alsoAnswers, alsoExposes []string
}

func newVolume(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o777))
	return dir
}

// folder is empty, unless the volume is the claim named models.
func (v volume) folder(t *testing.T) string {
	dir := newVolume(t)
	if v.Claim.ClaimName == "models" {
		require.NoError(t, os.CopyFS(dir+"/iris", os.DirFS(onnxModel)))
		require.NoError(t, os.CopyFS(dir+"/smol", os.DirFS(textModel)))
	}
	return dir
}

func (p *pod) mountVolumes(t *testing.T, declared []volume) {
	for _, m := range p.container.VolumeMounts {
		i := slices.IndexFunc(declared, func(v volume) bool { return v.Name == m.Name })
		require.NotEqual(t, -1, i, "the pod has no volume %s", m.Name)
		p.mounts = append(p.mounts, mount{declared[i].folder(t), m.MountPath, !m.ReadOnly})
	}
}

// userOf is empty where the image decides. A user that the image does not know is in group 0.
func (s podSpec) userOf(c containerSpec) string {
	if user := cmp.Or(c.SecurityContext.RunAsUser, s.SecurityContext.RunAsUser); user != "" {
		return user + ":0"
	}
	return ""
}

// initializeStorage puts a model in /mnt/models.
func (p *pod) initializeStorage(t *testing.T) {
	dir := newVolume(t)
	require.NoError(t, os.CopyFS(dir, os.DirFS(map[bool]string{true: textModel, false: onnxModel}[p.generates])))
	p.mounts = append(p.mounts, mount{dir, "/mnt/models", false})
}

type header struct {
	Kind     string
	Metadata struct{ Name string }
}

func findManifest(t *testing.T, kind, name string) string {
	for _, file := range manifestFiles(t) {
		if h := readYAML[header](t, file); h.Kind == kind && h.Metadata.Name == name {
			return file
		}
	}
	require.FailNow(t, "a manifest is missing", "%s %s", kind, name)
	return ""
}

// platforms turn the manifest that asks for a model into a pod, by its kind.
var platforms = map[string]func(t *testing.T, file string) *pod{
	"InferenceService": kservePod, "SeldonDeployment": seldonCore1Pod, "Model": seldonCore2Pod,
}

func kservePod(t *testing.T, file string) *pod {
	type format struct{ Name string }
	name := readYAML[header](t, file).Metadata.Name
	model := readYAML[struct {
		Spec struct {
			Predictor struct {
				Model struct {
					Container       containerSpec `yaml:",inline"`
					Runtime         string
					ModelFormat     format `yaml:"modelFormat"`
					ProtocolVersion string `yaml:"protocolVersion"`
				}
			}
		}
	}](t, file).Spec.Predictor.Model
	runtimeFile := findManifest(t, "ClusterServingRuntime", model.Runtime)
	runtime := readYAML[struct {
		Spec struct {
			Pod              podSpec `yaml:",inline"`
			Annotations      map[string]string
			Formats          []format `yaml:"supportedModelFormats"`
			ProtocolVersions []string `yaml:"protocolVersions"`
		}
	}](t, runtimeFile).Spec
	require.Contains(t, runtime.Formats, model.ModelFormat)
	require.Contains(t, runtime.ProtocolVersions, cmp.Or(model.ProtocolVersion, "v1"))

	c := runtime.Pod.Containers[0]
	require.Equal(t, "kserve-container", c.Name)
	c.Args, c.Ports = append(c.Args, model.Container.Args...), model.Container.Ports
	for i := range c.Args {
		c.Args[i] = strings.ReplaceAll(c.Args[i], "{{.Name}}", name)
	}
	c.Env = slices.Concat(c.Env, model.Container.Env, []variable{{Name: "INFERENCE_SERVICE_NAME", Value: name}})
	p := &pod{
		manifests: []string{file, runtimeFile}, container: c, model: name, generates: model.ModelFormat.Name == "huggingface",
		metricsURL: "http://127.0.0.1:" + runtime.Annotations["prometheus.kserve.io/port"] + runtime.Annotations["prometheus.kserve.io/path"],
	}
	if model.ProtocolVersion == "grpc-v2" {
		p.grpcPort = c.port("h2c")
	} else {
		require.Empty(t, c.Ports)
		p.httpPort = "8080"
	}
	p.mountVolumes(t, runtime.Pod.Volumes)
	p.initializeStorage(t)
	return p
}

func seldonCore1Pod(t *testing.T, file string) *pod {
	predictor := readYAML[struct {
		Spec struct {
			Predictors []struct {
				Graph          struct{ Name string }
				ComponentSpecs []struct{ Spec podSpec } `yaml:"componentSpecs"`
			}
		}
	}](t, file).Spec.Predictors[0]
	spec := predictor.ComponentSpecs[0].Spec
	c := spec.Containers[0]
	for name, value := range map[string]string{
		"HTTP_PORT": c.port("http"), "GRPC_PORT": c.port("grpc"), "METRICS_PORT": c.port("metrics"), "METRICS_ENDPOINT": "/prometheus",
		"MODEL_NAME": c.Name,
	} {
		c.Env = append(c.Env, variable{Name: "MLSERVER_" + name, Value: value})
	}
	p := &pod{
		manifests: []string{file}, container: c, user: spec.userOf(c), model: predictor.Graph.Name,
		httpPort: c.port("http"), grpcPort: c.port("grpc"), metricsURL: "http://127.0.0.1:" + c.port("metrics") + "/prometheus",
	}
	p.mountVolumes(t, spec.Volumes)
	return p
}

func seldonCore2Pod(t *testing.T, file string) *pod {
	model := readYAML[struct {
		Spec struct {
			Requirements []string
			Parameters   []variable
		}
	}](t, file).Spec
	serverFile := findManifest(t, "Server", "ortserve")
	configFile := findManifest(t, "ServerConfig", readYAML[struct{ Spec map[string]string }](t, serverFile).Spec["serverConfig"])
	config := readYAML[struct {
		Spec struct {
			Pod    podSpec  `yaml:"podSpec"`
			Claims []volume `yaml:"volumeClaimTemplates"`
		}
	}](t, configFile).Spec
	c, agent := config.Pod.Containers[0], config.Pod.Containers[1]
	require.Subset(t, strings.Split(agent.variable("SELDON_SERVER_CAPABILITIES"), ","), model.Requirements)
	require.Equal(t, "mlserver", agent.variable("SELDON_SERVER_TYPE"))
	require.Contains(t, config.Pod.Containers[2].Command, "--rc-addr=127.0.0.1:5572", "rclone asks for no password")
	p := &pod{
		manifests: []string{file, serverFile, configFile}, container: c, user: config.Pod.userOf(c),
		httpPort: agent.variable("SELDON_SERVER_HTTP_PORT"), grpcPort: agent.variable("SELDON_SERVER_GRPC_PORT"),
		metricsURL: "http://127.0.0.1:" + c.port("server-metrics") + "/metrics",
		model:      readYAML[header](t, file).Metadata.Name + "_1", generates: true,
	}
	p.mountVolumes(t, append(config.Pod.Volumes, config.Claims...))

	// The agent makes the folder of models, which may be after the server starts.
	p.provide = func() {
		volume := p.mounts[slices.IndexFunc(p.mounts, func(m mount) bool { return m.path == "/mnt/agent" })]
		dir := filepath.Join(volume.source, "models", p.model, "1")
		require.NoError(t, os.CopyFS(dir, os.DirFS(textModel)))
		extra := map[string]string{}
		for _, parameter := range model.Parameters {
			extra[parameter.Name] = parameter.Value
		}
		settings, err := json.Marshal(map[string]any{"name": p.model, "parameters": map[string]any{"version": "1", "extra": extra}})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, "model-settings.json"), settings, 0o644))
	}
	return p
}

// secret is the value of every variable that comes from one.
const secret = "from-a-secret"

// environment includes what Kubernetes adds for services with awkward names.
func (p *pod) environment() []string {
	env := []string{"ORTSERVE_PORT=tcp://127.0.0.1:80", "ORTSERVE_GRPC_PORT=tcp://127.0.0.1:81", "MLSERVER_HTTP_PORT=tcp://127.0.0.1:82"}
	for _, v := range p.container.Env {
		env = append(env, v.Name+"="+cmp.Or(v.Value, secret))
	}
	return env
}
