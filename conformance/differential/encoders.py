"""Cases for the encoder tasks that transformers has a pipeline for."""

from pathlib import Path
from typing import Any

import checkpoints
import torch
import transformers
from case import Case, write_settings
from configs import HEADED_DECODERS, config_for
from draw import BOTH, Draw, Options
from texts import WORDS, text, texts
from tokenization import added_tokens, tokenizer_for


def both_ways(draw: Draw, family: str) -> Options:
    """Now and then a decoder's tokens see those that follow them too."""
    if family == "gemma3_text" and draw.chance(0.5):
        return {"use_bidirectional_attention": True}
    return draw.some(is_causal=(0.25, [False, False, True]))


def save_encoder(
    draw: Draw, family: str, folder: Path, auto_class: Any, template: str | None = None, **config_options: Any
) -> Any:
    """Saves a model, and returns its tokenizer."""
    positions = draw.choice([160, 512])
    limit = draw.some(model_max_length=(0.9, [positions, positions, 128]))
    tokenizer = tokenizer_for(draw, family, **limit)
    if family in HEADED_DECODERS:
        tokenizer.pad_token, tokenizer.chat_template = tokenizer.pad_token or tokenizer.eos_token, template
        config_options |= both_ways(draw, family)
    config = config_for(draw, family, tokenizer, positions if limit else 512, **config_options)
    checkpoints.save(draw, folder, checkpoints.model_for(draw, auto_class, config), tokenizer)
    return tokenizer


def labelled(names: list[str]) -> Options:
    return {"id2label": dict(enumerate(names)), "label2id": {name: index for index, name in enumerate(names)}}


def pipeline(task: str, folder: Path) -> Any:
    return transformers.pipeline(task, str(folder), dtype=torch.float32, device="cpu")


def truncation(draw: Draw) -> Options:
    return {"truncation": True} | draw.some(max_length=(0.5, [9, 16, 33])) if draw.chance(0.3) else {}


def plain_tokens(family: str, tokenizer: Any) -> list[str]:
    """The added tokens that a text may hold. BART's classifier counts end tokens."""
    return [token for token in added_tokens(tokenizer) if family != "bart" or token != tokenizer.eos_token]


def feature_extraction(draw: Draw, family: str, folder: Path) -> Case:
    has_head = draw.chance(0.2)
    headed = transformers.AutoModelForCausalLM if family in HEADED_DECODERS else transformers.AutoModelForMaskedLM
    tokenizer = save_encoder(draw, family, folder, headed if has_head else transformers.AutoModel)
    if has_head:
        write_settings(folder, task="feature-extraction")
    cut = truncation(draw)
    inputs = texts(draw, added_tokens(tokenizer), long=bool(cut))
    pipe = pipeline("feature-extraction", folder)
    return Case({"text_inputs": inputs}, cut, pipe.model, lambda: pipe(inputs, tokenize_kwargs=dict(cut)))


def text_classification(draw: Draw, family: str, folder: Path) -> Case:
    count = draw.choice([1, 2, 2, 3, 5])
    head = labelled(["négatif", "positive", "so so", "4 stars", "猫"][:count]) if draw.chance(0.7) else {}
    problems = ["regression", "multi_label_classification"] + ["single_label_classification"] * (count > 1)
    head = (head or {"num_labels": count}) | draw.some(problem_type=(0.5, problems))
    tokenizer = save_encoder(draw, family, folder, transformers.AutoModelForSequenceClassification, **head)
    if count == 1:
        write_settings(folder, task="text-classification")
    options = truncation(draw)
    inputs = {"text_inputs": texts(draw, plain_tokens(family, tokenizer), long=bool(options))}
    options |= draw.some(top_k=(0.6, [None, 1, 2, 9]), function_to_apply=(0.3, ["sigmoid", "softmax", "none"]))
    asked: list[Any] = inputs["text_inputs"]
    if draw.chance(0.3):
        inputs["text_pair"] = [text(draw) for _ in asked]
        asked = [{"text": first, "text_pair": second} for first, second in zip(*inputs.values(), strict=True)]
    pipe = pipeline("text-classification", folder)
    return Case(inputs, options, pipe.model, lambda: pipe(asked, **options))


def zero_shot_classification(draw: Draw, family: str, folder: Path) -> Case:
    names = draw.choice([["contradiction", "neutral", "entailment"], ["entailment", "not_entailment"]])
    names = [name.upper() for name in names] if draw.chance(0.3) else names
    head = labelled(draw.sample(names, len(names)))
    tokenizer = save_encoder(draw, family, folder, transformers.AutoModelForSequenceClassification, **head)
    inputs = texts(draw, plain_tokens(family, tokenizer), long=draw.chance(0.15))
    labels = draw.sample(["sports", "politics", "sea shells", "café", "Who"], draw.randint(1, 4))
    options: Options = {"candidate_labels": labels if draw.chance(0.8) else ", ".join(labels)}
    options |= draw.some(multi_label=(0.4, BOTH), hypothesis_template=(0.4, ["{}", "It is about {}!", " Ο {} "]))
    pipe = pipeline("zero-shot-classification", folder)
    return Case({"text_inputs": inputs}, options | {"truncate": True}, pipe.model, lambda: pipe(inputs, **options))


def token_classification(draw: Draw, family: str, folder: Path) -> Case:
    names = draw.choice([["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], ["O", "I-ORG", "I-MISC"], ["NOUN", "VERB", "X-Y"]])
    tokenizer = save_encoder(draw, family, folder, transformers.AutoModelForTokenClassification, **labelled(names))
    options = draw.some(
        aggregation_strategy=(0.8, ["none", "simple", "first", "average", "max"]),
        ignore_labels=(0.3, [[], ["O", "PER"], [names[1]]]),
    )
    long = draw.chance(0.25)
    if long and options.get("aggregation_strategy", "none") != "none":
        options |= draw.some(stride=(0.6, [0, 5, 20]))
    inputs = texts(draw, added_tokens(tokenizer), long)
    pipe = pipeline("token-classification", folder)
    return Case({"text_inputs": inputs}, options | {"truncate": True}, pipe.model, lambda: pipe(inputs, **options))


def fill_mask(draw: Draw, family: str, folder: Path) -> Case:
    tokenizer = save_encoder(draw, family, folder, transformers.AutoModelForMaskedLM)
    inputs = [
        f"{draw.choice([' ', ''])}{tokenizer.mask_token}{draw.choice([' ', ''])}".join(
            text(draw, added_tokens(tokenizer), draw.randint(1, 4)) for _ in range(draw.choice([2, 2, 2, 3]))
        )
        for _ in range(draw.randint(1, 2))
    ]
    options = draw.some(top_k=(0.5, [1, 3, 10]), targets=(0.25, [draw.sample(WORDS, 3), " the"]))
    pipe = pipeline("fill-mask", folder)
    return Case({"text_inputs": inputs}, options, pipe.model, lambda: pipe(inputs, **options))
