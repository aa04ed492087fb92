"""Draws config.json, from the fields of each family's configuration class."""

from typing import Any

import transformers
from draw import BOTH, Draw, Options
from transformers.activations import ACT2CLS

EPSILONS = [1e-12, 1e-6, 1e-5, 1e-3, 1e-2]
USUAL_ACTIVATIONS = ["gelu", "gelu_new", "gelu_pytorch_tanh", "relu", "silu"]
ROPE_TYPES = {"default": 50, "linear": 10, "dynamic": 8, "yarn": 16, "llama3": 12, "longrope": 2, "proportional": 2}
LONGROPE_FACTORS = ["short_factor", "long_factor"]
LAYER_TYPES = ["full_attention", "sliding_attention"]
DECODERS = ["gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma3_text", "granite", "phi3", "smollm3"]
DECODERS += ["gemma4_text", "lfm2", "qwen3_5_text", "qwen3_moe", "qwen3_5_moe_text"]
# These also read whole texts, under an encoder's heads.
HEADED_DECODERS = ["llama", "mistral", "qwen2", "qwen3", "gemma3_text", "granite", "phi3", "smollm3"]
ENCODERS = ["bert", "distilbert", "roberta", "xlm-roberta", "camembert"]
ENCODERS += ["mpnet", "modernbert", "deberta-v2", "nomic_bert"]


def activation(draw: Draw, key: str) -> Options:
    return draw.some(**{key: (0.3, USUAL_ACTIVATIONS)}) | draw.some(**{key: (0.08, sorted(ACT2CLS))})


def head_size(draw: Draw) -> int:
    return draw.choice([8, 12, 24, 26, 40] if draw.chance(0.04) else [16, 16, 32])


def shape(draw: Draw, width: str, heads: str, layers: str, inner: str) -> Options:
    count = draw.choice([1, 2, 2, 3, 4])
    inner_size = draw.choice([24, 37, 64, 100])
    return {width: count * head_size(draw), heads: count, layers: draw.randint(1, 3), inner: inner_size}


