"""Draws a tokenizer: one of the classes that a family's checkpoints come with, and its options."""

from collections.abc import Callable
from typing import Any

import transformers
import vocabularies
from draw import BOTH, Draw, Options
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from vocabularies import numbered

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def own_options(draw: Draw, **options: tuple[float, list[Any]]) -> Options:
    return draw.note("tokenizer", draw.some(**options))


def mask_token(draw: Draw) -> AddedToken:
    return AddedToken("<mask>", special=True, **own_options(draw, lstrip=(0.7, [True]), normalized=(0.3, BOTH)))


def gpt2(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_level()
    options = own_options(
        draw,
        add_prefix_space=(0.3, BOTH),
        add_bos_token=(0.3, BOTH),
        add_eos_token=(0.05, BOTH),
        pad_token=(0.3, ["<|endoftext|>", "[PAD]"]),
    )
    return transformers.GPT2Tokenizer(numbered([*tokens, "<|endoftext|>"]), merges, **options, **common)


def qwen2(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_level()
    options = own_options(
        draw,
        add_prefix_space=(0.15, BOTH),
        eos_token=(0.5, ["<|im_end|>"]),
        bos_token=(0.15, ["<|endoftext|>"]),
        add_bos_token=(0.2, BOTH),
        unk_token=(0.5, [None]),
    )
    return transformers.Qwen2Tokenizer(numbered([*tokens, "<|endoftext|>"]), merges, **options, **common)


def llama(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_fallback()
    options = own_options(
        draw,
        legacy=(0.5, BOTH),
        add_prefix_space=(0.4, BOTH),
        add_bos_token=(0.8, [True, True, False]),
        add_eos_token=(0.15, BOTH),
        pad_token=(0.3, ["</s>", "<unk>", "<pad>"]),
    )
    return transformers.LlamaTokenizer(numbered(["<unk>", "<s>", "</s>", *tokens]), merges, **options, **common)


def gemma(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_fallback()
    vocab = numbered(["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *tokens])
    return transformers.GemmaTokenizer(vocab, merges, **own_options(draw, add_bos_token=(0.8, [True])), **common)


def classless(draw: Draw, backend: Tokenizer, common: Options) -> Any:
    """A tokenizer that is all in its tokenizer.json, as Llama 3's and Mistral's are."""
    backend.add_special_tokens(["<s>", "</s>"])
    start = [("<s>", backend.token_to_id("<s>"))]
    if draw.chance(0.8):
        backend.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", start)
    options = own_options(draw, add_bos_token=(0.2, BOTH), add_eos_token=(0.05, BOTH))
    return transformers.TokenizersBackend(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", **options, **common
    )


def classless_bytes(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_level()
    backend = Tokenizer(models.BPE(numbered(tokens), merges, **own_options(draw, ignore_merges=(0.5, [True]))))
    steps = [pre_tokenizers.Split(Regex(LLAMA3_WORDS), "isolated"), pre_tokenizers.Digits(individual_digits=True)]
    bytes_step = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=draw.chance(0.3))
    backend.pre_tokenizer = pre_tokenizers.Sequence([draw.choice(steps), bytes_step])
    backend.normalizer = draw.choice([None, None, normalizers.NFC(), normalizers.NFKC()])
    backend.decoder = decoders.ByteLevel()
    return classless(draw, backend, common)


def classless_pieces(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_fallback()
    model = models.BPE(numbered(["<unk>", *tokens]), merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    backend = Tokenizer(model)
    backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", left=1)]
    backend.decoder = decoders.Sequence(steps)
    return classless(draw, backend, common)


def scored(draw: Draw, before: list[str], after: list[str]) -> Options:
    pieces, table = vocabularies.unigram()
    vocab = [(token, 0.0) for token in before] + pieces + [(token, 0.0) for token in after]
    return {"vocab": vocab, "_spm_precompiled_charsmap": table if draw.chance(0.7) else None}


def t5(draw: Draw, common: Options) -> Any:
    count = draw.choice([0, 4, 4])
    vocabulary = scored(draw, ["<pad>", "</s>", "<unk>"], [f"<extra_id_{i}>" for i in reversed(range(count))])
    return transformers.T5Tokenizer(**vocabulary, extra_ids=count, **own_options(draw, legacy=(0.3, BOTH)), **common)


def xlm_roberta(draw: Draw, common: Options) -> Any:
    vocabulary = scored(draw, ["<s>", "<pad>", "</s>", "<unk>"], ["<mask>"])
    options = own_options(draw, add_prefix_space=(0.2, BOTH))
    return transformers.XLMRobertaTokenizer(**vocabulary, mask_token=mask_token(draw), **options, **common)


def camembert(draw: Draw, common: Options) -> Any:
    specials = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>", "<unk>NOTUSED", "<s>", "</s>"]
    options = own_options(draw, add_prefix_space=(0.2, BOTH))
    return transformers.CamembertTokenizer(**scored(draw, specials, ["<mask>"]), **options, **common)


def roberta(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_level()
    vocab = numbered(["<s>", "<pad>", "</s>", "<unk>", *tokens, "<mask>"])
    options = own_options(draw, add_prefix_space=(0.4, BOTH), trim_offsets=(0.3, BOTH))
    return transformers.RobertaTokenizer(vocab, merges, mask_token=mask_token(draw), **options, **common)


def deberta(draw: Draw, common: Options) -> Any:
    vocabulary = scored(draw, ["[PAD]", "[CLS]", "[SEP]", "[UNK]"], ["[MASK]"])
    options = own_options(draw, do_lower_case=(0.2, BOTH), split_by_punct=(0.2, BOTH), add_prefix_space=(0.2, BOTH))
    return transformers.DebertaV2Tokenizer(**vocabulary, **options, **common)


def modernbert(draw: Draw, common: Options) -> Any:
    tokens, merges = vocabularies.byte_level()
    backend = Tokenizer(models.BPE(numbered(tokens), merges))
    backend.normalizer, backend.decoder = normalizers.NFC(), decoders.ByteLevel()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    roles = {f"{role}_token": f"[{role.upper()}]" for role in ("unk", "cls", "sep", "pad", "mask")}
    backend.add_special_tokens([AddedToken(token, lstrip=token == "[MASK]") for token in roles.values()])
    ends = [(token, backend.token_to_id(token)) for token in ("[CLS]", "[SEP]")]
    backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", ends)
    return transformers.TokenizersBackend(tokenizer_object=backend, **roles, **common)


def word_piece(name: str, specials: str = "[PAD] [UNK] [CLS] [SEP] [MASK]") -> Callable[[Draw, Options], Any]:
    def make(draw: Draw, common: Options) -> Any:
        vocab = numbered([*specials.split(), *vocabularies.word_pieces()])
        options = own_options(
            draw, do_lower_case=(0.7, BOTH), strip_accents=(0.3, BOTH), tokenize_chinese_chars=(0.2, BOTH)
        )
        return getattr(transformers, name)(vocab=vocab, **options, **common)

    return make


bert, distilbert = word_piece("BertTokenizer"), word_piece("DistilBertTokenizer")

# A maker that is listed twice is drawn twice as often.
MAKERS: dict[str, list[Callable[[Draw, Options], Any]]] = {
    "gpt2": [gpt2],
    "llama": [llama, llama, llama, classless_bytes, classless_bytes, classless_pieces, gpt2],
    "mistral": [llama, llama, classless_bytes, classless_pieces],
    "qwen2": [qwen2, qwen2, qwen2, qwen2, classless_bytes],
    "qwen3": [qwen2],
    "qwen3_moe": [qwen2],
    "qwen3_5_moe_text": [qwen2],
    "gemma3_text": [gemma],
    "gemma4_text": [gemma],
    "granite": [gpt2],
    "phi3": [llama, classless_bytes, classless_pieces],
    "smollm3": [classless_bytes],
    "lfm2": [classless_bytes],
    "qwen3_5_text": [qwen2],
    "t5": [t5],
    "bart": [roberta],
    "bert": [bert, bert, bert, bert, xlm_roberta],
    "distilbert": [distilbert, distilbert, bert],
    "roberta": [roberta],
    "xlm-roberta": [xlm_roberta],
    "camembert": [camembert],
    "mpnet": [word_piece("MPNetTokenizer", "<s> <pad> </s> [UNK] <mask>")],
    "modernbert": [modernbert],
    "deberta-v2": [deberta],
    "nomic_bert": [bert],
}


def add_tokens(draw: Draw, tokenizer: Any) -> None:
    for content in draw.sample(["<|im_start|>", "[NEW]", "Mill", "ell", "naïveté", "sea shells"], draw.randint(1, 3)):
        flags = draw.some(**dict.fromkeys(("lstrip", "rstrip", "single_word", "normalized"), (0.3, BOTH)))
        special = content[0] in "<[" and draw.chance(0.7)
        draw.note("added_tokens", {content: flags | {"special": special}})
        tokenizer.add_tokens([AddedToken(content, special=special, **flags)], special_tokens=special)


def tokenizer_for(draw: Draw, family: str, **fixed: Any) -> Any:
    common = own_options(
        draw,
        padding_side=(0.1, ["left", "right"]),
        truncation_side=(0.1, ["left", "right"]),
        clean_up_tokenization_spaces=(0.3, BOTH),
        split_special_tokens=(0.04, BOTH),
        model_input_names=(0.08, [["input_ids", "attention_mask"], ["input_ids", "token_type_ids", "attention_mask"]]),
    )
    tokenizer = draw.choice(MAKERS[family])(draw, common | draw.note("tokenizer", fixed))
    draw.note("tokenizer", {"tokenizer_class": type(tokenizer).__name__})
    if draw.chance(0.3):
        add_tokens(draw, tokenizer)
    if draw.chance(0.15) and tokenizer.pad_token:
        # Training leaves its last truncation and padding in tokenizer.json.
        tokenizer("a", **draw.note("tokenizer", {"truncation": True, "padding": "max_length", "max_length": 12}))
    return tokenizer


def added_tokens(tokenizer: Any) -> list[str]:
    return sorted(tokenizer.get_added_vocab())
