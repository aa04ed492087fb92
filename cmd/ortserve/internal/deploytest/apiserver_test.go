//go:build integration && long && linux

package deploytest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

// cluster is a real API server with no nodes. It and every program that calls it
// are in a network that has only a loopback, so none of them can reach anything else.
type cluster struct {
	home string
	// etcd holds the network.
	etcd   *os.Process
	server *servertest.Server
	// These are in PEM, for 127.0.0.1. They serve every listener.
	certificate, key []byte
}

const kubeconfig = `{
  current-context: test,
  contexts: [{name: test, context: {cluster: test, user: admin}}],
  clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: tls.crt}}],
  users: [{name: admin, user: {token: admin}}]
}`

func startCluster(t *testing.T) *cluster {
	servertest.Need(t, "etcd", "kube-apiserver", "kubectl", "helm", "ip")
	if exec.Command("unshare", "--net", "true").Run() != nil {
		t.Skip("this machine gives no root, which namespaces and other users need")
	}
	c := &cluster{home: t.TempDir()}
	c.certificate, c.key = selfSigned(t)
	writeFiles(t, c.home, map[string][]byte{
		"tls.crt": c.certificate, "tls.key": c.key, "kubeconfig": []byte(kubeconfig), "tokens": []byte("admin,admin,1,system:masters\n"),
	})
	etcd := servertest.Spawn(t, isolated(c.home, "unshare", "--net", "sh", "-c", `ip link set lo up && exec "$@"`, "sh",
		"etcd", "--data-dir="+c.home+"/etcd", "--listen-client-urls=http://127.0.0.1:2379", "--advertise-client-urls=http://127.0.0.1:2379"))
	etcd.WaitForLog(t, "ready to serve client requests")
	c.etcd = etcd.Process

	key := c.home + "/tls.key"
	c.server = servertest.Spawn(t, c.command("kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file="+c.home+"/tls.crt", "--tls-private-key-file="+key, "--token-auth-file="+c.home+"/tokens", "--authorization-mode=RBAC",
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key, "--service-account-issuer=https://127.0.0.1:6443",
		"--service-cluster-ip-range=10.0.0.0/24", "--feature-gates=ImageVolume=true"))
	c.waitFor(t, c.server, "", "get", "--raw=/readyz")
	return c
}

func selfSigned(t *testing.T) (certificate, key []byte) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true, BasicConstraintsValid: true}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)})
}

func writeFiles(t *testing.T, dir string, files map[string][]byte) {
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, content := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
}

// command runs in the cluster's network.
func (c *cluster) command(program string, args ...string) *exec.Cmd {
	return isolated(c.home, "nsenter", append([]string{"--net", "--target=" + strconv.Itoa(c.etcd.Pid), program}, args...)...)
}

func (c *cluster) run(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	output, ok := outputOf(c.command(program, args...), input)
	require.True(t, ok, "%s %v: %s", program, args, output)
	return output
}

// waitFor waits until a program that is starting lets a kubectl command succeed.
func (c *cluster) waitFor(t *testing.T, starting *servertest.Server, input string, args ...string) {
	starting.WaitFor(t, "kubectl "+strings.Join(args, " "), func() bool {
		_, ok := outputOf(c.command("kubectl", args...), input)
		if !ok {
			time.Sleep(time.Second)
		}
		return ok
	})
}

// strictly has kubectl apply its input, and fail on an unknown field or on a
// warning, which is how Pod Security speaks of a Deployment.
var strictly = []string{"apply", "--server-side", "--validate=strict", "--warnings-as-errors", "--filename=-"}

func (c *cluster) apply(t *testing.T, namespace, manifests string) {
	t.Helper()
	c.run(t, manifests, "kubectl", append([]string{"--namespace=" + namespace}, strictly...)...)
}

func (c *cluster) installCRDs(t *testing.T, files ...string) {
	c.run(t, "", "kubectl", "create", "--filename="+strings.Join(files, ","))
	// kubectl's own wait fails on a CRD that has no conditions yet.
	c.waitFor(t, c.server, "", "wait", "--for=condition=Established", "crd", "--all")
}

// addNamespace holds its pods to a level of Pod Security, and has what the manifests expect of a user.
func (c *cluster) addNamespace(t *testing.T, name, level string) {
	c.apply(t, name, fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata:
  name: %s
  labels: {pod-security.kubernetes.io/enforce: %s, pod-security.kubernetes.io/warn: %[2]s}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: seldon-server}}
---
{apiVersion: v1, kind: Secret, metadata: {name: ortserve}, stringData: {api-key: %[3]q, keys: "# Two keys.\nan-old-key\n%[3]s\n", token: %[3]q}}
---
{apiVersion: v1, kind: Secret, metadata: {name: tls}, type: kubernetes.io/tls, stringData: {tls.crt: %[4]q, tls.key: %[5]q}}
`, name, level, secret, c.certificate, c.key))
}

func get[T any](t *testing.T, c *cluster, namespace string, what ...string) T {
	t.Helper()
	return parseYAML[T](t, c.run(t, "", "kubectl", append([]string{"get", "--namespace=" + namespace, "--output=json"}, what...)...))
}

// admit returns the pod that admission makes of a template, or else why it refuses one.
func (c *cluster) admit(t *testing.T, namespace string, template map[string]any) (output string, ok bool) {
	metadata, _ := template["metadata"].(map[string]any)
	asked, err := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
		"metadata": map[string]any{"name": "pod", "labels": metadata["labels"], "annotations": metadata["annotations"]},
	})
	require.NoError(t, err)
	return outputOf(c.command("kubectl", "create", "--namespace="+namespace, "--dry-run=server", "--validate=strict", "--output=json", "--filename=-"), string(asked))
}

// templateOf waits for a Deployment, which a controller may have yet to write.
func (c *cluster) templateOf(t *testing.T, namespace, deployment string) map[string]any {
	c.run(t, "", "kubectl", "wait", "--namespace="+namespace, "--for=create", "--timeout=5m", "deployment/"+deployment)
	return get[struct {
		Spec struct{ Template map[string]any }
	}](t, c, namespace, "deployment", deployment).Spec.Template
}

func parseYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

func documents(manifests string) []string {
	return strings.Split(strings.TrimPrefix(manifests, "---\n"), "\n---\n")
}

// moduleDir downloads a Go module, as PATH@VERSION.
func moduleDir(t *testing.T, module string) string {
	output, err := exec.Command("go", "mod", "download", "-C", t.TempDir(), "-json", module).Output()
	require.NoError(t, err, string(output))
	var downloaded struct{ Dir string }
	require.NoError(t, json.Unmarshal(output, &downloaded))
	return downloaded.Dir
}
