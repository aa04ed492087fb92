//go:build integration && linux

package deploytest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

func TestTheImageRunsEveryManifest(t *testing.T) {
	root := buildImage(t)
	size := sizeOf(t, root)
	t.Logf("the cpu image holds %.1f MB", float64(size)/1e6)
	assert.Less(t, size, int64(150e6))

	t.Run("with no arguments", func(t *testing.T) {
		p := &pod{httpPort: "8080", grpcPort: "8081", metricsURL: "http://127.0.0.1:8082/metrics", model: "models", generates: true, user: "12345:54321"}
		p.container.Image, p.mounts = "ortserve:cpu", []mount{{newVolume(t), "/cache", true}}
		p.container.LivenessProbe.HTTPGet.Path, p.container.LivenessProbe.HTTPGet.Port = "/v2/health/live", "8080"
		p.container.ReadinessProbe.HTTPGet.Path, p.container.ReadinessProbe.HTTPGet.Port = "/v2/health/ready", "8080"
		p.initializeStorage(t)
		p.run(t, root)
	})

	used := map[string]bool{}
	for _, file := range manifestFiles(t) {
		newPod := platforms[readYAML[header](t, file).Kind]
		if newPod == nil {
			continue
		}
		p := newPod(t, file)
		for _, manifest := range p.manifests {
			used[manifest] = true
		}
		t.Run(strings.TrimPrefix(file, checkout), func(t *testing.T) {
			// Each waits out its own --drain-delay.
			t.Parallel()
			p.run(t, root)
		})
	}
	assert.ElementsMatch(t, manifestFiles(t), slices.Collect(maps.Keys(used)))
}

func (p *pod) run(t *testing.T, root string) {
	dial := joinNewNetwork(t)
	if p.beforeStart != nil {
		p.beforeStart()
	}
	target, isOurs := strings.CutPrefix(p.container.Image, "ortserve:")
	require.True(t, isOurs, p.container.Image)
	im, args := imageOf(t, root, target), p.container.Args
	user := cmp.Or(p.user, im.user)
	if target == "cuda" {
		// The root holds no driver, whatever the host has.
		output, err := im.container(t, user, p.mounts, p.environment(), args).CombinedOutput()
		require.Error(t, err)
		require.Regexp(t, `driver.*libcuda\.so\.1|libcuda\.so\.1.*driver`, string(output))
		args = append(slices.Clone(args), "--device=cpu")
	}
	server := servertest.Spawn(t, im.container(t, user, p.mounts, p.environment(), args))

	web := &http.Client{Transport: &http.Transport{TLSClientConfig: p.tls, DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return dial(ctx, address)
	}}}
	get := func(url string) (ok bool, body string) {
		reply, err := web.Get(url)
		if err != nil {
			return false, ""
		}
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return reply.StatusCode == http.StatusOK, string(text)
	}
	// The kubelet calls the pod's address, so 127.0.0.1 alone would not do.
	passes := func(check probe) bool {
		ok, _ := get("http://127.0.0.2:" + p.container.port(check.HTTPGet.Port) + check.HTTPGet.Path)
		return ok
	}
	server.WaitFor(t, "the liveness probe", func() bool { return passes(p.container.LivenessProbe) })
	if p.onceLive != nil {
		p.onceLive()
	}
	server.WaitFor(t, "the readiness probe", func() bool {
		require.NotContains(t, server.Log(), "ERROR")
		return passes(p.container.ReadinessProbe)
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
	require.NoError(t, err)
	assert.Regexp(t, `Uid:\s+[1-9]`, string(status))

	scheme, transport := "http://", insecure.NewCredentials()
	if p.tls != nil {
		scheme, transport = "https://", credentials.NewTLS(p.tls)
	}
	ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+secret)
	if p.grpcPort != "" {
		connection, err := grpc.NewClient("127.0.0.1:"+p.grpcPort, grpc.WithContextDialer(dial), grpc.WithTransportCredentials(transport))
		require.NoError(t, err)
		defer connection.Close()
		client := rpc.NewClient(connection)
		if p.provide != nil {
			p.provide()
			require.NoError(t, client.LoadModel(ctx, p.model, nil))
		}
		p.infer(ctx, t, client)
		if p.provide != nil {
			for _, port := range []string{p.httpPort, p.grpcPort} {
				_, err := dial(ctx, "127.0.0.2:"+port)
				assert.Error(t, err, "only the agent beside it may load models")
			}
		}
	}
	if args != nil && p.provide == nil {
		assert.Contains(t, args, "--disable-load-api", "this platform loads nothing through the API")
	}
	if p.httpPort != "" {
		url := scheme + "127.0.0.1:" + p.httpPort
		p.infer(ctx, t, rest.NewClient(url, rest.WithHTTPClient(web), rest.WithHeader("Authorization", "Bearer "+secret)))
		for _, path := range p.alsoAnswers {
			ok, body := get(url + path)
			assert.True(t, ok, "%s: %s", path, body)
		}
		if p.needsKey {
			_, body := get(url + "/v2/models/" + p.model)
			assert.Contains(t, body, "needs an API key")
		}
	}
	_, metrics := get(p.metricsURL)
	for _, metric := range append(p.alsoExposes, "ortserve_queue_depth") {
		assert.Contains(t, metrics, metric+`{model_name="`+p.model+`"`)
	}
	assert.NoError(t, server.Stop())
	assert.NotRegexp(t, "WARN|ERROR", server.Log())
}

func (p *pod) infer(ctx context.Context, t *testing.T, client v2.Service) {
	if p.generates {
		request, want := knownGeneration(t, p.model)
		reply, err := client.Infer(ctx, request)
		require.NoError(t, err)
		texts, err := reply.Outputs[0].Strings()
		require.NoError(t, err)
		assert.Equal(t, []string{want}, texts)
		return
	}
	setosaAndVirginica := v2.NewTensor("X", []int64{2, 4}, []float32{5.1, 3.5, 1.4, 0.2, 6.3, 3.3, 6, 2.5})
	reply, err := client.Infer(ctx, &v2.InferRequest{ModelName: p.model, Inputs: []v2.Tensor{setosaAndVirginica}})
	require.NoError(t, err)
	labels, err := v2.Values[int64](reply.Outputs[0])
	require.NoError(t, err)
	assert.Equal(t, []int64{0, 2}, labels)
}
