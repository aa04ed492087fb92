"""Cases for the families that read images."""

import base64
import io
from pathlib import Path
from typing import Any

import checkpoints
import numpy as np
import torch
import transformers as tf
from case import Case, Outputs, write_settings
from draw import BOTH, Draw, Options
from encoders import labelled, pipeline
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

ACTIVATIONS = ["gelu", "gelu_new", "gelu_pytorch_tanh", "quick_gelu", "relu", "silu", "mish"]
PHRASES = ["a cat", "The  MILL's wheel", "café 猫", "42 ships!", "Who"]


def pictures(draw: Draw) -> list[str]:
    """PNG files in base64, since decoders of JPEG round differently."""
    noise, files = np.random.default_rng(draw.getrandbits(32)), []
    for _ in range(draw.randint(1, 3)):
        coarse = Image.fromarray(noise.integers(0, 256, (9, 9, 4), dtype=np.uint8))
        picture = coarse.resize((draw.randint(20, 140), draw.randint(20, 140)))
        picture.convert(draw.weighted({"RGB": 5, "RGBA": 1, "L": 1})).save(file := io.BytesIO(), "PNG")
        files.append(base64.b64encode(file.getvalue()).decode())
    return files


def tower(draw: Draw) -> Options:
    heads = draw.choice([1, 2, 3])
    sizes = {"hidden_size": heads * draw.choice([8, 12, 32]), "num_attention_heads": heads}
    sizes |= {"num_hidden_layers": draw.randint(1, 3), "intermediate_size": draw.choice([20, 64])}
    return sizes | draw.some(hidden_act=(0.4, ACTIVATIONS), layer_norm_eps=(0.3, [1e-3, 1e-6]))


def stages(draw: Draw) -> Options:
    count = draw.randint(1, 4)
    widths, depths = draw.choices([6, 20, 32, 128], k=count), draw.choices([1, 2], k=count)
    return {"hidden_sizes": widths, "depths": depths} | draw.some(hidden_act=(0.4, ACTIVATIONS))


def options_for(draw: Draw, family: str, edge: int) -> Options:
    if family == "resnet":
        options = stages(draw) | {"embedding_size": draw.choice([5, 32])}
        options |= draw.some(downsample_in_first_stage=(0.3, BOTH), downsample_in_bottleneck=(0.3, BOTH))
        return options | {"layer_type": draw.choice(["basic", "bottleneck"])}
    if family == "convnext":
        options = stages(draw) | draw.some(patch_size=(0.3, [2, 3]), layer_scale_init_value=(0.3, [0.0]))
        return options | {"num_stages": len(options["depths"])} | draw.some(layer_norm_eps=(0.3, [1e-2]))
    options = tower(draw) | {"image_size": edge, "patch_size": draw.choice([7, 8, 16])}
    if family == "dinov2":
        del options["intermediate_size"]
        options |= draw.some(image_size=(0.7, [32, 70]), mlp_ratio=(0.5, [1, 3]), use_swiglu_ffn=(0.4, BOTH))
    return options | (draw.some(qkv_bias=(0.3, BOTH)) if family in ("vit", "dinov2") else {})


def processor_for(draw: Draw, family: str, edge: int) -> Any:
    options = draw.some(
        resample=(0.4, [1, 2, 3]), do_normalize=(0.2, BOTH), image_mean=(0.3, [[0.1, 0.6, 0.3]]), image_std=(0.3, [0.7])
    )
    if family in ("resnet", "convnext"):
        kind, options = "ConvNext", options | {"size": edge} | draw.some(crop_pct=(0.4, [0.7, 1.0]))
    elif family in ("vit", "siglip"):
        kind, options = {"vit": "ViT", "siglip": "Siglip"}[family], options | {"size": {"height": edge, "width": edge}}
    else:
        crop = {"height": edge, "width": edge if family == "clip" else draw.choice([edge, 29])}
        kind = "CLIP" if family == "clip" else "Bit"
        options |= {"size": edge + draw.choice([0, 5]), "crop_size": crop}
    return getattr(tf, f"{kind}ImageProcessorPil")(**draw.note("processor", options))


