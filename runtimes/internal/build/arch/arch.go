// Package arch knows model architectures: how to read each one's config.json,
// and its forward pass over a checkpoint. Each has one file.
package arch

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/build/weights"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

// BuilderVersion keys converted graphs. Raise it with any change to the graph
// that a checkpoint gives, here or in package graph.
const BuilderVersion = "10"

// family is one model_type.
type family struct {
	read func(*config) *Model
	keys keys.Table
}

var families = map[string]family{
	"bart":         {newBART, seq2seqKeys.With(bartKeys)},
	"t5":           {newT5, t5Keys},
	"whisper":      {newWhisper, whisperKeys},
	"gemma3_text":  {newGemma3, gemma3Keys},
	"gemma4_text":  {newGemma4, gemma4Keys},
	"granite":      {newGranite, graniteKeys},
	"phi3":         {newPhi3, phi3Keys},
	"smollm3":      {newSmolLM3, smolLM3Keys},
	"gpt2":         {newGPT2, gpt2Keys},
	"lfm2":         {newLFM2, lfm2Keys},
	"llama":        {newLlama, llamaKeys},
	"mistral":      {newMistral, llamaFamilyKeys},
	"ministral":    {newMistral, llamaFamilyKeys},
	"qwen2":        {newQwen2, qwen2Keys},
	"qwen3":        {newQwen3, qwen3Keys},
	"qwen3_moe":    {newQwen3MoE, qwen3MoEKeys},
	"qwen3_5_text": {newQwen35, qwen35Keys},

	"qwen3_5_moe_text": {newQwen35MoE, qwen35MoEKeys},
}

// generators adds the types that wrap a family.
func generators() map[string]family {
	all := maps.Clone(families)
	for modelType, wrapper := range multimodals {
		all[modelType] = wrapper.family()
	}
	return all
}

// Model is an architecture with the sizes of one config.json.
type Model struct {
	Shape graph.DecoderShape
	// RelativePositions says that the source's limit is the tokenizer's to set.
	RelativePositions bool
	// classes are transformers' names for the model with its language head.
	classes []string
	// One of prefixes starts the names of the weights below the head. Checkpoints
	// come with it and without. spare starts those of weights that text does not need.
	prefixes, spare []string
	forward         func(*graph.Decoder, *checkpoint)
	// stack is nil unless the family's layers can also read whole texts.
	stack *stack
	// encode is nil unless the model is an encoder-decoder.
	encode func(*graph.SourceEncoder, *checkpoint)
}

// Read checks a parsed config.json. It refuses, by name, any option that would
// make our arithmetic differ from transformers'.
func Read(values map[string]any) (*Model, error) {
	c := &config{values: values}
	modelType := c.text("model_type", "")
	family, known := generators()[modelType]
	if !known {
		return nil, unbuiltType(modelType, "to generate text")
	}
	model := family.read(c)
	if classes := c.texts("architectures"); len(classes) > 0 && !slices.ContainsFunc(classes, model.isClass) {
		c.refuse("architectures", "%s is not supported; for %s we build %s", strings.Join(classes, ", "), modelType, model.classes[0])
	}
	return model, c.check(family.keys)
}

// isClass ignores case, because early Llama conversions wrote LLaMAForCausalLM.
func (m *Model) isClass(class string) bool {
	return slices.ContainsFunc(m.classes, func(ours string) bool { return strings.EqualFold(class, ours) })
}

// Convert writes the model's graph and weights into dir.
func (m *Model) Convert(ctx context.Context, source *weights.Checkpoint, target graph.Target, dir string) error {
	w := &checkpoint{source: source, prefixes: m.prefixes, used: map[string]bool{}}
	if m.encode != nil {
		err := graph.Write(ctx, filepath.Join(dir, graph.SourceDir), target, func(b *graph.Builder) {
			w.fail = b.Fail
			m.encode(graph.NewSourceEncoder(b, m.Shape), w)
		})
		if err != nil {
			return err
		}
	}
	return graph.Write(ctx, dir, target, func(b *graph.Builder) {
		w.fail = b.Fail
		m.forward(graph.NewDecoder(b, m.Shape), w)
		w.refuseUnused(m.spare)
	})
}
