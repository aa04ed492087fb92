package onnx

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
	v2 "github.com/ortserve/ortserve/v2"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// folder is a runtimes.Files with no guards of its own.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) List(context.Context) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(string(f)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

func (f folder) Stat(_ context.Context, name string) (runtimes.FileInfo, error) {
	info, err := os.Stat(filepath.Join(string(f), name))
	if err != nil {
		return runtimes.FileInfo{}, err
	}
	return runtimes.FileInfo{Size: info.Size(), Identity: fmt.Sprint(info.ModTime().UnixNano())}, nil
}

func (f folder) Fetch(ctx context.Context, name string) (string, error) {
	_, err := f.Stat(ctx, name)
	return filepath.Join(string(f), name), err
}

func example(name string) runtimes.Spec {
	return runtimes.Spec{Name: name, Device: "cpu", Files: folder(filepath.Join("../../examples/models", name))}
}

func fixture(name string) runtimes.Spec {
	return runtimes.Spec{Name: name, Device: "cpu", Files: folder("testdata"), File: name + ".onnx"}
}

func inFolder(dir string) runtimes.Spec {
	return runtimes.Spec{Name: "model", Device: "cpu", Files: folder(dir)}
}

func load(t testing.TB, spec runtimes.Spec) runtimes.Model {
	t.Helper()
	return loadOn(t, orttest.Host(t), spec)
}

func loadOn(t testing.TB, host runtimes.Host, spec runtimes.Spec) runtimes.Model {
	t.Helper()
	m, err := New(host).Load(t.Context(), spec)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, m.Close()) })
	return m
}

// loadLogged also returns what the load logged.
func loadLogged(t *testing.T, spec runtimes.Spec) (runtimes.Model, *strings.Builder) {
	t.Helper()
	host, log := orttest.Host(t), &strings.Builder{}
	host.Logger = slog.New(slog.NewTextHandler(log, nil))
	return loadOn(t, host, spec), log
}

// loadError also checks that the failed load gave its memory back.
func loadError(t *testing.T, spec runtimes.Spec) error {
	t.Helper()
	host := orttest.Host(t)
	free := host.Memory.Free()
	_, err := New(host).Load(t.Context(), spec)
	require.Error(t, err)
	require.Equal(t, free, host.Memory.Free())
	return err
}

func request(inputs ...v2.Tensor) *v2.InferRequest { return &v2.InferRequest{Inputs: inputs} }

func infer(t testing.TB, m runtimes.Model, inputs ...v2.Tensor) []v2.Tensor {
	t.Helper()
	reply, err := m.Infer(t.Context(), request(inputs...))
	require.NoError(t, err)
	return reply.Outputs
}

type outcome struct {
	*v2.InferResponse
	err error
}

func inferTogether(t *testing.T, m runtimes.Model, requests ...*v2.InferRequest) []outcome {
	outcomes := make([]outcome, len(requests))
	var wg sync.WaitGroup
	for i, req := range requests {
		wg.Go(func() { outcomes[i].InferResponse, outcomes[i].err = m.Infer(t.Context(), req) })
	}
	wg.Wait()
	return outcomes
}

func vector[T v2.Element](name string, values ...T) v2.Tensor {
	return v2.NewTensor(name, []int64{int64(len(values))}, values)
}

func valuesOf[T v2.Element](t testing.TB, tensor v2.Tensor) []T {
	t.Helper()
	_, err := tensor.ResolveShape()
	require.NoError(t, err)
	values, err := v2.Values[T](tensor)
	require.NoError(t, err)
	return values
}

func stringsOf(t *testing.T, tensor v2.Tensor) []string {
	t.Helper()
	_, err := tensor.ResolveShape()
	require.NoError(t, err)
	values, err := tensor.Strings()
	require.NoError(t, err)
	return values
}

func countsOf(m runtimes.Model) runtimes.Counts { return m.(runtimes.Counter).Counts() }
