package huggingface

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/speech"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/vision"
	"github.com/ortserve/ortserve/runtimes/internal/build/arch"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	largestFP16 = 65504
	// kernelList is written by TestStandInPlacesEveryOperator.
	kernelList = "testdata/cuda_kernels.txt"
)

// rounded runs a CUDA graph on the CPU, rounding wherever a GPU would store.
func (s subject) rounded(target graph.Target) [][]float32 {
	dir := s.build(target)
	for _, g := range readGraphs(s.t, dir) {
		g.widen(true)
		g.save(s.t)
	}
	return s.run(widened(dir))
}

// widened runs CUDA's graphs on the CPU, after [typedGraph.widen].
func widened(dir string) trial {
	return trial{dir: dir, target: graph.Target{Float: cpuFP32.Float, CUDA: true}, device: "cpu", kernels: true}
}

func agreesWithFP32OnTheCPU(t *testing.T, s subject) {
	want := s.reference()
	// The CPU provider has every operator but CUDA's paged and packed attention.
	for target, tolerance := range map[graph.Target]float64{plainly(cudaFP16): s.tolerance(cudaFP16), plainly(cudaFP32): 1e-5} {
		assertNear(t, want, s.run(trial{dir: s.build(target), target: target, device: "cpu"}), tolerance)
	}
	for _, target := range []graph.Target{cudaFP16, cudaBF16} {
		assertNear(t, want, s.rounded(target), s.tolerance(target))
	}
}

func TestCUDAGraphsAgreeWithFP32OnTheCPU(t *testing.T) { forEachBuilt(t, agreesWithFP32OnTheCPU) }

// peaks runs the fp16 graphs in fp32. It returns the largest magnitude among the
// values that they type fp16, and among those that they keep in fp32.
func (s subject) peaks() (half, wide float32) {
	dir := s.build(cudaFP16)
	graphs := readGraphs(s.t, dir)
	var names [][]string
	for _, g := range graphs {
		g.widen(false)
		names = append(names, g.exposePeaks())
		g.save(s.t)
	}
	note := func(which int, peaks []float32) {
		for i, peak := range peaks {
			if isHalf(graphs[which].types[names[which][i%len(names[which])]]) {
				half = max(half, peak)
			} else {
				wide = max(wide, peak)
			}
		}
	}
	how := widened(dir)
	how.width = len(names[0])
	for _, row := range s.run(how) {
		note(0, row)
	}
	if len(graphs) > 1 {
		note(1, s.sourcePeaks(graphs[1]))
	}
	s.t.Logf("largest value typed fp16 %.0f, typed fp32 %.0f", half, wide)
	return half, wide
}

func (s subject) sourcePeaks(g *typedGraph) []float32 {
	session, err := ort.Open(g.path, s.start("cpu"))
	require.NoError(s.t, err)
	defer session.Close()
	shape, length := s.decoderShape(), 128
	inputs := []v2.Tensor{
		v2.NewTensor(graph.InputTokens, []int64{int64(length)}, s.tokens(length)),
		v2.NewTensor(graph.InputPositions, []int64{int64(length)}, blockRange(0, length)),
	}
	if shape.SourceFrames > 0 {
		length = shape.SourceContext
		inputs = []v2.Tensor{v2.NewTensor(graph.InputFeatures, []int64{int64(shape.SourceFrames), int64(shape.SourceBins)}, spectrogram(shape, 0))}
	}
	inputs = append(inputs, v2.NewTensor(graph.InputSlots, []int64{1, int64(length)}, blockRange(0, length)))
	for tensor := range 2 * shape.Layers {
		name, _ := graph.CacheNames(tensor)
		inputs = append(inputs, v2.NewTensor(name, []int64{int64(length), int64(shape.KVHeads), int64(shape.HeadSize)}, make([]float32, length*shape.KVHeads*shape.HeadSize)))
	}
	outputs, err := session.Run(s.t.Context(), inputs, []string{peaksOutput})
	require.NoError(s.t, err)
	peaks, err := v2.Values[float32](outputs[0])
	require.NoError(s.t, err)
	return peaks
}

func staysInFP16Range(t *testing.T, s subject) {
	half, _ := s.peaks()
	require.True(t, half > 0 && half <= largestFP16, "a value typed fp16 reaches %v", half)
}

func TestValuesTypedFP16StayInRange(t *testing.T) { forEachBuilt(t, staysInFP16Range) }

// scaled is a copy of the folder, with some weights multiplied.
func (f folder) scaled(t *testing.T, suffix string, factor float32) folder {
	edited := f.edited(t, nil)
	file, err := os.ReadFile(edited.path("model.safetensors"))
	require.NoError(t, err)
	start := 8 + binary.LittleEndian.Uint64(file)
	var header map[string]struct {
		DType   string
		Offsets [2]uint64 `json:"data_offsets"`
	}
	require.NoError(t, json.Unmarshal(file[8:start], &header))
	for name, tensor := range header {
		if strings.HasSuffix(name, suffix) {
			require.Equal(t, "BF16", tensor.DType)
			for value := range slices.Chunk(file[start+tensor.Offsets[0]:start+tensor.Offsets[1]], 2) {
				product := factor * math.Float32frombits(uint32(binary.LittleEndian.Uint16(value))<<16)
				binary.LittleEndian.PutUint16(value, uint16(math.Float32bits(product)>>16))
			}
		}
	}
	require.NoError(t, os.WriteFile(edited.path("model.safetensors"), file, 0o644))
	return edited
}

func TestTheRangeCheckSeesAnOverflow(t *testing.T) {
	half, wide := newSubject(t, seq2seq("t5").scaled(t, ".wo.weight", 50000)).peaks()
	assert.Greater(t, wide, float32(largestFP16), "T5 needs its fp32 parts")
	assert.Less(t, half, float32(largestFP16), "and they are enough")

	for _, stack := range []string{"encoder.block.0.layer.1", "decoder.block.0.layer.2"} {
		half, _ = newSubject(t, seq2seq("t5").scaled(t, stack+".DenseReluDense.wi.weight", 50000)).peaks()
		assert.Greater(t, half, float32(largestFP16), stack)
	}
}

func plainly(target graph.Target) graph.Target {
	target.PlainAttention, target.PlainExperts = true, true
	return target
}

func (s subject) cudaDTypes() []string {
	if vision.Suits(s.Model) || speech.Suits(s.Model) {
		return []string{"fp16", "bf16", "fp32", "int8"}
	}
	if arch.OverflowsFP16(s.Config) {
		return []string{"bf16", "fp32", "int8", "int4"}
	}
	return []string{"fp16", "bf16", "fp32", "int8", "int4"}
}

// cudaTargets are those that a model may be asked to run in.
func (s subject) cudaTargets() (targets []graph.Target) {
	for _, dtype := range s.cudaDTypes() {
		target, err := s.chooseTarget(dtype, true)
		require.NoError(s.t, err)
		targets = append(targets, target)
	}
	return append(targets, plainly(cudaFP16), plainly(cudaBF16))
}

func TestEveryOperatorHasACUDAKernel(t *testing.T) {
	list, err := os.ReadFile(kernelList)
	require.NoError(t, err)
	known := strings.Split(string(list), "\n")
	forEachBuilt(t, func(t *testing.T, s subject) {
		for _, target := range s.cudaTargets() {
			for _, g := range readGraphs(t, s.build(target)) {
				unknown := slices.DeleteFunc(g.signatures(), func(signature string) bool { return slices.Contains(known, signature) })
				assert.Empty(t, unknown, "the CUDA provider has not been seen to take these; the first lines of %s say how to ask it", kernelList)
			}
		}
	})
}