def rope(draw: Draw, size: int, positions: int, never: tuple[str, ...] = ()) -> Options:
    kind = draw.weighted({kind: weight for kind, weight in ROPE_TYPES.items() if kind not in never})
    factor = draw.choice([2.0, 4.0, 8.0])
    options: Options = {"rope_type": kind, "rope_theta": draw.choice([100.0, 1e4, 1e4, 5e5, 1e6])}
    if kind != "default":
        options["factor"] = factor
    if kind in ("yarn", "llama3", "longrope"):
        options["original_max_position_embeddings"] = int(positions / factor)
    if kind == "yarn":
        options |= draw.some(
            attention_factor=(0.2, [0.8, 1.3]),
            beta_fast=(0.3, [8, 16.0]),
            beta_slow=(0.3, [0.5, 2]),
            mscale=(0.25, [0.707, 1.0]),
            mscale_all_dim=(0.25, [0.5, 1.0]),
            truncate=(0.25, BOTH),
        )
    if kind == "llama3":
        options |= {"low_freq_factor": draw.choice([1.0, 2.0]), "high_freq_factor": draw.choice([4.0, 8.0])}
    if kind == "longrope":
        options |= {key: [draw.uniform(1, 4) for _ in range(size // 2)] for key in LONGROPE_FACTORS}
    if kind == "proportional":
        options |= draw.some(partial_rotary_factor=(0.7, [0.25, 0.5]))
    return options


def gpt2(draw: Draw, positions: int) -> Options:
    options = shape(draw, "n_embd", "n_head", "n_layer", "n_inner") | activation(draw, "activation_function")
    return (
        options
        | {"n_positions": positions}
        | draw.some(
            n_inner=(0.5, [None]),
            layer_norm_epsilon=(0.5, EPSILONS),
            scale_attn_weights=(0.15, BOTH),
            scale_attn_by_inverse_layer_idx=(0.3, BOTH),
            reorder_and_upcast_attn=(0.15, BOTH),
            add_cross_attention=(0.01, [True]),
        )
    )


def llama_like(draw: Draw, family: str, positions: int) -> Options:
    options = shape(draw, "hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size")
    heads, layers = options["num_attention_heads"], options["num_hidden_layers"]
    options["num_key_value_heads"] = draw.choice([count for count in (1, 2, 3, 4) if heads % count == 0])
    if family == "qwen3" or draw.chance(0.25):
        options["head_dim"] = head_size(draw)
    options["max_position_embeddings"] = positions
    options["rope_parameters"] = rope(draw, options.get("head_dim", options["hidden_size"] // heads), positions)
    options |= activation(draw, "hidden_act") | draw.some(rms_norm_eps=(0.5, EPSILONS))
    if family == "llama":
        options |= draw.some(attention_bias=(0.4, BOTH), mlp_bias=(0.4, BOTH), pretraining_tp=(0.05, [2]))
    if family == "mistral":
        options |= draw.some(sliding_window=(0.8, [None, 2, 5, 16, 100]))
    if family == "qwen3":
        options |= draw.some(attention_bias=(0.3, BOTH))
    if family in ("granite", "smollm3"):
        options |= draw.some(attention_bias=(0.3, BOTH), mlp_bias=(0.3, BOTH))
    if family == "granite":
        options |= draw.some(
            embedding_multiplier=(0.8, [0.5, 3]),
            attention_multiplier=(0.9, [0.125, 0.3]),
            residual_multiplier=(0.8, [0.22, 1.5]),
            logits_scaling=(0.8, [0.5, 3]),
        )
    if family == "smollm3":
        options |= draw.some(
            no_rope_layer_interval=(0.7, [1, 2]),
            no_rope_layers=(0.3, [draw.choices([0, 1], k=layers)]),
            use_sliding_window=(0.4, [True]),
            sliding_window=(0.5, [2, 5]),
        )
    if family in ("qwen2", "qwen3"):
        options |= draw.some(
            use_sliding_window=(0.5, [True]), sliding_window=(0.8, [2, 5, 16]), max_window_layers=(0.8, [0, 1, 2])
        )
        if options.get("use_sliding_window") and draw.chance(0.3):
            options["layer_types"] = draw.choices(LAYER_TYPES, k=layers)
    return options


def gemma3(draw: Draw, positions: int) -> Options:
    options = llama_like(draw, "gemma3_text", positions)
    size = options.setdefault("head_dim", head_size(draw))
    options["rope_parameters"] = {kind: rope(draw, size, positions) for kind in LAYER_TYPES}
    options |= {
        "hidden_activation": options.pop("hidden_act", "gelu_pytorch_tanh"),
        "sliding_window": draw.choice([2, 5, 16]),
    }
    return options | draw.some(
        sliding_window_pattern=(0.5, [1, 2]),
        layer_types=(0.4, [draw.choices(LAYER_TYPES, k=options["num_hidden_layers"])]),
        query_pre_attn_scalar=(0.8, [8, 24]),
        final_logit_softcapping=(0.3, [2.0, 30.0]),
        attention_bias=(0.2, BOTH),
    )


def gemma4(draw: Draw, positions: int, tokens: int) -> Options:
    options = llama_like(draw, "gemma4_text", positions)
    sizes = {"sliding_attention": options.setdefault("head_dim", head_size(draw)), "full_attention": head_size(draw)}
    del options["rope_parameters"]
    own = draw.choices(LAYER_TYPES, k=draw.randint(0, 2)) + ["full_attention"]
    draw.shuffle(own)
    borrowed = draw.choices(own, k=draw.randint(0, 3))
    options |= {
        "hidden_activation": options.pop("hidden_act", "gelu_pytorch_tanh"),
        "sliding_window": draw.choice([2, 5, 16]),
        "layer_types": own + borrowed,
        "num_hidden_layers": len(own + borrowed),
        "num_kv_shared_layers": len(borrowed),
        "global_head_dim": sizes["full_attention"],
        "hidden_size_per_layer_input": draw.choice([0, 6, 16, 40]),
        "vocab_size_per_layer_input": tokens + 5,
    }
    if draw.chance(0.4):
        options |= experts(draw, "top_k_experts") | {"enable_moe_block": True}
    return options | draw.some(
        rope_parameters=(0.5, [{kind: rope(draw, size, positions) for kind, size in sizes.items()}]),
        attention_k_eq_v=(0.5, [True]),
        num_global_key_value_heads=(0.6, [1]),
        use_double_wide_mlp=(0.5, BOTH),
        use_bidirectional_attention=(0.2, ["vision"]),
        final_logit_softcapping=(0.5, [2.0, 30.0]),
        attention_bias=(0.2, BOTH),
    )


def phi3(draw: Draw, positions: int, generates: bool) -> Options:
    options = llama_like(draw, "phi3", positions)
    # The library sizes LongRoPE's factors by this head, whatever head_dim says.
    options.pop("head_dim", None)
    size = options["hidden_size"] // options["num_attention_heads"]
    share = draw.choice([1.0, 0.75, 0.5]) if size % 8 == 0 else 1.0
    scaling: Options = {"rope_type": "default", "rope_theta": draw.choice([100.0, 1e4]), "partial_rotary_factor": share}
    if draw.chance(0.6):
        factors = {key: [draw.uniform(1, 4) for _ in range(int(size * share) // 2)] for key in LONGROPE_FACTORS}
        scaling |= {"rope_type": "longrope", **factors} | draw.some(attention_factor=(0.2, [1.3]), factor=(0.2, [2.0]))
        # A generation may start past the original context, or cross its end.
        original = draw.choice([positions, 6, 12, 20]) if generates else positions
        options |= {"original_max_position_embeddings": original, "max_position_embeddings": 4 * positions}
    return options | {"rope_parameters": scaling} | draw.some(sliding_window=(0.4, [2, 5, 16]))


def experts(draw: Draw, picks_key: str = "num_experts_per_tok") -> Options:
    count = draw.choice([1, 2, 5, 8, 33])
    # PyTorch's grouped products take rows of whole 16 bytes.
    inner_size = draw.choice([16, 44, 64])
    return {"num_experts": count, picks_key: draw.randint(1, min(count, 4)), "moe_intermediate_size": inner_size}


def qwen3_moe(draw: Draw, positions: int) -> Options:
    options = llama_like(draw, "qwen3_moe", positions) | experts(draw)
    return options | draw.some(
        norm_topk_prob=(0.6, [True]),
        decoder_sparse_step=(0.2, [2]),
        mlp_only_layers=(0.3, [[0], [1, 2]]),
        attention_bias=(0.3, BOTH),
        use_sliding_window=(0.4, [True]),
        sliding_window=(0.8, [2, 5, 16]),
    )


def hybrid_layers(draw: Draw, layers: int, recurrent: str) -> list[str]:
    """At least one layer attends."""
    kinds = [*draw.choices([recurrent, recurrent, "full_attention"], k=layers - 1), "full_attention"]
    return draw.sample(kinds, layers)


def lfm2(draw: Draw, positions: int) -> Options:
    options = llama_like(draw, "lfm2", positions)
    options.pop("hidden_act", None)
    size = options.get("head_dim", options["hidden_size"] // options["num_attention_heads"])
    options["rope_parameters"] = rope(draw, size, positions, never=("longrope",))
    layers = options["num_hidden_layers"] = draw.randint(2, 4)
    kinds = hybrid_layers(draw, layers, "conv")
    if draw.chance(0.5):
        options["layer_types"] = kinds
    else:
        options["full_attn_idxs"] = [layer for layer, kind in enumerate(kinds) if kind != "conv"]
    options |= {"norm_eps": options.pop("rms_norm_eps", 1e-5), "block_multiple_of": draw.choice([1, 8, 32])}
    return options | draw.some(
        conv_bias=(0.4, BOTH),
        conv_L_cache=(0.4, [2, 4, 7]),
        block_auto_adjust_ff_dim=(0.4, BOTH),
        block_ffn_dim_multiplier=(0.4, [0.7, 1.5]),
    )


def qwen35(draw: Draw, family: str, positions: int) -> Options:
    options = llama_like(draw, family, positions)
    size, share = draw.choice([(16, 0.25), (32, 0.25), (16, 1.0), (24, 0.5), (32, 0.75)])
    key_heads, layers = draw.choice([1, 2, 3]), draw.randint(2, 4)
    scaling = rope(draw, int(size * share), positions, never=("longrope", "proportional"))
    options |= {
        "head_dim": size,
        "rope_parameters": scaling | {"partial_rotary_factor": share},
        "num_hidden_layers": layers,
        "layer_types": hybrid_layers(draw, layers, "linear_attention"),
        "linear_num_key_heads": key_heads,
        "linear_num_value_heads": key_heads * draw.choice([1, 2, 3]),
        "linear_key_head_dim": draw.choice([8, 13, 32]),
        "linear_value_head_dim": draw.choice([8, 21, 48]),
    }
    # Only SiLU is served, since the convolution takes the activation too.
    options.pop("hidden_act", None)
    return options | draw.some(attention_bias=(0.3, BOTH), linear_conv_kernel_dim=(0.4, [2, 3, 6]))


def t5(draw: Draw) -> Options:
    options = shape(draw, "d_model", "num_heads", "num_layers", "d_ff") | {"d_kv": head_size(draw)}
    options |= draw.some(
        num_decoder_layers=(0.4, [1, 2, 3]),
        relative_attention_num_buckets=(0.5, [8, 16, 30]),
        relative_attention_max_distance=(0.5, [20, 64]),
        layer_norm_epsilon=(0.5, EPSILONS),
        feed_forward_proj=(0.7, ["gated-gelu", "gated-gelu", "gated-silu", "gated-relu", "gelu", "gated-gelu_new"]),
    )
    return options | {"decoder_start_token_id": 0}


def bart(draw: Draw, positions: int) -> Options:
    options = shape(draw, "d_model", "encoder_attention_heads", "encoder_layers", "encoder_ffn_dim")
    options |= {
        "decoder_attention_heads": options["encoder_attention_heads"] if draw.chance(0.9) else 1,
        "decoder_layers": draw.randint(1, 3),
        "decoder_ffn_dim": draw.choice([24, 37, 64]),
        "max_position_embeddings": positions,
    }
    return (
        options
        | activation(draw, "activation_function")
        | draw.some(scale_embedding=(0.4, BOTH), forced_eos_token_id=(0.3, [None]), decoder_start_token_id=(0.15, [0]))
    )


def distilbert(draw: Draw, positions: int) -> Options:
    options = shape(draw, "dim", "n_heads", "n_layers", "hidden_dim") | activation(draw, "activation")
    return options | {"max_position_embeddings": positions} | draw.some(sinusoidal_pos_embds=(0.3, BOTH))


def bert_like(draw: Draw, family: str, positions: int) -> Options:
    options = shape(draw, "hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size")
    # The others count positions from past the padding token's id.
    options["max_position_embeddings"] = positions if family == "bert" else positions + 2
    return (
        options
        | activation(draw, "hidden_act")
        | draw.some(
            type_vocab_size=(0.5, [2, 3] if family == "bert" else [1]),
            layer_norm_eps=(0.5, EPSILONS),
            classifier_dropout=(0.1, [0.3]),
            is_decoder=(0.01, [True]),
        )
    )


def bert_sizes(draw: Draw, positions: int, activation_key: str = "hidden_act") -> Options:
    options = shape(draw, "hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size")
    return options | activation(draw, activation_key) | {"max_position_embeddings": positions}


def mpnet(draw: Draw, positions: int) -> Options:
    options = draw.some(layer_norm_eps=(0.5, EPSILONS), relative_attention_num_buckets=(0.2, [40]))
    return bert_sizes(draw, positions + 2) | options


def modernbert(draw: Draw, positions: int) -> Options:
    options = bert_sizes(draw, positions, "hidden_activation") | activation(draw, "classifier_activation")
    size, layers = options["hidden_size"] // options["num_attention_heads"], draw.randint(1, 4)
    biases = ["norm_bias", "attention_bias", "mlp_bias", "decoder_bias", "classifier_bias"]
    options |= {"num_hidden_layers": layers} | draw.some(**dict.fromkeys(biases, (0.4, BOTH)))
    return options | draw.some(
        local_attention=(0.9, [2, 5, 16, 70]),
        global_attn_every_n_layers=(0.4, [1, 2]),
        layer_types=(0.3, [draw.choices(LAYER_TYPES, k=layers)]),
        rope_parameters=(0.5, [{kind: rope(draw, size, positions) for kind in LAYER_TYPES}]),
        global_rope_theta=(0.3, [500.0]),
        local_rope_theta=(0.3, [100.0]),
        norm_eps=(0.5, EPSILONS),
        classifier_pooling=(0.5, ["mean"]),
    )


def deberta(draw: Draw, positions: int) -> Options:
    options = bert_sizes(draw, positions) | activation(draw, "pooler_hidden_act")
    return options | draw.some(
        relative_attention=(0.9, [True]),
        pos_att_type=(0.95, [["p2c", "c2p"], "p2c|c2p", "c2p | P2C", ["c2p"], ["p2c"]]),
        position_buckets=(0.7, [6, 9, 32]),
        max_relative_positions=(0.5, [20, 64]),
        share_att_key=(0.6, [True]),
        norm_rel_ebd=(0.6, ["layer_norm"]),
        position_biased_input=(0.6, [False]),
        type_vocab_size=(0.3, [2]),
        layer_norm_eps=(0.5, EPSILONS),
        legacy=(0.5, BOTH),
        conv_kernel_size=(0.02, [3]),
    )


def nomic_bert(draw: Draw, positions: int) -> Options:
    options = bert_sizes(draw, positions) | draw.some(head_dim=(0.25, [head_size(draw)]))
    size = options.get("head_dim", options["hidden_size"] // options["num_attention_heads"])
    return options | draw.some(rope_parameters=(0.6, [rope(draw, size, positions)]), layer_norm_eps=(0.5, EPSILONS))


def config_for(draw: Draw, family: str, tokenizer: Any, positions: int, generates: bool = False, **fixed: Any) -> Any:
    match family:
        case "gpt2":
            options = gpt2(draw, positions)
        case "t5":
            options = t5(draw)
        case "bart":
            options = bart(draw, positions)
        case "distilbert":
            options = distilbert(draw, positions)
        case "mpnet":
            options = mpnet(draw, positions)
        case "modernbert":
            options = modernbert(draw, positions)
        case "deberta-v2":
            options = deberta(draw, positions)
        case "nomic_bert":
            options = nomic_bert(draw, positions)
        case "gemma3_text":
            options = gemma3(draw, positions)
        case "gemma4_text":
            options = gemma4(draw, positions, len(tokenizer))
        case "qwen3_moe":
            options = qwen3_moe(draw, positions)
        case "phi3":
            options = phi3(draw, positions, generates)
        case "lfm2":
            options = lfm2(draw, positions)
        case "qwen3_5_moe_text":
            options = qwen35(draw, family, positions) | experts(draw)
            options["shared_expert_intermediate_size"] = options.pop("intermediate_size")
        case "qwen3_5_text":
            options = qwen35(draw, family, positions)
        case _ if family in DECODERS:
            options = llama_like(draw, family, positions)
        case _:
            options = bert_like(draw, family, positions)
    options |= draw.some(tie_word_embeddings=(0.5, BOTH), use_cache=(0.05, [False]))
    # Tables are often padded past the tokenizer's last token.
    options["vocab_size"] = len(tokenizer) + draw.choice([0, 0, 0, 5])
    options |= {key: getattr(tokenizer, key) for key in ("bos_token_id", "eos_token_id", "pad_token_id")}
    return transformers.AutoConfig.for_model(family, **draw.note("config", options | fixed))