def save(draw: Draw, family: str, folder: Path, auto_class: Any, options: Options, processor: Any) -> None:
    model = auto_class.from_config(tf.AutoConfig.for_model(family, **draw.note("config", options))).eval()
    checkpoints.randomize(model)
    for name, weight in model.state_dict().items():
        if weight.dim() == 4:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif name.endswith("running_var"):
            weight.uniform_(0.5, 2)
        elif name.endswith(
            ("running_mean", "_token", "embeddings", "embedding", "lambda1", "scale_parameter", "_bias")
        ):
            weight.normal_(0, 0.4)
    checkpoints.save(draw, folder, model, processor)


def edge_of(draw: Draw) -> int:
    return draw.choice([32, 45, 56, 64])


def classification(draw: Draw, family: str, folder: Path) -> Case:
    edge, count = edge_of(draw), draw.choice([1, 2, 7, 40])
    options = options_for(draw, family, edge) | labelled([f"kind {i}, é" for i in range(count)])
    options |= draw.some(problem_type=(0.3, ["multi_label_classification", "regression"]))
    save(draw, family, folder, tf.AutoModelForImageClassification, options, processor_for(draw, family, edge))
    parameters = draw.some(top_k=(0.5, [1, 3, 50]), function_to_apply=(0.5, ["sigmoid", "softmax", "none"]))
    inputs, pipe = pictures(draw), pipeline("image-classification", folder)
    return Case({"inputs": inputs}, parameters, pipe.model, lambda: pipe(inputs, **parameters))


def features(draw: Draw, family: str, folder: Path) -> Case:
    edge = edge_of(draw)
    save(draw, family, folder, tf.AutoModel, options_for(draw, family, edge), processor_for(draw, family, edge))
    parameters, inputs = draw.some(pool=(0.6, BOTH)), pictures(draw)
    pipe = pipeline("image-feature-extraction", folder)
    return Case({"inputs": inputs}, parameters, pipe.model, lambda: pipe(inputs, **parameters))


def save_pair(draw: Draw, family: str, folder: Path) -> None:
    """Saves CLIP or SigLIP, with a tokenizer that spells most words out."""
    edge = edge_of(draw)
    options: Options
    sight, text = options_for(draw, family, edge), tower(draw)
    if family == "clip":
        letters = sorted(ByteLevel.alphabet())
        tokens = [*letters, *(f"{letter}</w>" for letter in letters), "ca", "<|startoftext|>", "<|endoftext|>"]
        tokenizer = tf.CLIPTokenizer(vocab={token: i for i, token in enumerate(tokens)}, merges=[("c", "a")])
        text["eos_token_id"], options = draw.choice([2, tokenizer.eos_token_id]), {"projection_dim": 20}
    else:
        pieces = Path(__file__).parents[2] / "runtimes/huggingface/testdata/vision/siglip/spiece.model"
        tokenizer = tf.SiglipTokenizer(str(pieces), model_input_names=["input_ids"])
        text["projection_size"], options = sight["hidden_size"], {}
    options |= {"vision_config": sight, "text_config": text | {"vocab_size": len(tokenizer)}}
    both = tf.CLIPProcessor if family == "clip" else tf.SiglipProcessor
    save(draw, family, folder, tf.AutoModel, options, both(processor_for(draw, family, edge), tokenizer))


def matching(draw: Draw, family: str, folder: Path) -> Case:
    save_pair(draw, family, folder)
    parameters: Options = {"candidate_labels": draw.sample(PHRASES, draw.randint(1, 4))}
    parameters |= draw.some(hypothesis_template=(0.4, ["{}", "Is it {}?"]))
    inputs, pipe = pictures(draw), pipeline("zero-shot-image-classification", folder)
    return Case({"inputs": inputs}, parameters, pipe.model, lambda: pipe(inputs, **parameters))


def embeddings(draw: Draw, family: str, folder: Path) -> Case:
    save_pair(draw, family, folder)
    write_settings(folder, task="image-feature-extraction")
    model = tf.AutoModel.from_pretrained(folder, dtype=torch.float32)
    inputs, processor = pictures(draw), tf.AutoProcessor.from_pretrained(folder)
    pixels = processor(images=list(map(tf.image_utils.load_image, inputs)), return_tensors="pt")

    def read(outputs: Outputs) -> Any:
        return outputs["embedding"]

    return Case({"inputs": inputs}, {}, model, lambda: model.get_image_features(**pixels).pooler_output.flatten(), read)
