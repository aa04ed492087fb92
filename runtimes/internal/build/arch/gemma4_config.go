package arch

import (
	"maps"
	"slices"
	"strconv"

	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
)

var gemma4Keys = decoderKeys.With(keys.Table{
	Applied: []string{
		"hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim",
		"max_position_embeddings", "rms_norm_eps", "hidden_activation", "attention_bias", "final_logit_softcapping",
		"sliding_window", "layer_types", "rope_parameters", "global_head_dim", "num_global_key_value_heads", "per_layer_config",
		"attention_k_eq_v", "num_kv_shared_layers", "use_double_wide_mlp", "hidden_size_per_layer_input", "vocab_size_per_layer_input",
		"enable_moe_block", "num_experts", "top_k_experts", "moe_intermediate_size",
	},
	Refused: map[string][]string{
		// Only an image's tokens look ahead.
		"use_bidirectional_attention": {`"vision"`},
		"rope_scaling":                nil, "rope_theta": nil, "original_max_position_embeddings": nil,
	},
})

// gemma4Placeholders are the wrapper's keys for the tokens that stand for media, with their defaults.
var gemma4Placeholders = map[string]float64{"image_token_id": 258880, "audio_token_id": 258881, "video_token_id": 258884}

func newGemma4(c *config) *Model {
	m := &gemma4{
		width: c.size("hidden_size", 2304), inner: c.size("intermediate_size", 9216), heads: c.size("num_attention_heads", 8),
		perLayerWidth: c.count("hidden_size_per_layer_input", 256), epsilon: c.number("rms_norm_eps", 1e-6),
		gatedUnit: c.gatedUnit("hidden_activation", "gelu_pytorch_tanh"), activation: c.activation("hidden_activation", "gelu_pytorch_tanh"),
		tied: c.flag("tie_word_embeddings", true), bias: c.flag("attention_bias", false),
	}
	m.Vocabulary, m.Context = c.size("vocab_size", 262144), c.size("max_position_embeddings", 131072)
	if m.perLayerVocabulary = c.count("vocab_size_per_layer_input", 262144); m.perLayerWidth > 0 && m.perLayerVocabulary < m.Vocabulary {
		c.refuse("vocab_size_per_layer_input", "%d leaves out some of the %d tokens", m.perLayerVocabulary, m.Vocabulary)
	}
	if m.borrowerInner = m.inner; c.flag("use_double_wide_mlp", false) {
		m.borrowerInner *= 2
	}
	if c.has("final_logit_softcapping") {
		m.softCap = c.positive("final_logit_softcapping", 0)
	}
	if c.flag("enable_moe_block", false) {
		m.experts = readExperts(c, "top_k_experts", experts{width: m.width, activation: c.text("hidden_activation", "gelu_pytorch_tanh"), normalizes: true})
	}
	m.readKinds(c)
	m.layOutCache(c)
	if c.parent != nil {
		m.readPlaceholders(c)
	}
	return &Model{Shape: m.DecoderShape, classes: []string{"Gemma4ForCausalLM"}, prefixes: []string{"model."}, forward: m.forward}
}

func (m *gemma4) readKinds(c *config) {
	ropes := c.object("rope_parameters")
	if ropes.refuseAllBut("full_attention", "sliding_attention"); ropes.values == nil {
		ropes.values = map[string]any{
			"sliding_attention": map[string]any{"rope_theta": 1e4},
			"full_attention":    map[string]any{"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
		}
	}
	windows := readWindows(c, c.layers("num_hidden_layers", 30), c.size("sliding_window", 512), func(layer int) bool { return (layer+1)%6 != 0 })
	windows[len(windows)-1] = 0 // transformers makes the last layer global, whatever the file says.
	overrides, byType := readLayerOverrides(c, len(windows)), map[string]*gemma4Kind{}
	for i, window := range windows {
		layerType, keysAreValues := "sliding_attention", false
		if window == 0 {
			layerType, keysAreValues = "full_attention", c.flag("attention_k_eq_v", false)
		}
		kv := graph.HeadShape{Count: c.size("num_key_value_heads", 4), Size: c.size("head_dim", 256)}
		// Newer files list the layers that differ, and older ones have two keys for the global layers.
		if _, isListed := c.values["per_layer_config"]; !isListed && window == 0 {
			if kv.Size = c.size("global_head_dim", 512); keysAreValues {
				kv.Count = c.size("num_global_key_value_heads", kv.Count)
			}
		}
		kv = graph.HeadShape{Count: overrides[i].kvHeads(m.heads, kv.Count), Size: overrides[i].headSize(kv.Size)}
		if byType[layerType] == nil {
			rope := readRotary(c, ropes.object(layerType), 0, kv.Size, m.Context)
			rope.positions = m.Context
			byType[layerType] = &gemma4Kind{kv: kv, window: window, rotary: rope, keysAreValues: keysAreValues, lender: -1}
		} else if byType[layerType].kv != kv {
			c.refuse("per_layer_config", "layer %d has other heads than the %s layers before it", i, layerType)
		}
		m.kinds = append(m.kinds, byType[layerType])
	}
}

// readLayerOverrides has each layer's entry of per_layer_config. An empty one passes its errors to c.
func readLayerOverrides(c *config, layers int) []*config {
	listed, overrides := c.object("per_layer_config"), make([]*config, layers)
	for i := range overrides {
		overrides[i] = &config{path: "layer " + strconv.Itoa(i), parent: c}
	}
	for _, key := range slices.Sorted(maps.Keys(listed.values)) {
		layer, err := strconv.Atoi(key)
		if err != nil || layer < 0 || layer >= layers {
			c.refuse("per_layer_config", "%.20q is not one of the %d layers", key, layers)
			continue
		}
		overrides[layer] = listed.object(key)
		overrides[layer].refuseAllBut("head_dim", "num_key_value_heads")
	}
	return overrides
}

func (m *gemma4) layOutCache(c *config) {
	m.Borrowers = min(c.count("num_kv_shared_layers", 0), len(m.kinds))
	m.Layers, m.Unlike = len(m.kinds)-m.Borrowers, map[int]graph.HeadShape{}
	m.KVHeads, m.HeadSize = m.kinds[0].kv.Count, cachedHead(m.kinds[0].kv.Size)
	for i, kind := range m.kinds[:m.Layers] {
		if kind.lender = i; kind != m.kinds[0] {
			m.Unlike[i] = graph.HeadShape{Count: kind.kv.Count, Size: cachedHead(kind.kv.Size)}
		}
	}
	if slices.ContainsFunc(m.kinds, func(kind *gemma4Kind) bool { return kind.lender < 0 }) {
		c.refuse("num_kv_shared_layers", "one of the last %d layers has no earlier one of its type to take keys from", m.Borrowers)
	}
}

func (m *gemma4) readPlaceholders(c *config) {
	for _, key := range slices.Sorted(maps.Keys(gemma4Placeholders)) {
		if !c.parent.isNull(key) {
			m.placeholders = append(m.placeholders, int(c.parent.number(key, gemma4Placeholders[key])))
		}
	}
	if m.padding = c.count("pad_token_id", 0); m.padding >= m.Vocabulary {
		c.refuse("pad_token_id", "%d is not one of the %d tokens", m.padding, m.Vocabulary)
	}
}
