"""Train the small tokenizers in models/, as version 4 saved them. Run save_again.py and reference.py afterwards.

Run: "$(.ci/python transformers-4)" runtimes/internal/text/tokenizer/testdata/train.py
"""

import io
import json
import shutil
import tempfile
import unicodedata
from pathlib import Path
from typing import Any

import sentencepiece
from corpus import training_text
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import AutoTokenizer

MODELS = Path(__file__).parent / "models"
SIZE = 700
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Splits at changes of case, as Mistral's Tekken does.
CASED = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'re)?"
    r"|[^\r\n\p{L}\p{N}]?+\p{Lu}++|\d{,2}\b| ?[^\s\w[.,]]+[\r\n/]*|\s*[\r\n]+|^\s+|\s+$"
)


def write(name: str, files: dict[str, Any]) -> Path:
    folder = MODELS / name
    folder.mkdir(parents=True)
    for file, content in files.items():
        if isinstance(content, Tokenizer):
            content = content.to_str()
        if isinstance(content, dict):
            content = json.dumps(content)
        (folder / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def write_fast(name: str, tokenizer: Tokenizer | str, kind: str, **config: Any) -> None:
    config = {"tokenizer_class": kind, **config}
    write(name, {"tokenizer.json": tokenizer, "tokenizer_config.json": config})


def converted(folder: Path) -> Tokenizer:
    return AutoTokenizer.from_pretrained(folder).backend_tokenizer


def declared(content: str, **options: bool) -> dict[str, Any]:
    state: dict[str, Any] = AddedToken(content, **options).__getstate__()
    return state


def byte_level(regex: str | None, special: list[str], **options: Any) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(**options))
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not regex)
    if regex:
        split = pre_tokenizers.Split(Regex(regex), "isolated")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, tokenizer.pre_tokenizer])
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    return trained(tokenizer, trainers.BpeTrainer, special, initial_alphabet=alphabet)


def trained(tokenizer: Tokenizer, trainer: Any, special: list[str], **options: Any) -> Tokenizer:
    settings = trainer(vocab_size=SIZE, special_tokens=special, show_progress=False, **options)
    tokenizer.train_from_iterator(training_text(), settings)
    return tokenizer


def older_files(tokenizer: Tokenizer) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        return {Path(f).name: Path(f).read_bytes() for f in tokenizer.model.save(folder)}


def pieces(**options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(training_text()),
        model_writer=model,
        character_coverage=0.98,
        hard_vocab_limit=False,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def unigram_pieces(**options: Any) -> bytes:
    """Train with a small table of rules that delete, expand and compose characters."""
    sources = [*map(chr, [*range(0xA0, 0x100), *range(0xFB00, 0xFB07), *range(0xFF21, 0xFF5B)])]
    sources += ["™", "㍿", "\u3000", "ｶﾞ"] + [b + m for b in "aeoA" for m in "\u0300\u0301\u0308"]
    rules = {source: unicodedata.normalize("NFKC", source) for source in sources}
    rules |= {"\t": " ", "\n": " ", "\r": " ", "\x1c": "", "\x7f": "", "\u200b": ""}
    with tempfile.NamedTemporaryFile("w") as table:
        for rule in rules.items():
            if rule[0] != rule[1]:
                print(*(" ".join(f"{ord(c):X}" for c in s) for s in rule), sep="\t", file=table)
        table.flush()
        return pieces(vocab_size=SIZE, normalization_rule_tsv=table.name, **options)


def byte_level_models() -> None:
    bos, eot = "<|begin_of_text|>", "<|eot_id|>"
    llama3 = byte_level(LLAMA3, [], ignore_merges=True)
    llama3.add_special_tokens([bos, eot])
    template = processors.TemplateProcessing(f"{bos} $A", f"{bos} $A {bos}:1 $B:1", [(bos, llama3.token_to_id(bos))])
    llama3.post_processor = processors.Sequence([processors.ByteLevel(trim_offsets=False), template])
    spec = json.loads(llama3.to_str())
    del spec["model"]["merges"][-100:]  # leaves words that only ignore_merges reaches
    write_fast("llama3", json.dumps(spec), "PreTrainedTokenizerFast", bos_token=bos, eos_token=eot)

    qwen = byte_level(LLAMA3.replace("{1,3}", ""), ["<|endoftext|>"])
    qwen.normalizer = normalizers.NFC()
    config = {
        "eos_token": "<|im_end|>",
        "model_max_length": 131072,
        "added_tokens_decoder": {
            SIZE: declared("<|im_start|>", special=True),
            SIZE + 1: declared("<|im_end|>", special=True),
            SIZE + 2: declared("<tool>", normalized=False),
        },
    }
    write_fast("qwen", qwen, "Qwen2Tokenizer", **config)
    kind = {"config.json": {"model_type": "qwen2"}}
    write("qwen-merges", {**older_files(qwen), **kind, "tokenizer_config.json": config})

    write_fast("regex", byte_level(CASED, ["<s>"]), "PreTrainedTokenizerFast")

    gpt2 = byte_level(None, ["<s>", "<pad>", "</s>", "<unk>", "<|endoftext|>", "<mask>"])
    for name, settings in {"gpt2": {"add_bos_token": True}, "roberta": {}}.items():
        files = {"config.json": {"model_type": name}, "tokenizer_config.json": settings}
        folder = write(f"{name}-merges", {**older_files(gpt2), **files})
    write_fast("roberta", converted(folder), "RobertaTokenizer", add_prefix_space=True)
    gpt2.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    write_fast("llama-byte-level", gpt2, "LlamaTokenizerFast", add_eos_token=True)


def sentencepiece_models() -> None:
    llama = pieces(
        model_type="bpe",
        vocab_size=SIZE + 256,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
    )
    for name, legacy in {"llama2": True, "llama2-metaspace": False}.items():
        config = {"tokenizer_class": "LlamaTokenizer", "legacy": legacy}
        folder = write(f"{name}-pieces", {"tokenizer.model": llama, "tokenizer_config.json": config})
        tokenizer = converted(folder)
        tokenizer.add_tokens(["<tool>", AddedToken("<|im_end|>", rstrip=True, special=True)])
        write_fast(name, tokenizer, "LlamaTokenizer", legacy=legacy)
    config |= {"add_prefix_space": False, "add_bos_token": False}
    files = {"tokenizer.json": tokenizer, "tokenizer.model": llama, "tokenizer_config.json": config}
    write("llama2-no-prefix", files)

    t5 = unigram_pieces(pad_id=0, eos_id=1, unk_id=2, bos_id=-1, user_defined_symbols=["<tool>"])
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 4, "legacy": False}
    folder = write("t5-pieces", {"spiece.model": t5, "tokenizer_config.json": config})
    write_fast("t5", converted(folder), "T5Tokenizer", extra_ids=4)
    kind = {"config.json": {"model_type": "xlm-roberta"}}
    write("xlmr-pieces", {"sentencepiece.bpe.model": unigram_pieces(), **kind})


