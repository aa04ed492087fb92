package huggingface

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/probe"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
)

func (s subject) probes(target graph.Target) graph.Probes {
	probes, err := graph.ReadProbes(s.build(target))
	require.NoError(s.t, err)
	return probes
}

// checkAttention runs a model's probes on the CPU, with our operators for CUDA's, and with values
// rounded as a GPU stores them. Unless it is nil, spoil first changes the fast operator.
func (s subject) checkAttention(target graph.Target, spoil func(*onnxpb.Node)) error {
	probes, options := s.probes(target), s.start("cpu")
	options.Kernels = true
	rewrite := func(dirs ...string) {
		for _, dir := range dirs {
			g := readGraphs(s.t, dir)[0]
			g.widen(true)
			for _, node := range g.Node {
				if node.GetDomain() == "ortserve" && spoil != nil {
					spoil(node)
				}
			}
			g.save(s.t)
		}
	}
	for _, p := range probes.Paged {
		rewrite(p.FastDir, p.PlainDir)
	}
	for _, p := range probes.Packed {
		rewrite(p.FastDir, p.PlainDir)
	}
	if len(probes.Paged) > 0 {
		return probe.Check{Float: cpuFP32.Float, Tolerance: probe.For(target.Float, options).Tolerance, Options: options}.PagedAttention(probes.Paged)
	}
	require.NotEmpty(s.t, probes.Packed)
	return probe.For(target.Float, options).PackedAttention(s.t.Context(), probes.Packed)
}

func TestAModelHasAProbeForEachFastOperatorThatSuitsIt(t *testing.T) {
	quantized := cudaFP16
	quantized.Bits = 8
	for _, c := range []struct {
		files         folder
		target        graph.Target
		paged, packed int
	}{
		{tiny("llama"), cudaBF16, 1, 0},
		{tiny("llama"), plainly(cudaFP16), 1, 0},
		{tiny("llama"), plainly(cudaFP32), 0, 0},
		{tiny("llama"), cpuFP32, 0, 0},
		{tiny("llama"), quantized, 1, 0},
		{tiny("qwen2"), cudaFP16, 2, 0}, // Only some of its layers have a window.
		{tiny("gemma4"), cudaBF16, 2, 0},
		{seq2seq("bart"), quantized, 0, 0},
		{tinyEncoder("bert-states"), cudaFP32, 0, 1},
		{tinyEncoder("bert-states"), plainly(cudaFP16), 0, 1},
		{tinyEncoder("bert-states"), cudaBF16, 0, 0},
		{tinyEncoder("modernbert-states"), cudaFP16, 0, 1},
		{tinyEncoder("deberta-v2-states"), cudaFP16, 0, 0},
	} {
		probes := newSubject(t, c.files).probes(c.target)
		assert.Equal(t, []any{c.paged, c.packed, c.target.Bits > 0}, []any{len(probes.Paged), len(probes.Packed), len(probes.Products) > 0}, "%s %+v", c.files, c.target)
	}
}

func TestProbesPassAttentionThatOnlyRounds(t *testing.T) {
	for _, name := range []string{"gemma4", "gpt2-layer-scaled", "llama", "mistral", "qwen2", "qwen3"} {
		for _, target := range []graph.Target{cudaFP16, cudaBF16} {
			assert.NoError(t, newSubject(t, tiny(name)).checkAttention(target, nil), "%s %v", name, target.Float)
		}
	}
	for _, name := range []string{"bert-states", "bart-entailment", "mpnet-states"} {
		for _, target := range []graph.Target{cudaFP16, cudaFP32} {
			assert.NoError(t, newSubject(t, tinyEncoder(name)).checkAttention(target, nil), "%s %v", name, target.Float)
		}
	}
}

func TestProbesCatchAttentionThatIsWrong(t *testing.T) {
	change := func(name string, how func(*onnxpb.Attribute)) func(*onnxpb.Node) {
		return func(node *onnxpb.Node) {
			how(node.Attribute[slices.IndexFunc(node.Attribute, func(a *onnxpb.Attribute) bool { return a.GetName() == name })])
		}
	}
	swap := func(i, j int) func(*onnxpb.Node) {
		return func(node *onnxpb.Node) { node.Input[i], node.Input[j] = node.Input[j], node.Input[i] }
	}
	const cos, sin = 8, 9
	for name, c := range map[string]struct {
		files folder
		spoil func(*onnxpb.Node)
	}{
		"a window one too long": {tiny("mistral"), change("window", func(a *onnxpb.Attribute) { *a.I++ })},
		"another scale":         {tiny("gpt2"), change("scale", func(a *onnxpb.Attribute) { *a.F *= 1.25 })},
		"no rotation":           {tiny("llama"), func(node *onnxpb.Node) { node.Input = node.Input[:cos] }},
		"swapped tables":        {tiny("llama"), func(node *onnxpb.Node) { node.Input[sin] = node.Input[cos] }},
		"keys for values":       {tiny("qwen3"), swap(1, 2)},
		"texts that run on":     {tinyEncoder("bert-states"), func(node *onnxpb.Node) { node.Input = node.Input[:3] }},
		"no bias":               {tinyEncoder("mpnet-states"), func(node *onnxpb.Node) { node.Input = node.Input[:4] }},
		"keys for queries":      {tinyEncoder("bert-states"), swap(0, 1)},
	} {
		// The tolerance of bf16 is the widest, and encoders do not pack it.
		s, target := newSubject(t, c.files), cudaFP16
		if s.pipeline.Generates() {
			target = cudaBF16
		}
		assert.ErrorContains(t, s.checkAttention(target, c.spoil), "differs from the plain path", name)
	}
}

// The CPU provider has one way to multiply, so this shows only that the probes are sound graphs.
func TestProbesOfProductsRunOnTheModelsOwnWeights(t *testing.T) {
	for files, bits := range map[folder]int{tiny("gpt2"): 8, seq2seq("t5"): 4} {
		s, target := newSubject(t, files), cudaFP16
		target.Bits = bits
		products := s.probes(target).Products
		require.NotEmpty(t, products)
		for _, p := range products {
			assert.Zero(t, p.Inputs%64+p.Outputs%64, "the fused kernel takes whole tiles")
		}
		assert.NoError(t, probe.For(target.Float, s.start("cpu")).FusedProducts(t.Context(), products))
	}
}
