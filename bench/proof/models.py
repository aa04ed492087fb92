"""The models that the proof makes, each in the shape of a published one. A new family is a line of MODELS."""

from dataclasses import dataclass, field, replace
from typing import Any

GENERATION_TASKS = ("text-generation", "text2text-generation", "summarization", "translation")
# When time runs out, the last are left undone.
DTYPES = ("bf16", "int4", "fp16", "int8", "fp32")


@dataclass(frozen=True)
class Model:
    name: str
    # The class in transformers.
    architecture: str
    # What config.json holds. The class's defaults are the rest.
    config: dict[str, Any] = field(repr=False)
    task: str = "text-generation"
    # The dtypes in which the stage "rows" takes it.
    rows: tuple[str, ...] = ()
    # The side of its images, if it reads any.
    edge: int = 0

    @property
    def generates(self) -> bool:
        return self.task in GENERATION_TASKS

    @property
    def hears(self) -> bool:
        return self.task == "automatic-speech-recognition"

    @property
    def is_decoder(self) -> bool:
        return self.task == "text-generation"

    @property
    def overflows_fp16(self) -> bool:
        """The server refuses fp16 for it, and gives its integer weights bf16 activations."""
        return self.architecture.startswith("Gemma")

    @property
    def vocabulary(self) -> int:
        return int(self.config.get("text_config", self.config).get("vocab_size", 0))

    def takes(self, dtype: str) -> bool:
        return not (dtype == "fp16" and self.overflows_fp16) and not (dtype == "int4" and (self.edge or self.hears))

    @property
    def is_recurrent(self) -> bool:
        return self.architecture.startswith(("Lfm2", "Qwen3_5"))

    @property
    def context(self) -> int:
        return int(self.config.get("max_position_embeddings", self.config.get("n_positions", 512)))

    def tiny(self) -> "Model":
        config = shrunk(self.config)
        if "layer_types" in config:
            config["num_hidden_layers"] = len(self.config["layer_types"])
        return replace(self, config=config, edge=min(self.edge, TINY["image_size"]))


def shrunk(config: dict[str, Any]) -> dict[str, Any]:
    return {key: shrunk(value) if key.endswith("_config") else TINY.get(key, value) for key, value in config.items()}


def llama(width: int, inner: int, layers: int, heads: int, kv_heads: int, words: int, **more: Any) -> dict[str, Any]:
    return (
        bert(width, inner, layers, heads, words)
        | {"num_key_value_heads": kv_heads, "max_position_embeddings": 8192}
        | more
    )


def bert(width: int, inner: int, layers: int, heads: int, words: int, **more: Any) -> dict[str, Any]:
    sizes = {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
    }
    return sizes | {"vocab_size": words} | more


def vit(width: int, layers: int, heads: int, patch: int, edge: int = 224) -> dict[str, Any]:
    sizes = {"hidden_size": width, "num_hidden_layers": layers, "num_attention_heads": heads}
    return sizes | {"patch_size": patch, "image_size": edge}


def t5(width: int, inner: int, layers: int, heads: int, **more: Any) -> dict[str, Any]:
    sizes = {"d_model": width, "d_ff": inner, "num_layers": layers, "num_heads": heads, "d_kv": 64}
    return sizes | {"vocab_size": 32128, "decoder_start_token_id": 1} | more


def labels(*names: str) -> dict[str, Any]:
    return {"id2label": dict(enumerate(names)), "label2id": {name: i for i, name in enumerate(names)}}


