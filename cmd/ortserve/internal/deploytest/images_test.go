//go:build integration && long && linux

package deploytest

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

const (
	embedder     = checkout + "runtimes/huggingface/testdata/encoders/tiny/sentences-mean"
	textPipeline = "testdata/text-pipeline"
	seq2seqModel = checkout + "runtimes/huggingface/testdata/seq2seq/flan-t5"
)

// buildWithBuildah builds the Dockerfile with this machine's Go and its caches.
func buildWithBuildah(t *testing.T, arguments string) image {
	if os.Geteuid() != 0 {
		t.Skip("this machine gives no root, which buildah's store and other users need")
	}
	buildah := func(arguments string) string {
		return strings.TrimSpace(shell(t, checkout, ".ci/buildah "+arguments))
	}
	name := fmt.Sprint("ortserve-test-", os.Getpid())
	buildah(`build --pull-never --tag ` + name + ` ` + arguments + ` --volume "$(go env GOROOT):/usr/local/go:ro" ` +
		`--volume "$(go env GOMODCACHE):/go/pkg/mod" --volume "$(go env GOCACHE):/root/.cache/go-build" ` + taggedCopy(t))
	t.Cleanup(func() {
		// A build may leave a stage's container and image behind.
		buildah("rm --all")
		buildah("rmi " + name)
		buildah("rmi --prune")
	})
	container := buildah("from --pull-never " + name)

	var inspected struct {
		Docker struct {
			Config struct {
				Env, Entrypoint, Cmd []string
				User                 string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(buildah("inspect "+container)), &inspected))
	config := inspected.Docker.Config
	im := image{root: buildah("mount " + container), env: config.Env, entrypoint: config.Entrypoint, command: config.Cmd, user: config.User}
	t.Logf("the image holds %.0f MB", float64(sizeOf(t, im.root))/1e6)
	return im
}

// run returns what a program of the image prints.
func (im image) run(t *testing.T, program string, args ...string) (string, error) {
	im.entrypoint = []string{program}
	printed, err := im.container(t, im.user, scratchMounts(t), nil, args).CombinedOutput()
	return string(printed), err
}

// scratchMounts are all that a container may write to.
func scratchMounts(t *testing.T) []mount {
	return []mount{{newVolume(t), "/cache", true}, {"/dev", "/dev", true}}
}

// serve starts the image with no network, and with models at /mnt/models.
func (im image) serve(t *testing.T, models string, args ...string) (*servertest.Server, *rest.Client) {
	dial := joinNewNetwork(t)
	server := servertest.Spawn(t, im.container(t, im.user, append(scratchMounts(t), mount{models, "/mnt/models", false}), nil, args))
	client := rest.NewClient("127.0.0.1:8080", rest.WithHTTPClient(&http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) },
	}}))
	server.WaitFor(t, "readiness", func() bool {
		require.NotContains(t, server.Log(), "ERROR")
		ready, _ := client.ServerReady(t.Context())
		return ready
	})
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.Process.Pid))
	require.NoError(t, err)
	assert.Regexp(t, `Uid:\s+65532\s`, string(status))
	return server, client
}

func textRequest(model, input string, shape []int64, texts ...string) *v2.InferRequest {
	return &v2.InferRequest{ModelName: model, Inputs: []v2.Tensor{v2.NewBytesTensor(input, shape, texts)}}
}

func firstTexts(t *testing.T, client v2.Service, request *v2.InferRequest) []string {
	reply, err := client.Infer(t.Context(), request)
	require.NoError(t, err)
	texts, err := reply.Outputs[0].Strings()
	require.NoError(t, err)
	return texts
}

