//go:build integration

package onnx

import (
	"context"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
	"github.com/ortserve/ortserve/v2/rpc"
)

func TestResNet(t *testing.T) {
	dir := t.TempDir()
	keystest.Python(t, "resnet", "testdata/resnet.py", dir)
	floats := func(name string) []float32 {
		data, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return valuesOf[float32](t, v2.Tensor{Datatype: v2.FP32, Shape: []int64{-1}, Data: data})
	}
	const pixels, classes = 3 * 224 * 224, 1000
	images, logits := floats("images.f32"), floats("logits.f32")
	spans := [][2]int{{0, 1}, {1, 4}, {4, 6}}
	var requests []*v2.InferRequest
	for _, span := range spans {
		requests = append(requests, request(v2.NewTensor("image", []int64{-1, 3, 224, 224}, images[span[0]*pixels:span[1]*pixels])))
	}
	host := orttest.Host(t)

	t.Run("matches Python", func(t *testing.T) {
		for runs, spec := range map[uint64]runtimes.Spec{3: inFolder(dir), 1: inBatchesOf(3, inFolder(dir))} {
			m := loadOn(t, host, spec)
			for i, got := range inferTogether(t, m, requests...) {
				require.NoError(t, got.err)
				assert.InDeltaSlice(t, logits[spans[i][0]*classes:spans[i][1]*classes], valuesOf[float32](t, got.Outputs[0]), 1e-5)
			}
			assert.Equal(t, runs, countsOf(m).Executions)
		}
	})

	t.Run("memory levels off over loads", func(t *testing.T) {
		assertLevelsOff(t, 20, func(int) {
			m, err := New(host).Load(t.Context(), inFolder(dir))
			require.NoError(t, err)
			require.NoError(t, m.Close())
		})
	})
}

func TestOrdinaryExportsAreBatched(t *testing.T) {
	dir := t.TempDir()
	keystest.Python(t, "reference", "testdata/exports.py", dir)
	graphs, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.NotEmpty(t, graphs)
	for _, file := range graphs {
		t.Run(file.Name(), func(t *testing.T) {
			spec := inBatchesOf(8, inFolder(dir))
			spec.File = file.Name()
			m, log := loadLogged(t, spec)
			assert.True(t, m.(*model).scheduler.shares() && m.(*model).scheduler.tried.Load(), log.String())
		})
	}
}

func TestEverySessionOptionHasAFate(t *testing.T) {
	keystest.Covers(t, "testdata/session_keys.py", map[string]keys.Table{"session_options": sessionOptions})
}

func TestMemoryLevelsOffUnderVaryingShapes(t *testing.T) {
	m, pixels := load(t, fixture("conv")), make([]float32, 1<<20)
	assertLevelsOff(t, 2000, func(round int) {
		height, width := int64(2+round*7%1000), int64(2+round*13%509)
		infer(t, m, v2.NewTensor("x", []int64{1, 1, height, width}, pixels[:height*width]))
	})
}

// oneModel serves a model under every name.
type oneModel struct {
	v2.Service
	model runtimes.Model
}

func (s oneModel) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	reply, err := s.model.Infer(ctx, req)
	if err == nil {
		reply.ModelName = req.ModelName
	}
	return reply, err
}

func TestMLServerCodecs(t *testing.T) {
	args := []string{"testdata/mlserver_codecs.py"}
	for _, spec := range []runtimes.Spec{example("iris"), example("tickets"), example("echo-bytes"), fixture("columns")} {
		service := oneModel{model: load(t, spec)}
		httpServer := httptest.NewServer(rest.NewHandler(service, rest.Options{}))
		t.Cleanup(httpServer.Close)
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		grpcServer := rpc.NewServer(service, rpc.Options{})
		go grpcServer.Serve(listener) //nolint:errcheck // It ends with Stop.
		t.Cleanup(grpcServer.GracefulStop)
		args = append(args, spec.Name, httpServer.URL, listener.Addr().String())
	}
	keystest.Python(t, "mlserver", args...)
}

// assertLevelsOff allows far less growth than a leak in every round would cause.
func assertLevelsOff(t *testing.T, rounds int, work func(round int)) {
	resident := func() int {
		debug.FreeOSMemory()
		statm, err := os.ReadFile("/proc/self/statm")
		if err != nil {
			t.Skip("this machine has no /proc to read resident memory from")
		}
		pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
		require.NoError(t, err)
		return pages * os.Getpagesize()
	}
	var settled int
	for round := range rounds {
		if work(round); round == rounds/4 {
			settled = resident()
		}
	}
	final := resident()
	t.Logf("resident memory went from %d to %d MiB", settled>>20, final>>20)
	assert.Less(t, final-settled, 32<<20)
}