LLAMA3 = {
    "max_position_embeddings": 131072,
    "rope_theta": 500000.0,
    "rope_scaling": {
        "rope_type": "llama3",
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    },
}
SMOLLM2 = llama(576, 1536, 30, 9, 3, 49152, rope_theta=1e5, tie_word_embeddings=True)
# Kernels are chosen by a layer's shape. So larger models keep only a few layers, which saves minutes.
LLAMA_1B = llama(2048, 8192, 4, 32, 8, 128256, tie_word_embeddings=True) | LLAMA3
# A real window is 4,096 tokens or more, which no prompt here would pass.
MISTRAL = llama(4096, 14336, 2, 32, 8, 32000, sliding_window=200)
MINISTRAL = MISTRAL | {"layer_types": ["full_attention", "sliding_attention"], "head_dim": 128}
QWEN2 = llama(896, 4864, 24, 14, 2, 151936, rope_theta=1e6, tie_word_embeddings=True)
QWEN3 = llama(1024, 3072, 8, 16, 8, 151936, head_dim=128, rope_theta=1e6, tie_word_embeddings=True)
# Every token goes to all of the proof's few experts, since rounding would change the picks of a random router.
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 8}
QWEN3_MOE = llama(2048, 6144, 2, 32, 4, 151936, head_dim=128, moe_intermediate_size=768, norm_topk_prob=True) | EXPERTS
GEMMA3 = llama(640, 2048, 4, 4, 1, 262144, head_dim=256, sliding_window=200, sliding_window_pattern=2)
GEMMA4 = llama(1536, 6144, 4, 8, 1, 262144, head_dim=256, sliding_window=200, final_logit_softcapping=30.0) | {
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "vocab_size_per_layer_input": 262144,
}
PHI4_MINI = llama(3072, 8192, 2, 24, 8, 200064, partial_rotary_factor=0.75, tie_word_embeddings=True)
SMOLLM3 = llama(2048, 11008, 2, 16, 4, 128256, no_rope_layer_interval=2)
GRANITE = llama(2048, 8192, 2, 32, 8, 49152, attention_multiplier=0.125, residual_multiplier=0.5, logits_scaling=2.0)
LFM2 = llama(1024, 6656, 4, 16, 8, 65536, full_attn_idxs=[1])
QWEN35 = llama(1024, 3584, 4, 8, 2, 248320, head_dim=256, full_attention_interval=2, tie_word_embeddings=True)
QWEN35 |= {"linear_num_key_heads": 16, "linear_num_value_heads": 32}
QWEN35 |= {"linear_key_head_dim": 128, "linear_value_head_dim": 128}
QWEN35_MOE = QWEN35 | EXPERTS | {"hidden_size": 2048, "num_hidden_layers": 2, "num_attention_heads": 16}
QWEN35_MOE |= {"moe_intermediate_size": 512, "shared_expert_intermediate_size": 512}
GPT2 = {"n_embd": 768, "n_layer": 12, "n_head": 12, "n_positions": 1024, "vocab_size": 50257}
FLAN_T5 = t5(768, 2048, 12, 12, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
BART = {
    "d_model": 768,
    "encoder_layers": 6,
    "encoder_attention_heads": 12,
    "encoder_ffn_dim": 3072,
    "decoder_layers": 6,
    "decoder_attention_heads": 12,
    "decoder_ffn_dim": 3072,
    "vocab_size": 50265,
    "max_position_embeddings": 1024,
    "decoder_start_token_id": 2,
    "forced_eos_token_id": None,
}
MINILM = bert(384, 1536, 6, 12, 30522, type_vocab_size=2)
BERT = bert(768, 3072, 12, 12, 28996, type_vocab_size=2)
DISTILBERT = {"dim": 768, "hidden_dim": 3072, "n_layers": 6, "n_heads": 12, "vocab_size": 30522}
ROBERTA = bert(768, 3072, 12, 12, 50265, max_position_embeddings=514, type_vocab_size=1, layer_norm_eps=1e-5)
XLM_ROBERTA = ROBERTA | {"vocab_size": 250002}
CAMEMBERT = ROBERTA | {"vocab_size": 32005}
MPNET = bert(768, 3072, 12, 12, 30527, max_position_embeddings=514, layer_norm_eps=1e-5)
MODERNBERT = bert(768, 1152, 22, 12, 50368, max_position_embeddings=8192)
DEBERTA_V3 = bert(768, 3072, 12, 12, 128100, relative_attention=True, position_buckets=256, pos_att_type="p2c|c2p")
DEBERTA_V3 |= {"share_att_key": True, "norm_rel_ebd": "layer_norm", "position_biased_input": False}
NOMIC = bert(768, 3072, 12, 12, 30528, max_position_embeddings=2048, type_vocab_size=2)
EMBEDDING_GEMMA = GEMMA3 | {"hidden_size": 768, "intermediate_size": 1152, "num_attention_heads": 3}
EMBEDDING_GEMMA |= {"max_position_embeddings": 2048, "use_bidirectional_attention": True}
VIT = vit(768, 12, 12, 16) | {"intermediate_size": 3072}
RESNET = {"embedding_size": 64, "hidden_sizes": [256, 512, 1024, 2048], "depths": [3, 4, 6, 3]}
CONVNEXT = {"hidden_sizes": [96, 192, 384, 768], "depths": [3, 3, 9, 3]}
CLIP = {"vision_config": VIT | {"patch_size": 32}, "text_config": bert(512, 2048, 12, 8, 49408, eos_token_id=2)}
SIGLIP = {"vision_config": VIT, "text_config": bert(768, 3072, 12, 12, 32000)}
WHISPER = {"d_model": 512, "vocab_size": 51865, "num_mel_bins": 80, "decoder_start_token_id": 0}
for stack in "encoder", "decoder":
    WHISPER |= {f"{stack}_layers": 6, f"{stack}_attention_heads": 8, f"{stack}_ffn_dim": 2048}
THINGS = labels(*(f"thing {i}" for i in range(100)))
ENTITIES = labels("O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC")
STANCES = labels("contradiction", "neutral", "entailment")

SMALL = Model("smollm2-135m", "LlamaForCausalLM", SMOLLM2, rows=("bf16", "int4"))
LARGE = Model("llama-3.1-8b", "LlamaForCausalLM", llama(4096, 14336, 32, 32, 8, 128256) | LLAMA3)
MODELS = (
    SMALL,
    Model("llama-3.2-1b-4-layers", "LlamaForCausalLM", LLAMA_1B, rows=("fp16",)),
    Model("mistral-7b-2-layers", "MistralForCausalLM", MISTRAL, rows=("bf16",)),
    Model("ministral-2-layers", "MinistralForCausalLM", MINISTRAL),
    Model("qwen2.5-0.5b", "Qwen2ForCausalLM", QWEN2),
    Model("qwen3-0.6b-8-layers", "Qwen3ForCausalLM", QWEN3, rows=("bf16", "int8")),
    Model("qwen3-30b-a3b-2-layers", "Qwen3MoeForCausalLM", QWEN3_MOE, rows=("bf16",)),
    Model("gemma-3-270m-4-layers", "Gemma3ForCausalLM", GEMMA3, rows=("bf16",)),
    Model("gemma-4-e2b-4-layers", "Gemma4ForCausalLM", GEMMA4, rows=("bf16",)),
    Model("phi-4-mini-2-layers", "Phi3ForCausalLM", PHI4_MINI),
    Model("smollm3-3b-2-layers", "SmolLM3ForCausalLM", SMOLLM3),
    Model("granite-2b-2-layers", "GraniteForCausalLM", GRANITE),
    Model("lfm2-350m-4-layers", "Lfm2ForCausalLM", LFM2),
    Model("qwen3.5-35b-a3b-2-layers", "Qwen3_5MoeForCausalLM", QWEN35_MOE),
    Model("qwen3.5-4-layers", "Qwen3_5ForCausalLM", QWEN35, rows=("bf16",)),
    Model("gpt2", "GPT2LMHeadModel", GPT2, rows=("fp16",)),
    Model("flan-t5-base", "T5ForConditionalGeneration", FLAN_T5, "text2text-generation"),
    Model("t5-small", "T5ForConditionalGeneration", t5(512, 2048, 6, 8), "translation", rows=("fp16",)),
    Model("bart-base", "BartForConditionalGeneration", BART, "summarization", rows=("bf16",)),
    Model("bart-base-mnli", "BartForSequenceClassification", BART | STANCES, "zero-shot-classification"),
    Model("minilm-embeddings", "BertModel", MINILM, "sentence-embeddings", rows=("fp16", "fp32")),
    Model("minilm-features", "BertModel", MINILM, "feature-extraction"),
    Model("minilm-similarity", "BertModel", MINILM, "sentence-similarity"),
    Model("bert-base-ner", "BertForTokenClassification", BERT | ENTITIES, "token-classification"),
    Model("distilbert-squad", "DistilBertForQuestionAnswering", DISTILBERT, "question-answering"),
    Model("roberta-base", "RobertaForMaskedLM", ROBERTA, "fill-mask"),
    Model("xlm-roberta-base", "XLMRobertaForSequenceClassification", XLM_ROBERTA | labels("LABEL_0"), "text-ranking"),
    Model("camembert-base", "CamembertForSequenceClassification", CAMEMBERT | labels(*"abcde"), "text-classification"),
    Model("mpnet-base", "MPNetModel", MPNET, "sentence-embeddings"),
    Model("modernbert-base", "ModernBertModel", MODERNBERT, "sentence-embeddings"),
    Model("deberta-v3-base", "DebertaV2ForSequenceClassification", DEBERTA_V3 | STANCES, "zero-shot-classification"),
    Model("nomic-embed-text", "NomicBertModel", NOMIC, "sentence-embeddings"),
    Model("qwen3-reranker-8-layers", "Qwen3ForSequenceClassification", QWEN3 | labels("LABEL_0"), "text-ranking"),
    Model("embeddinggemma-4-layers", "Gemma3TextModel", EMBEDDING_GEMMA, "sentence-embeddings"),
    Model("smollm2-135m-embeddings", "LlamaModel", SMOLLM2, "sentence-embeddings"),
    Model("vit-base", "ViTForImageClassification", VIT | THINGS, "image-classification", edge=224),
    Model("resnet-50", "ResNetForImageClassification", RESNET | THINGS, "image-classification", edge=224),
    Model("convnext-tiny", "ConvNextForImageClassification", CONVNEXT | THINGS, "image-classification", edge=224),
    Model("dinov2-small", "Dinov2Model", vit(384, 12, 6, 14, 518), "image-feature-extraction", edge=224),
    Model("clip-vit-base", "CLIPModel", CLIP, "image-feature-extraction", edge=224),
    Model("siglip-base", "SiglipModel", SIGLIP, "image-feature-extraction", edge=224),
    Model("whisper-base", "WhisperForConditionalGeneration", WHISPER, "automatic-speech-recognition"),
)

# These replace the sizes above in a trial of the proof itself.
TINY: dict[str, Any] = {
    key: size
    for size, keys in {
        1: "num_key_value_heads linear_num_key_heads",
        2: "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers linear_num_value_heads "
        "num_attention_heads num_heads n_head n_heads encoder_attention_heads decoder_attention_heads",
        32: "head_dim d_kv linear_key_head_dim linear_value_head_dim",
        64: "moe_intermediate_size shared_expert_intermediate_size hidden_size d_model n_embd dim image_size",
        128: "intermediate_size d_ff hidden_dim encoder_ffn_dim decoder_ffn_dim",
        512: "vocab_size vocab_size_per_layer_input",
    }.items()
    for key in keys.split()
} | {"embedding_size": 32, "hidden_sizes": [32, 32, 64, 128], "depths": [1, 1, 2, 1]}