func readExpected(t *testing.T, model string, into any) {
	data, err := os.ReadFile(model + "/expected.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

// requireServesEachKindOfModel gives the image no arguments.
func (im image) requireServesEachKindOfModel(t *testing.T) (log string) {
	models := newVolume(t)
	for name, source := range map[string]string{"generator": textModel, "embedder": embedder, "topics": textPipeline} {
		servertest.AddModel(t, models+"/"+name, source)
	}
	server, client := im.serve(t, models)
	metadata, err := client.ServerMetadata(t.Context())
	require.NoError(t, err)
	assert.Equal(t, tag, metadata.Version)

	request, want := knownGeneration(t, "generator")
	assert.Equal(t, []string{want}, firstTexts(t, client, request))

	var topics struct{ Texts, Labels []string }
	readExpected(t, textPipeline, &topics)
	assert.Equal(t, topics.Labels, firstTexts(t, client, textRequest("topics", "text", []int64{int64(len(topics.Texts)), 1}, topics.Texts...)))

	var cases []json.RawMessage
	var stored struct {
		Inputs map[string][]string
		Output [][]float32
	}
	readExpected(t, embedder, &cases)
	require.NoError(t, json.Unmarshal(cases[0], &stored))
	// Later texts are too long for a request that does not ask to truncate.
	texts, embeddings := stored.Inputs["text_inputs"][:4], stored.Output[:4]
	reply, err := client.Infer(t.Context(), textRequest("embedder", "text_inputs", []int64{int64(len(texts))}, texts...))
	require.NoError(t, err)
	vectors, err := v2.Values[float32](reply.Outputs[0])
	require.NoError(t, err)
	assert.InDeltaSlice(t, slices.Concat(embeddings...), vectors, 1e-4)

	require.NoError(t, server.Stop())
	return server.Log()
}

// requireLacksOnlyTheDriver holds on a host with a GPU too, whose driver is not mounted.
func (im image) requireLacksOnlyTheDriver(t *testing.T) {
	libraries, err := im.run(t, "/usr/bin/ldd", "/opt/ortserve/libonnxruntime_providers_cuda.so")
	require.NoError(t, err, libraries)
	assert.Contains(t, libraries, "/opt/nvidia/lib/libcublas")
	assert.NotContains(t, strings.ReplaceAll(libraries, "libcuda.so.1 => not found", ""), "not found")
	// The provider opens cuDNN only once it runs.
	libraries, err = im.run(t, "/usr/bin/ldd", "/opt/nvidia/lib/libcudnn.so.9", "/opt/nvidia/lib/libcudnn_graph.so.9")
	require.NoError(t, err, libraries)
	assert.NotContains(t, libraries, "not found")

	joinNewNetwork(t)
	models := servertest.AddModel(t, newVolume(t), onnxModel)
	printed, err := im.container(t, im.user, append(scratchMounts(t), mount{models, "/mnt/models", false}), nil, []string{"serve", "--device=cuda"}).CombinedOutput()
	require.Error(t, err)
	assert.Regexp(t, `driver.*libcuda\.so\.1|libcuda\.so\.1.*driver`, string(printed))
}

// requireRunsAnEndpointHandler compares transformers, in the image, with the engine.
func (im image) requireRunsAnEndpointHandler(t *testing.T) {
	printed, err := im.run(t, "/usr/bin/env", "python3", "-c", "import sentence_transformers")
	require.NoError(t, err, printed)

	handler, err := os.ReadFile(checkout + "examples/handlers/flan-t5-endpoint/handler.py")
	require.NoError(t, err)
	models := newVolume(t)
	servertest.AddModel(t, models+"/engine", seq2seqModel)
	// The tiny model has no token to pad with, and transformers would sum its bf16 weights in bf16.
	code := strings.NewReplacer("padding=True, ", "", ".eval()", ".float().eval()").Replace(string(handler))
	servertest.AddModel(t, models+"/endpoint", seq2seqModel, "handler.py", code)
	_, client := im.serve(t, models, "serve", "--trust-python")
	answer := func(model string) string {
		request := textRequest(model, "text_inputs", []int64{1}, "The old mill")
		request.Parameters = v2.Parameters{"max_new_tokens": 8}
		return firstTexts(t, client, request)[0]
	}
	var fromEngine struct {
		Text string `json:"generated_text"`
	}
	var fromEndpoint struct{ Outputs []string }
	require.NoError(t, json.Unmarshal([]byte(answer("engine")), &fromEngine))
	require.NoError(t, json.Unmarshal([]byte(answer("endpoint")), &fromEndpoint))
	assert.NotEmpty(t, fromEngine.Text)
	assert.Equal(t, []string{fromEngine.Text}, fromEndpoint.Outputs)
}

// Each check is a subtest, since it leaves its thread in a network of its own.
func TestTheDockerfilesImagesServe(t *testing.T) {
	for _, target := range []struct {
		name, arguments    string
		hasCUDA, hasPython bool
	}{
		{"cpu", "", false, false},
		{"cuda", "--target cuda", true, false},
		{"python", "--target python", false, true},
		{"python for cuda", "--target python --build-arg DEVICE=cuda", true, true},
	} {
		t.Run(target.name, func(t *testing.T) {
			im := buildWithBuildah(t, target.arguments)
			t.Run("a generator, an embedder and a text pipeline", func(t *testing.T) {
				if log := im.requireServesEachKindOfModel(t); !target.hasCUDA {
					assert.NotContains(t, log, "WARN")
				}
			})
			if target.hasCUDA {
				t.Run("CUDA lacks only the driver", im.requireLacksOnlyTheDriver)
			}
			if target.hasPython {
				t.Run("an EndpointHandler", im.requireRunsAnEndpointHandler)
			}
		})
	}
}