def wordpiece_models() -> None:
    bert = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    bert.normalizer = normalizers.BertNormalizer()
    bert.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trained(bert, trainers.WordPieceTrainer, special, limit_alphabet=200)
    files = {
        "config.json": {"model_type": "distilbert"},
        "tokenizer_config.json": {"do_lower_case": False, "max_len": 512},
        "special_tokens_map.json": {"additional_special_tokens": ["<tool>"]},
        "added_tokens.json": {"<tool>": SIZE, "Word": SIZE + 1},
    }
    tokenizer = converted(write("bert-vocab", {**older_files(bert), **files}))
    tokenizer.enable_truncation(8)
    tokenizer.enable_padding(length=64)
    write_fast("bert", tokenizer, "BertTokenizer")


def unusual_models() -> None:
    """Cover the components and options that the families above do not use."""
    n, p, d = normalizers, pre_tokenizers, decoders
    affixes = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    unigram = (models.Unigram(), trainers.UnigramTrainer, {"unk_token": "<unk>"})
    pipelines: dict[str, Any] = {
        "affixes": (
            (
                models.BPE(unk_token="<unk>", **affixes),
                trainers.BpeTrainer,
                {"limit_alphabet": 100, **affixes},
            ),
            [n.NFKC(), n.Lowercase(), n.Strip()],
            [p.Whitespace(), p.Digits()],
            None,
        ),
        "no-unknown": (
            (models.BPE(), trainers.BpeTrainer, {"limit_alphabet": 100}),
            [n.NFKD(), n.StripAccents(), n.Nmt(), n.Strip()],
            [p.CharDelimiterSplit(","), p.Metaspace(prepend_scheme="first", split=False)],
            [d.Replace(Regex("▁+"), " "), d.Fuse(), d.Replace("e t", "_"), d.Strip(" ", 2)],
        ),
        "word-level": (
            (models.WordLevel(unk_token="<unk>"), trainers.WordLevelTrainer, {}),
            [n.NFD(), n.Replace(Regex(r"\s+"), " "), n.Replace("aa", "")],
            [
                p.Punctuation("merged_with_previous"),
                p.Split(" ", "merged_with_next"),
                p.Split(Regex(r"\p{L}"), "contiguous", invert=True),
                p.Split(Regex(r"\d*"), "merged_with_next", invert=True),
            ],
            [d.Strip("a", 1), d.Metaspace(" ", "never")],
        ),
        "unigram-bytes": (
            unigram,
            [n.NFKC()],
            [p.WhitespaceSplit(), p.Digits(individual_digits=True), p.Metaspace()],
            [d.ByteFallback(), d.Metaspace()],
        ),
    }
    for name, ((model, trainer, options), normalize, split, decode) in pipelines.items():
        tokenizer = Tokenizer(model)
        tokenizer.normalizer = n.Sequence(normalize)
        tokenizer.pre_tokenizer = p.Sequence(split)
        if decode:
            tokenizer.decoder = d.Sequence(decode)
        if name == "unigram-bytes":
            tokenizer.train_from_iterator(training_text()[:14], trainer(special_tokens=["<unk>"], **options))
            scores = [tuple(row) for row in json.loads(tokenizer.to_str())["model"]["vocab"]]
            scores += [(f"<0x{b:02X}>", 0.0) for b in range(0xF0)]
            tokenizer.model = models.Unigram(scores, 0, byte_fallback=True)
        else:
            trained(tokenizer, trainer, ["<unk>", "<s>"], **options)
        tokenizer.add_tokens([AddedToken("word", single_word=True), AddedToken("<both>", lstrip=True, rstrip=True)])
        if name == "affixes":
            tokenizer.post_processor = processors.BertProcessing(("<unk>", 0), ("<s>", 1))
        config = {"pad_token": "<pad>", "split_special_tokens": name == "word-level"}
        write_fast(name, tokenizer, "PreTrainedTokenizerFast", **config)


if __name__ == "__main__":
    shutil.rmtree(MODELS, ignore_errors=True)
    byte_level_models()
    sentencepiece_models()
    wordpiece_models()
    unusual_models()
