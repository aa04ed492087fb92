//go:build integration && long && linux

package deploytest

import (
	"cmp"
	"crypto/sha1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// admitted is a pod as the API server would hand it to a kubelet.
type admitted struct {
	Metadata struct{ Labels map[string]string }
	Spec     podSpec
}

func (c *cluster) podOf(t *testing.T, namespace, deployment string) admitted {
	output, ok := c.admit(t, namespace, c.templateOf(t, namespace, deployment))
	require.True(t, ok, output)
	return parseYAML[admitted](t, output)
}

// prepare does a kubelet's work for a pod whose first container is the server.
// The only thing that it adds is the address of a stand-in for the Hub.
func (c *cluster) prepare(t *testing.T, namespace string, spec podSpec) *pod {
	folders := map[string]string{}
	for _, v := range spec.Volumes {
		switch {
		case v.Secret.SecretName != "":
			folders[v.Name] = newVolume(t)
			files := c.secret(t, namespace, v.Secret.SecretName)
			if v.Secret.Items != nil {
				all := files
				files = map[string][]byte{}
				for _, item := range v.Secret.Items {
					files[item.Path] = all[item.Key]
				}
			}
			writeFiles(t, folders[v.Name], files)
		case v.Image.Reference != "":
			folders[v.Name] = modelImage(t)
		default:
			folders[v.Name] = v.folder(t)
		}
	}
	mountsOf := func(container containerSpec) (mounts []mount) {
		for _, m := range container.VolumeMounts {
			mounts = append(mounts, mount{filepath.Join(folders[m.Name], m.SubPath), m.MountPath, !m.ReadOnly})
		}
		return mounts
	}

	p := &pod{container: spec.Containers[0], user: spec.userOf(spec.Containers[0]), mounts: mountsOf(spec.Containers[0])}
	for i, v := range p.container.Env {
		if from := v.ValueFrom.SecretKeyRef; from.Name != "" {
			p.container.Env[i].Value = string(c.secret(t, namespace, from.Name)[from.Key])
			require.NotEmpty(t, p.container.Env[i].Value, v.Name)
		}
	}
	p.container.Env = append(p.container.Env, variable{Name: "HF_ENDPOINT", Value: "http://" + hubAddress})
	inModelImage := func(container containerSpec) *exec.Cmd {
		args := make([]string, len(container.Args))
		for i, arg := range container.Args {
			args[i] = strings.ReplaceAll(arg, "$$", "$")
		}
		im := image{root: modelImage(t), env: []string{"PATH=/usr/bin:/usr/sbin"}}
		return im.container(t, cmp.Or(spec.userOf(container), "0:0"), append(mountsOf(container), mount{"/usr", "/usr", false}), nil, args)
	}
	p.beforeStart = func() {
		serveHub(t)
		for _, container := range spec.InitContainers {
			var command *exec.Cmd
			if container.Name == "storage-initializer" {
				command = storageInitializer(t, container, mountsOf(container))
			} else {
				command = inModelImage(container)
			}
			output, err := command.CombinedOutput()
			require.NoError(t, err, "%s: %s", container.Name, output)
		}
	}
	// Nothing makes a sidecar start first.
	p.onceLive = func() {
		for _, sidecar := range spec.Containers[1:] {
			require.True(t, spec.ShareProcessNamespace, "here every process sees the others")
			command := inModelImage(sidecar)
			command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			group := servertest.Spawn(t, command).Process.Pid
			t.Cleanup(func() { _ = syscall.Kill(-group, syscall.SIGKILL) })
		}
	}
	return p
}

func (c *cluster) secret(t *testing.T, namespace, name string) map[string][]byte {
	values := map[string][]byte{}
	for key, encoded := range get[struct{ Data map[string]string }](t, c, namespace, "secret", name).Data {
		var err error
		values[key], err = base64.StdEncoding.DecodeString(encoded)
		require.NoError(t, err)
	}
	return values
}

// servicePorts gives the container's port behind each port of a Service, by name.
func (c *cluster) servicePorts(t *testing.T, namespace, name string, behind admitted) map[string]string {
	service := get[struct {
		Spec struct {
			Selector map[string]string
			Ports    []struct {
				Name       string
				TargetPort string `yaml:"targetPort"`
			}
		}
	}](t, c, namespace, "service", name).Spec
	require.NotEmpty(t, service.Selector)
	require.Subset(t, behind.Metadata.Labels, service.Selector)
	ports := map[string]string{}
	for _, port := range service.Ports {
		ports[port.Name] = behind.Spec.Containers[0].port(port.TargetPort)
	}
	return ports
}

// modelImage is the root of an image with the text model in /models. Its programs are the host's, once /usr is mounted.
func modelImage(t *testing.T) string {
	root := newVolume(t)
	require.NoError(t, os.CopyFS(root+"/models", os.DirFS(textModel)))
	for _, dir := range []string{"bin", "lib", "lib64"} {
		require.NoError(t, os.Symlink("usr/"+dir, root+"/"+dir))
	}
	return root
}

// storageInitializer is KServe's own program, with the folders behind its mounts in place of their paths.
func storageInitializer(t *testing.T, container containerSpec, mounts []mount) *exec.Cmd {
	args := []string{moduleDir(t, kserveModule) + "/python/storage-initializer/scripts/initializer-entrypoint"}
	for _, arg := range container.Args {
		if i := slices.IndexFunc(mounts, func(m mount) bool { return m.path == arg }); i >= 0 {
			arg = mounts[i].source
		}
		args = append(args, arg)
	}
	command := isolated(t.TempDir(), storagePython(t), args...)
	for _, v := range container.Env {
		command.Env = append(command.Env, v.Name+"="+v.Value)
	}
	command.Env = append(command.Env, "HF_ENDPOINT=http://"+hubAddress, "HF_HUB_DISABLE_TELEMETRY=1")
	return command
}

func storagePython(t *testing.T) string {
	python, ok := outputOf(exec.Command(checkout+".ci/python", "kserve-storage"), "")
	require.True(t, ok, python)
	return strings.TrimSpace(python)
}

const hubAddress = "127.0.0.1:7000"

// serveHub answers as the Hub does, in the caller's network. Every repository holds the text model.
func serveHub(t *testing.T) {
	commit := strings.Repeat("1", 40)
	entries, err := os.ReadDir(textModel)
	require.NoError(t, err)
	mux := http.NewServeMux()
	var files []map[string]any
	for _, entry := range entries {
		name := entry.Name()
		content, err := os.ReadFile(textModel + "/" + name)
		require.NoError(t, err)
		id := fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
		files = append(files, map[string]any{"rfilename": name, "path": name, "type": "file", "size": len(content), "oid": id})
		mux.HandleFunc("/{org}/{model}/resolve/{revision}/"+name, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Repo-Commit", commit)
			w.Header().Set("ETag", strconv.Quote(id))
			http.ServeFile(w, r, textModel+"/"+name)
		})
	}
	hub := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case !strings.HasPrefix(r.URL.Path, "/api/models/"):
			mux.ServeHTTP(w, r)
		case strings.Contains(r.URL.Path, "/tree/"):
			_ = json.NewEncoder(w).Encode(files)
		default:
			_ = json.NewEncoder(w).Encode(map[string]any{"id": "any/model", "sha": commit, "siblings": files})
		}
	})}
	listener, err := net.Listen("tcp", hubAddress)
	require.NoError(t, err)
	go func() { _ = hub.Serve(listener) }()
	t.Cleanup(func() { hub.Close() })
}
