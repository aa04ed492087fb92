package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

const externalDataModel = moduleRoot + "runtimes/onnx/testdata/external"

// newRepository copies a text model, and an ONNX model that adds 15, into a folder.
func newRepository(t *testing.T) (dir string) {
	dir = t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "text"), os.DirFS(tinyModels+"llama")))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "adder"), os.DirFS(externalDataModel)))
	return dir
}

// underLoad calls both models every way there is, checking each answer, for as
// long as work runs.
func underLoad(t *testing.T, server *servertest.Server, work func()) {
	want := tinyContinuations(t, "llama")[0]
	text := textRequest("text", v2.Parameters{"max_new_tokens": 24, "return_full_text": false}, want.Prompt)
	text.Outputs = []v2.RequestedOutput{{Name: "generated_text"}}
	zeros := &v2.InferRequest{ModelName: "adder", Inputs: []v2.Tensor{v2.NewTensor("x", []int64{1, 256}, make([]float32, 256))}}
	fifteens := v2.NewTensor("", nil, slices.Repeat([]float32{15}, 256)).Data

	ctx, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	var calls atomic.Int64
	for _, client := range []interface {
		v2.Service
		v2.Streamer
	}{server.REST, server.GRPC} {
		for _, call := range []func() bool{
			func() bool {
				reply, err := client.Infer(t.Context(), zeros)
				return assert.NoError(t, err) && assert.Equal(t, fifteens, reply.Outputs[0].Data)
			},
			func() bool {
				reply, err := client.Infer(t.Context(), text)
				return assert.NoError(t, err) && assert.Equal(t, []string{want.Text}, outputStrings(t, reply, "generated_text"))
			},
			func() bool {
				var joined string
				err := client.InferStream(t.Context(), text, func(part *v2.InferResponse) error {
					joined += outputStrings(t, part, "generated_text")[0]
					return nil
				})
				return assert.NoError(t, err) && assert.Equal(t, want.Text, joined)
			},
		} {
			callers.Go(func() {
				for call() && ctx.Err() == nil {
					calls.Add(1)
					time.Sleep(time.Millisecond)
				}
			})
		}
	}
	defer func() {
		stop()
		callers.Wait()
		t.Log("calls:", calls.Load())
	}()
	work()
}

// replace updates a file as a deployment tool does.
func replace(t *testing.T, path string, content []byte) {
	require.NoError(t, os.WriteFile(path+".new", content, 0o644))
	require.NoError(t, os.Rename(path+".new", path))
}

// swapUnderLoad replaces both models so many times, and returns the resident
// memory after each.
func swapUnderLoad(t *testing.T, swaps int) (resident []int64) {
	dir := newRepository(t)
	server := servertest.Start(t, dir, "--threads=1")
	underLoad(t, server, func() {
		for swap := range swaps {
			for model, file := range map[string]string{"text": "config.json", "adder": "model.onnx"} {
				path := filepath.Join(dir, model, file)
				replace(t, path, readFile(t, path))
				require.NoError(t, server.GRPC.LoadModel(t.Context(), model, nil), swap)
			}
			resident = append(resident, server.ResidentBytes(t))
		}
	})
	assert.Equal(t, 2*swaps, strings.Count(server.Log(), "replaced=true"))
	return resident
}

func TestSwapsFailNoCall(t *testing.T) { swapUnderLoad(t, 20) }

func TestBadUpdatesLeaveTheOldModelServing(t *testing.T) {
	dir := newRepository(t)
	server := servertest.Start(t, dir, "--threads=1")
	underLoad(t, server, func() {
		for _, file := range []string{"text/model.safetensors", "adder/model.onnx", "adder/weights.bin"} {
			model, path := filepath.Dir(file), filepath.Join(dir, file)
			good := readFile(t, path)
			damages := map[string][]byte{
				"cut off": good[:len(good)/2],
				"Git LFS": []byte("version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("0", 64) + "\nsize 1234\n"),
				"HTML":    []byte("<!DOCTYPE html>\n<html><body>Sign in</body></html>"),
			}
			if file != "adder/weights.bin" { // Bare numbers have no form to break.
				damages["(not a safetensors file|corrupt)"] = slices.Repeat([]byte{0xff}, len(good))
			}
			for cause, content := range damages {
				// Written in place, which would be fatal to a model that had the file mapped.
				require.NoError(t, os.WriteFile(path, content, 0o644))
				err := server.REST.LoadModel(t.Context(), model, nil)
				require.ErrorContains(t, err, filepath.Base(file))
				assert.Regexp(t, cause, err.Error())

				index, err := server.REST.RepositoryIndex(t.Context(), true)
				require.NoError(t, err)
				entry := index[slices.IndexFunc(index, func(e v2.IndexEntry) bool { return e.Name == model })]
				assert.Regexp(t, cause, entry.Reason)
				time.Sleep(10 * time.Millisecond)
			}
			require.NoError(t, os.WriteFile(path, good, 0o644))
			require.NoError(t, server.REST.LoadModel(t.Context(), model, nil))
		}
	})
	assert.NoError(t, server.Stop())
}

func TestAHundredModelsStartNoThreadsOfTheirOwn(t *testing.T) {
	dir := t.TempDir()
	for i := range 100 {
		require.NoError(t, os.CopyFS(filepath.Join(dir, fmt.Sprint("iris-", i)), os.DirFS(exampleModels+"iris")))
	}
	// Go's own threads would otherwise grow with the machine.
	t.Setenv("GOMAXPROCS", "2")
	server := servertest.Start(t, dir, "--threads=4")
	index, err := server.GRPC.RepositoryIndex(t.Context(), true)
	require.NoError(t, err)
	assert.Len(t, index, 100)
	threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", server.Process.Pid))
	if err != nil {
		t.Skip("this machine has no /proc to count threads in:", err)
	}
	assert.Less(t, len(threads), 50)
}

func TestPullWritesAFolderThatNeedsNoConversion(t *testing.T) {
	output := filepath.Join(t.TempDir(), "out")
	printed, err := exec.Command(servertest.Binary(t), "pull", newRepository(t), "--output", output).CombinedOutput()
	require.NoError(t, err, string(printed))
	server := servertest.Start(t, output)
	underLoad(t, server, func() {})
	assert.NotContains(t, server.Log(), "converted the weights")
}
