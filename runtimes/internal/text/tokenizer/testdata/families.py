"""Write a folder in the form of each family whose own cannot be downloaded, with expected.txt as in setups.py.

Run: "$(.ci/python reference)" runtimes/internal/text/tokenizer/testdata/families.py FOLDER LLAMA_CPP

llama.cpp's source has the real vocabularies of Gemma 4, Phi-3 and Qwen3.5, and the ids that their own
tokenizers gave some texts. Gemma 3 borrows Gemma 4's vocabulary, and Phi-4 and LFM2 borrow Llama 3's.
"""

import json
import struct
import sys
from io import BytesIO
from pathlib import Path
from typing import Any
from unicodedata import is_normalized

from reference import STRINGS, summary
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer
from transformers.tokenization_utils_base import generate_merges

TEXTS = 400
CONTROL, USER_DEFINED = 3, 4
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
CL100K = rf"{CONTRACTION}|{LEAD}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
O200K = (
    rf"{LEAD}{UPPER}*{LOWER}+{CONTRACTION}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"
)
GEMMA = {"tokenizer_class": "GemmaTokenizer", "bos_token": "<bos>", "eos_token": "<eos>", "padding_side": "left"}
GEMMA_MEDIA = {"boi_token": "<|image>", "eoi_token": "<image|>", "image_token": "<|image|>"}
GEMMA4_MARKS = {
    **{"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>", "escape_token": '<|"|>'},
    **{"soc_token": "<|channel>", "eoc_token": "<channel|>", "sot_token": "<|turn>", "eot_token": "<turn|>"},
    **{"stc_token": "<|tool_call>", "etc_token": "<tool_call|>", "std_token": "<|tool>", "etd_token": "<tool|>"},
    **{"str_token": "<|tool_response>", "etr_token": "<tool_response|>", "think_token": "<|think|>"},
}


def read_gguf(path: Path) -> dict[str, Any]:
    """Gives the file's metadata. The gguf package takes a minute over a large vocabulary."""
    file, string, array = BytesIO(path.read_bytes()), 8, 9

    def number(code: str) -> Any:
        return struct.unpack("<" + code, file.read(struct.calcsize(code)))[0]

    def value(kind: int) -> Any:
        if kind == string:
            return file.read(number("Q")).decode()
        if kind == array:
            kind, count = number("I"), number("Q")
            return [value(kind) for _ in range(count)]
        return number("BbHhIif?..Qqd"[kind])

    file.seek(16)  # past the magic, the version and the count of tensors
    return {value(string): value(number("I")) for _ in range(number("Q"))}


class Vocabulary:
    def __init__(self, source: Path, name: str) -> None:
        self.path = source / "models" / f"ggml-vocab-{name}.gguf"
        lists = {key.removeprefix("tokenizer.ggml."): value for key, value in read_gguf(self.path).items()}
        self.ids = {token: i for i, token in enumerate(lists["tokens"])}
        self.kinds = dict(zip(lists["tokens"], lists["token_type"], strict=True))
        self.merges = [tuple(merge.split(" ")) for merge in lists.get("merges", [])]
        if not self.merges:
            self.merges = generate_merges(self.ids, dict(zip(lists["tokens"], lists["scores"], strict=True)))

    def tokenizer(self, start: str | None, strips: bool = False, **options: Any) -> Tokenizer:
        tokenizer = Tokenizer(models.BPE(self.ids, self.merges, **options))
        tokenizer.add_tokens(
            [
                AddedToken(token, special=kind == CONTROL, normalized=False, rstrip=strips and token.startswith("<|"))
                for token, kind in self.kinds.items()
                if kind in (CONTROL, USER_DEFINED)
            ]
        )
        if start:
            pair, marks = f"{start} $A {start}:1 $B:1", [(start, self.ids[start])]
            tokenizer.post_processor = processors.TemplateProcessing(f"{start} $A", pair, marks)
        return tokenizer

    def of_bytes(self, words: str, start: str | None = None, inverts: bool = False) -> Tokenizer:
        tokenizer = self.tokenizer(start)
        split = pre_tokenizers.Split(Regex(words), "removed" if inverts else "isolated", invert=inverts)
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
        tokenizer.decoder = decoders.ByteLevel()
        return tokenizer

    def of_pieces(self, start: str | None, prefixed: bool) -> Tokenizer:
        tokenizer = self.tokenizer(start, strips=prefixed, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
        spaces = normalizers.Replace(" ", "▁")
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), spaces]) if prefixed else spaces
        tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1)] * prefixed)
        return tokenizer

    def check(self, tokenizer: Any) -> None:
        mark = "\n__ggml_vocab_test__\n"
        texts = Path(f"{self.path}.inp").read_bytes().decode().removesuffix(mark).split(mark)
        for text, ids in zip(texts, Path(f"{self.path}.out").read_text().splitlines(), strict=True):
            # Some of Qwen's ids there were made without its class's NFC.
            want = [int(i) for i in ids.split()]
            if is_normalized("NFC", text) and tokenizer.encode(text, add_special_tokens=False) != want:
                raise SystemExit(f"{self.path.name} was not rebuilt as it was published: {text!r} differs")


def main(into: Path, source: Path) -> None:
    def write(model_type: str, name: str, saved: Tokenizer, config: dict[str, Any]) -> Any:
        folder = into / name
        folder.mkdir()
        saved.save(str(folder / "tokenizer.json"))
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
        (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
        tokenizer = AutoTokenizer.from_pretrained(folder)
        (folder / "expected.txt").write_text(summary(tokenizer, STRINGS[:TEXTS]))
        return tokenizer

    gemma = Vocabulary(source, "gemma-4")
    newer = GEMMA | GEMMA_MEDIA | GEMMA4_MARKS | {"extra_special_tokens": ["<|video|>"], "backend": "tokenizers"}
    gemma.check(write("gemma4", "gemma-4", gemma.of_pieces(None, prefixed=False), newer))
    older = GEMMA | GEMMA_MEDIA | {"extra_special_tokens": GEMMA_MEDIA, "add_bos_token": True, "add_eos_token": False}
    write("gemma3_text", "gemma-3", gemma.of_pieces("<bos>", prefixed=False), older)

    phi = Vocabulary(source, "phi-3")
    config = {"tokenizer_class": "LlamaTokenizer", "legacy": False, "bos_token": "<s>", "eos_token": "<|endoftext|>"}
    phi.check(write("phi3", "phi-3", phi.of_pieces(None, prefixed=True), config | {"add_bos_token": False}))

    # Its files name Qwen2's class, whose words differ, and which the model type overrules.
    qwen = Vocabulary(source, "qwen35")
    config = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "bos_token": None, "unk_token": None}
    config |= {"extra_special_tokens": {"vision_bos_token": "<|vision_start|>"}, "pretokenize_regex": CL100K}
    qwen.check(write("qwen3_5", "qwen3.5", qwen.of_bytes(CL100K), config))

    llama = Vocabulary(source, "llama-bpe")
    ends = {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}
    for name, words in ("phi-4", CL100K), ("phi-4-mini", O200K):
        write("phi3", name, llama.of_bytes(words, inverts=True), ends | {"tokenizer_class": "GPT2Tokenizer"})
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "add_bos_token": True, "legacy": False}
    write("lfm2", "lfm2", llama.of_bytes(CL100K, ends["bos_token"]), config | ends)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
