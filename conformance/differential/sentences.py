"""Cases for models that sentence-transformers saves: embeddings, similarity and ranking."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from case import Case, write_settings
from checkpoints import randomize
from draw import BOTH, Draw, Options
from encoders import save_encoder
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from texts import text, texts
from tokenization import added_tokens

POOLING_MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
PROMPTS = {"query": "query: ", "document": "passage: ", "topic": "This example is about"}
# Alone in its batch, a text has no padding, on either side.
ALONE: Options = {"batch_size": 1, "show_progress_bar": False}
FP32: Options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}


def activation(draw: Draw, usual: list[str]) -> str:
    return draw.choice(usual if draw.chance(0.85) else ["ReLU", "GELU", "SiLU", "Sigmoid", "Tanh"])


def prompt_options(draw: Draw, probability: float) -> Options:
    if not draw.chance(probability):
        return {}
    return {"prompts": dict(PROMPTS)} | draw.some(default_prompt_name=(0.5, list(PROMPTS)))


def prompt_parameters(draw: Draw, saved: Options) -> Options:
    named = draw.some(prompt_name=(0.5, list(PROMPTS))) if "prompts" in saved else {}
    return named or draw.some(prompt=(0.1, ["Say: ", "Zoë", ""]))


def after_pooling(draw: Draw, width: int) -> list[Any]:
    layers: list[Any] = []
    for index in range(draw.choice([0, 0, 0, 1, 1, 2])):
        options = {"out_features": draw.choice([width, 12, 20])} | draw.some(bias=(0.4, BOTH), use_residual=(0.3, BOTH))
        function = activation(draw, ["Tanh", "Identity"])
        draw.note(f"Dense {index}", options | {"activation_function": function})
        layers.append(modules.Dense(width, activation_function=getattr(torch.nn, function)(), **options))
        width = options["out_features"]
    if draw.chance(0.06):
        layers.append(modules.LayerNorm(width))
    if draw.chance(0.04):
        layers.append(modules.Dropout(0.3))
    if draw.chance(0.5):
        layers.insert(len(layers) if draw.chance(0.9) else 0, modules.Normalize())
    randomize(torch.nn.ModuleList(layers))
    return layers


def save_embedder(draw: Draw, family: str, folder: Path) -> tuple[Any, Options]:
    """Returns the library's model, loaded again, and the options that it was saved with."""
    with tempfile.TemporaryDirectory() as base:
        save_encoder(draw, family, Path(base), transformers.AutoModel)
        reading = draw.some(
            max_seq_length=(0.5, [16, 40, 128]),
            do_lower_case=(0.15, BOTH),
            processing_kwargs=(0.03, [{"text": {"max_length": 20}}, {"text": {"add_special_tokens": False}}]),
            query_length=(0.02, [12]),
            document_length=(0.02, [24]),
            unpad_inputs=(0.02, [False]),
        )
        stack = [modules.Transformer(base, **draw.note("Transformer", reading))]
        pooling = draw.some(
            pooling_mode=(0.7, [*POOLING_MODES, draw.sample(POOLING_MODES, 2), draw.sample(POOLING_MODES, 3)]),
            include_prompt=(0.4, BOTH),
        )
        stack.append(modules.Pooling(stack[0].get_embedding_dimension(), **draw.note("Pooling", pooling)))
        stack += after_pooling(draw, stack[1].get_embedding_dimension())
        draw.note("modules", {type(module).__name__: index for index, module in enumerate(stack)})
        options = prompt_options(draw, 0.5) | draw.some(
            truncate_dim=(0.15, [4, 8]), similarity_fn_name=(0.3, ["cosine", "dot", "euclidean", "manhattan"])
        )
        model = SentenceTransformer(modules=stack, device="cpu", **draw.note("SentenceTransformer", options))
        model.save(str(folder), create_model_card=False, safe_serialization=draw.chance(0.9))
    return SentenceTransformer(str(folder), **FP32).float(), options


def embeddings(draw: Draw, family: str, folder: Path) -> Case:
    model, saved = save_embedder(draw, family, folder)
    inputs = texts(draw, added_tokens(model.tokenizer), long=draw.chance(0.2))
    prompt = prompt_parameters(draw, saved)
    shaping = draw.some(normalize=(0.25, [True]))
    # Unless the request normalizes, ortserve's dimensions and the library's truncate_dim differ by design.
    shaping |= draw.some(dimensions=(0.4, [3, 4])) if shaping else {}
    options = {"normalize_embeddings": bool(shaping), "truncate_dim": shaping.get("dimensions")} | prompt | ALONE
    return Case(
        {"text_inputs": inputs},
        prompt | shaping | {"truncate": True},
        model,
        lambda: model.encode(inputs, **options).flatten(),
        lambda outputs: outputs["embedding"],
    )


def similarity(draw: Draw, family: str, folder: Path) -> Case:
    model, _ = save_embedder(draw, family, folder)
    write_settings(folder, task="sentence-similarity")
    source, sentences = [text(draw)], texts(draw, added_tokens(model.tokenizer))
    return Case(
        {"source_sentence": source, "sentences": sentences},
        {"truncate": True},
        model,
        lambda: model.similarity(model.encode(source, **ALONE), model.encode(sentences, **ALONE))[0],
        lambda outputs: outputs["score"],
    )


def ranking(draw: Draw, family: str, folder: Path) -> Case:
    with tempfile.TemporaryDirectory() as base:
        save_encoder(draw, family, Path(base), transformers.AutoModelForSequenceClassification, num_labels=1)
        saved = prompt_options(draw, 0.1) | draw.some(
            max_length=(0.4, [24, 64]), activation_fn=(0.6, [activation(draw, ["Identity", "Sigmoid"])])
        )
        options = dict(draw.note("CrossEncoder", saved))
        if "activation_fn" in options:
            options["activation_fn"] = getattr(torch.nn, options["activation_fn"])()
        CrossEncoder(base, device="cpu", **options).save(str(folder), create_model_card=False)
    model = CrossEncoder(str(folder), **FP32)
    query, passages = text(draw), texts(draw, added_tokens(model.tokenizer), long=draw.chance(0.2))
    raw = draw.some(raw_scores=(0.2, [True]))
    function = torch.nn.Identity() if raw else None
    return Case(
        {"query": [query], "texts": passages},
        raw | {"truncate": True},
        model,
        lambda: model.predict([(query, passage) for passage in passages], activation_fn=function, **ALONE),
        lambda outputs: outputs["score"],
    )
