package huggingface

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/probe"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	"github.com/ortserve/ortserve/runtimes/internal/ort/onnxpb"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestAnAdapterOfExpertsIsMergedOrRefused(t *testing.T) {
	files, host := adapter("qwen3-moe-experts"), orttest.Host(t)
	base := loadOn(t, host, runtimes.Spec{Files: files.baseOf(t), Device: "cpu"})
	g := loadOn(t, host, adapterSpec(t, files, base, ""))
	assert.False(t, g.Info().SharesBase)
	g.answersAs(t, files)

	stacked := files.withOptions(t, map[string]any{"target_parameters": []string{"mlp.experts.gate_up_proj"}})
	_, err := New(host, Options{}).Load(t.Context(), adapterSpec(t, stacked, base, ""))
	require.ErrorContains(t, err, "target_parameters")
}

func TestExpertsThatConfigMisdescribesAreRefused(t *testing.T) {
	for want, changes := range map[string]map[string]any{
		"num_experts_per_tok: 6 is not a whole number from 1 to 5": {"num_experts_per_tok": 6},
		"num_experts: 5000 is not a whole number from 1 to 4096":   {"num_experts": 5000},
		`"layers.0.mlp.gate.weight" has shape [5 32]`:              {"num_experts": 4},
		`"layers.0.mlp.experts.0.gate_proj.weight" has shape`:      {"moe_intermediate_size": 48},
		`"layers.1.mlp.gate.weight" is missing`:                    {"mlp_only_layers": []int{}},
		`"layers.0.mlp.gate_proj.weight" is missing`:               {"decoder_sparse_step": 3},
	} {
		_, err := New(orttest.Host(t), Options{}).Load(t.Context(), runtimes.Spec{Files: tiny("qwen3-moe").edited(t, changes)})
		require.ErrorContains(t, err, want)
	}
}

// The CPU provider's MoE and QMoE stand in for CUDA's.
func TestTheProbeOfExpertsPassesRoundingAndCatchesFaults(t *testing.T) {
	check := func(target graph.Target, spoil func(*onnxpb.Node)) error {
		s := newSubject(t, tiny("qwen3-moe"))
		probes := s.probes(target).Experts
		require.Len(t, probes, 1)
		for _, dir := range []string{probes[0].FastDir, probes[0].PlainDir} {
			g := readGraphs(t, dir)[0]
			g.widen(true)
			for _, node := range g.Node {
				if strings.HasSuffix(node.GetOpType(), "MoE") {
					spoil(node)
				}
			}
			g.save(t)
		}
		return probe.For(target.Float, s.start("cpu")).FusedExperts(t.Context(), probes)
	}
	for _, target := range []graph.Target{cudaFP32, cudaFP16, cudaBF16, {Float: cudaFP16.Float, CUDA: true, Bits: 8}, {Float: cudaFP16.Float, CUDA: true, Bits: 4}} {
		require.NoError(t, check(target, func(*onnxpb.Node) {}), "%+v", target)
		require.ErrorContains(t, check(target, func(node *onnxpb.Node) { *node.Attribute[0].I-- }), "differs from the plain path", "with a pick fewer")
	}
}

func TestTheReferencesDependOnEachPartOfAMixture(t *testing.T) {
	type object = map[string]any
	qwen3, qwen35, gemma4 := tiny("qwen3-moe"), tiny("qwen3_5-moe"), tiny("gemma4-moe")
	for name, without := range map[string]folder{
		"normalized shares":        qwen3.edited(t, object{"norm_topk_prob": false}),
		"the last pick":            qwen3.edited(t, object{"num_experts_per_tok": 2}),
		"leaving experts out":      qwen3.edited(t, object{"num_experts_per_tok": 4}),
		"Qwen3.5's last pick":      qwen35.editedText(t, object{"num_experts_per_tok": 2}),
		"its shared expert":        qwen35.scaled(t, "shared_expert.down_proj.weight", 0),
		"that expert's gate":       qwen35.scaled(t, "shared_expert_gate.weight", 0),
		"Gemma's last pick":        gemma4.edited(t, object{"top_k_experts": 2}),
		"the gain of its router":   gemma4.scaled(t, "router.scale", 2),
		"the scales of its shares": gemma4.scaled(t, "router.per_expert_scale", -1),
	} {
		assert.Greater(t, worstError(t, without, "fp32"), float32(10*tolerance), name)
	}
}

// Qwen published Qwen3.5 so.
func TestATypeThatOnlyTheTextModelNamesIsTheCheckpoints(t *testing.T) {
	s := newSubject(t, tiny("qwen3_5-moe").editedText(t, map[string]any{"dtype": "bfloat16"}).edited(t, map[string]any{"dtype": nil}))
	target, err := s.chooseTarget("auto", true)
	require.NoError(t, err)
	assert.Equal(t, onnxpb.DataType_BFLOAT16, target.Float)
	assert.Equal(t, s.ShardBytes()/2, convert.GraphBytes(s.Model, graph.Target{Bits: 8}))
}

func TestThePlainPathsEstimateCountsEveryExpert(t *testing.T) {
	const experts, inner, tokens = 128, 768, 10
	// transformers 5 takes either name.
	for _, key := range []string{"num_experts", "num_local_experts"} {
		s := newSubject(t, tiny("qwen3-moe").edited(t, map[string]any{key: experts, "moe_intermediate_size": inner}))
		l := pipeline.Loader{Conversion: &convert.Conversion{Source: s.Model, Target: plainly(cudaFP16)}, Device: ort.Device{CUDA: true}}
		gatesAndUps := int64(2 * tokens * experts * inner * cudaFP16.Float.Size())
		assert.Greater(t, l.WorkingBytes(tokens, 0), gatesAndUps, key)
		l.Target = cudaFP16
		assert.Less(t, l.WorkingBytes(tokens, 0), gatesAndUps/10, key)
	}
}
