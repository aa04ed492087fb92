"""Writes a tiny random checkpoint of each encoder and head, and what the reference libraries make of it.

"$(.ci/python transformers-4)" runtimes/huggingface/testdata/encoders/make_tiny.py
"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_tiny_current.py
"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_tiny_families.py
"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_tiny_decoders.py

This script saves the folders as the older libraries do. The second completes their expected values,
and the others add newer families, so always run all four.
"""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import cases
import onnx
import safetensors.torch
import sentence_transformers
import tokenizers
import torch
import transformers
from sentence_transformers import models as modules

TINY = Path(__file__).parent / "tiny"
LIMIT = 96
WIDTH = 16
CORPUS = [cases.TEXTS[0], cases.TEXTS[3], cases.STORY, cases.FILLER, cases.ENDING, "This example is ? ! ' :"]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]

Task = Callable[[str], list[cases.Case]]


def word_piece() -> Any:
    words = sorted({word.lower() for text in CORPUS for word in text.replace(".", " ").replace(",", " ").split()})
    letters = "abcdefghijklmnopqrstuvwxyz0123456789.,"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    pieces += [word[:4] for word in words if word.isascii()]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    return tokenizers.BertWordPieceTokenizer(vocabulary)._tokenizer


def byte_pairs() -> Any:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(CORPUS, 380, min_frequency=1, special_tokens=ROBERTA_SPECIALS, show_progress=False)
    tokenizer.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer._tokenizer


def unigram() -> Any:
    letters = sorted(set("".join(CORPUS).replace(" ", "▁")))
    words = sorted({"▁" + word[:4] for text in CORPUS for word in text.split()})
    pieces = dict.fromkeys([*ROBERTA_SPECIALS, *letters, *words])
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    splitters = tokenizers.pre_tokenizers
    tokenizer.pre_tokenizer = splitters.Sequence([splitters.WhitespaceSplit(), splitters.Metaspace()])
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> </s> $B </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
    )
    return tokenizer


BERT: dict[str, Any] = {
    "hidden_size": WIDTH,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "max_position_embeddings": LIMIT,
}
ROBERTA = BERT | {"max_position_embeddings": LIMIT + 2, "type_vocab_size": 1, "layer_norm_eps": 1e-5}
DISTILBERT = {"dim": WIDTH, "hidden_dim": 24, "n_layers": 2, "n_heads": 2, "max_position_embeddings": LIMIT}
BART = {"d_model": WIDTH, "max_position_embeddings": LIMIT} | {
    f"{stack}_{option}": size
    for stack in ["encoder", "decoder"]
    for option, size in [("layers", 2), ("attention_heads", 2), ("ffn_dim", 24)]
}

# model type: (config, tokenizer class, tokenizer)
FAMILIES: dict[str, tuple[dict[str, Any], Any, Callable[[], Any]]] = {
    "bert": (BERT, transformers.BertTokenizerFast, word_piece),
    "distilbert": (DISTILBERT, transformers.DistilBertTokenizerFast, word_piece),
    "roberta": (ROBERTA, transformers.RobertaTokenizerFast, byte_pairs),
    "xlm-roberta": (ROBERTA, transformers.XLMRobertaTokenizerFast, unigram),
    "camembert": (ROBERTA, transformers.XLMRobertaTokenizerFast, unigram),
    "bart": (BART, transformers.BartTokenizerFast, byte_pairs),
    "electra": (BERT | {"embedding_size": 8}, transformers.ElectraTokenizerFast, word_piece),
}


def labelled(*labels: str) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {label: index for index, label in enumerate(labels)}}


# head: (class, config, tasks)
HEADS: dict[str, tuple[str, dict[str, Any], list[Task]]] = {
    "states": ("", {}, [cases.feature_extraction, cases.sentence_embeddings]),
    "sequence": ("ForSequenceClassification", labelled("sad", "calm", "glad"), [cases.text_classification]),
    "entailment": (
        "ForSequenceClassification",
        labelled("ENTAILMENT", "neutral", "contradiction"),
        [cases.zero_shot_classification, cases.text_classification],
    ),
    "ranking": ("ForSequenceClassification", {"num_labels": 1}, [cases.text_ranking, cases.text_classification]),
    "tokens": (
        "ForTokenClassification",
        labelled("O", "B-PER", "I-PER", "B-LOC", "I-LOC", "S-DATE"),
        [cases.token_classification],
    ),
    "spans": ("ForQuestionAnswering", {}, [cases.question_answering]),
    "masks": ("ForMaskedLM", {}, [cases.fill_mask, cases.feature_extraction]),
}


def random_model(config: Any, suffix: str) -> Any:
    torch.manual_seed(0)
    model = getattr(transformers, "AutoModel" + suffix).from_config(config)
    # Large weights, with no norm at 1 and no bias at 0, so that each one shows in the result.
    for key, weight in model.named_parameters():
        is_scale = weight.dim() == 1 and key.endswith("weight")
        torch.nn.init.normal_(weight, mean=1.0 if is_scale else 0.0, std=0.3 if weight.dim() > 1 else 0.1)
    return model


def save(name: str, model_type: str, head: str, **options: Any) -> Path:
    folder = TINY / name
    sizes, tokenizer_class, backend = FAMILIES[model_type]
    tokenizer = tokenizer_class(tokenizer_object=backend(), model_max_length=LIMIT)
    suffix, head_options, _ = HEADS[head]
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **sizes | head_options | options)
    random_model(config, suffix).half().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tasks_of(name: str) -> list[Task]:
    if name.startswith("sentences-"):
        return [cases.sentence_embeddings]
    if name.startswith("cross-encoder-"):
        return [cases.text_ranking]
    head = name.rsplit("-", 1)[1]
    return HEADS[head][2][:1] if name.startswith("export-") and head != "states" else HEADS[head][2]


def finish(folder: Path) -> None:
    for spare in ["special_tokens_map.json", "vocab.txt", "vocab.json", "merges.txt", "README.md"]:
        (folder / spare).unlink(missing_ok=True)
    compact = json.dumps(json.loads((folder / "tokenizer.json").read_text()), separators=(",", ":"))
    (folder / "tokenizer.json").write_text(compact)
    cases.write(folder / "expected.json", [case for task in tasks_of(folder.name) for case in task(str(folder))])


def checkpoint(model_type: str, head: str, **options: Any) -> Path:
    folder = save(f"{model_type}-{head}", model_type, head, **options)
    finish(folder)
    return folder


def use_tensorflow_names(folder: Path) -> None:
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    renamed = {
        key.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta"): weight
        for key, weight in weights.items()
    }
    renamed["cls.seq_relationship.bias"] = torch.zeros(2)
    renamed["bert.embeddings.position_ids"] = torch.arange(LIMIT)[None]
    safetensors.torch.save_file(renamed, folder / "model.safetensors")


def sentence_model(name: str, model_type: str, following: Callable[[], list[Any]], **options: Any) -> None:
    folder = save(name, model_type, "states")
    transformer = modules.Transformer(str(folder), max_seq_length=80, do_lower_case=model_type != "bert")
    model = sentence_transformers.SentenceTransformer(modules=[transformer, *following()], device="cpu", **options)
    model.half().save(str(folder), create_model_card=False)
    for older in folder.glob("3_Dense/model.safetensors"):
        torch.save(safetensors.torch.load_file(older), older.with_name("pytorch_model.bin"))
        older.unlink()
    finish(folder)


def export(model_type: str, head: str, outputs: list[str], file: str, external: bool = False) -> None:
    """Writes the graph, with the names that Optimum gives it."""
    folder = save(f"export-{model_type}-{head}", model_type, head)
    finish(folder)
    model = getattr(transformers, "AutoModel" + HEADS[head][0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", return_dict=False
    )
    sample = transformers.AutoTokenizer.from_pretrained(folder)(["a", "a mill"], padding=True, return_tensors="pt")
    inputs = [name for name in ["input_ids", "attention_mask", "token_type_ids"] if name in sample]
    path = folder / file
    path.parent.mkdir(exist_ok=True)
    axes = {name: {0: "batch_size", 1: "sequence_length"} for name in inputs}
    arguments = tuple(sample[name] for name in inputs)
    torch.onnx.export(model, arguments, path, input_names=inputs, output_names=outputs, dynamic_axes=axes, dynamo=False)
    graph = onnx.load(path)
    onnx.helper.strip_doc_string(graph)
    onnx.save(graph, path, save_as_external_data=external, location="model.onnx_data")


def main() -> None:
    shutil.rmtree(TINY, ignore_errors=True)
    for model_type in ["bert", "distilbert", "roberta"]:
        for head in ["sequence", "tokens", "spans", "masks"]:
            checkpoint(model_type, head)
    use_tensorflow_names(TINY / "bert-masks")
    checkpoint("bert", "states")
    checkpoint("bert", "ranking")
    checkpoint("xlm-roberta", "tokens")
    checkpoint("xlm-roberta", "masks", tie_word_embeddings=False, hidden_act="relu")
    checkpoint("xlm-roberta", "entailment")
    checkpoint("camembert", "sequence", problem_type="multi_label_classification")
    checkpoint("bart", "entailment", scale_embedding=True)

    prompts = {"prompts": {"query": "Who: ", "document": "The "}, "default_prompt_name": "document"}
    sentence_model(
        "sentences-mean", "bert", lambda: [modules.Pooling(WIDTH, include_prompt=False), modules.Normalize()], **prompts
    )
    sentence_model(
        "sentences-dense",
        "roberta",
        lambda: [
            modules.Pooling(WIDTH, "cls"),
            modules.Dense(WIDTH, 12),
            modules.Dense(12, 10, bias=False, activation_function=torch.nn.Identity()),
        ],
    )
    sentence_model("sentences-every-pooling", "distilbert", lambda: [modules.Pooling(WIDTH, None, *[True] * 6)])
    # With max pooling and no prompt, sentence-transformers overwrites its own cls vector with -1e9.
    all_but_cls = [False] + [True] * 5
    sentence_model(
        "sentences-unpooled-prompt",
        "xlm-roberta",
        lambda: [modules.Pooling(WIDTH, None, *all_but_cls, include_prompt=False)],
        **prompts,
    )

    export("electra", "states", ["last_hidden_state"], "onnx/model.onnx", external=True)
    export("electra", "sequence", ["logits"], "model.onnx")
    export("electra", "spans", ["start_logits", "end_logits"], "model.onnx")
    export("roberta", "masks", ["logits"], "onnx/model.onnx")


if __name__ == "__main__":
    main()
