"""Adds folders for decoders that embed, rank or classify, and what the newest libraries make of them.

"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_tiny_decoders.py

It may run alone, and must run after make_tiny.py, which empties the folder.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import make_tiny
import tokenizers
import torch
import transformers
from make_tiny import BERT, CORPUS, HEADS, LIMIT, TINY, WIDTH
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

SIZES = BERT | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
# Windows end well within the longest texts.
GEMMA = SIZES | {"num_key_value_heads": 1, "sliding_window": 11, "sliding_window_pattern": 2, "num_hidden_layers": 3}
GEMMA |= {"query_pre_attn_scalar": 144}
START, END, OPEN, CLOSE = "<|startoftext|>", "<|endoftext|>", "<|im_start|>", "<|im_end|>"

# Like a chat model's own, it passes over roles that it does not know.
CHAT = (
    "{% for m in messages if m.role in ['system', 'user'] %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}"
)
JUDGE = (
    "{% macro said(role) %}{{ messages | selectattr('role', 'eq', role) | map(attribute='content') | first"
    " | default('Is it?') }}{% endmacro %}"
    "<|im_start|>{{ said('system') }}\nQ: {{ said('query') }}\nD: {{ said('document') }}<|im_end|>\n<|im_start|>So: "
)
JUDGE_OF_PARTS = (
    "{{ bos_token }}{{ tone }}{% for m in messages %}{{ m.role[0] }}: {{ m.content[0].text }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>So{% endif %}"
)


def byte_pairs(frame: str | None) -> Any:
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    specials = [START, END, OPEN, CLOSE]
    corpus = [*CORPUS, *["yes", "no"] * 9]
    tokenizer.train_from_iterator(corpus, 380, min_frequency=1, special_tokens=specials, show_progress=False)
    if frame:
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
            single=frame.format("$A"), pair=frame.format("$A $B"), special_tokens=[(START, 0), (END, 1)]
        )
    return tokenizer._tokenizer


def tokenizer_for(frame: str | None, kind: Any = transformers.TokenizersBackend, **options: Any) -> Any:
    roles = {"bos_token": START, "eos_token": END, "pad_token": END, "unk_token": None}
    return kind(tokenizer_object=byte_pairs(frame), model_max_length=LIMIT, **roles, **options)


def save(name: str, model_type: str, suffix: str, tokenizer: Any, options: dict[str, Any]) -> Path:
    folder = TINY / name
    shutil.rmtree(folder, ignore_errors=True)
    ids = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **ids, **options)
    make_tiny.random_model(config, suffix).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def write(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


def edit(path: Path, **changes: Any) -> None:
    write(path, json.loads(path.read_text()) | changes)


def save_again(model: Any, folder: Path) -> None:
    model.to(torch.bfloat16).save(str(folder), create_model_card=False)
    make_tiny.finish(folder)


def qwen3_embedder() -> None:
    """As Qwen lays it out: a language model's class over bare weights, with an older library's files."""
    tokenizer = tokenizer_for("{} " + END, transformers.Qwen2Tokenizer, padding_side="left", chat_template=CHAT)
    folder = save("sentences-qwen3", "qwen3", "", tokenizer, SIZES | {"tie_word_embeddings": True})
    edit(folder / "config.json", architectures=["Qwen3ForCausalLM"])
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    entries = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (kind, path) in enumerate(paths.items())
    ]
    write(folder / "modules.json", entries)
    pooling = {"word_embedding_dimension": WIDTH, "pooling_mode_mean_tokens": False, "pooling_mode_lasttoken": True}
    write(folder / "1_Pooling" / "config.json", pooling)
    write(folder / "config_sentence_transformers.json", {"prompts": {"query": "Find it.\nQuery:", "document": ""}})
    make_tiny.finish(folder)


def gemma_embedder() -> None:
    options = GEMMA | {"use_bidirectional_attention": True}
    folder = save("sentences-gemma3", "gemma3_text", "", tokenizer_for(f"{START} {{}} {END}"), options)
    plain: dict[str, Any] = {"bias": False, "activation_function": torch.nn.Identity()}
    dense = [modules.Dense(WIDTH, 24, **plain), modules.Dense(24, WIDTH, **plain)]
    stack = [modules.Transformer(str(folder)), modules.Pooling(WIDTH), *dense, modules.Normalize()]
    save_again(SentenceTransformer(modules=stack, prompts={"query": "task: find | query: "}, device="cpu"), folder)


def chat_embedder() -> None:
    """The library's default modules for a chat model."""
    tokenizer = tokenizer_for(START + " {}", chat_template=CHAT)
    folder = save("sentences-llama-chat", "llama", "ForCausalLM", tokenizer, SIZES | {"head_dim": 8})
    save_again(SentenceTransformer(str(folder), device="cpu"), folder)


def rerankers() -> None:
    tokenizer = tokenizer_for(None, transformers.Qwen2Tokenizer, chat_template=JUDGE)
    folder = save("cross-encoder-qwen3", "qwen3", "ForCausalLM", tokenizer, SIZES | {"tie_word_embeddings": True})
    prompts: dict[str, Any] = {"prompts": {"query": "Who?"}, "default_prompt_name": "query"}
    save_again(CrossEncoder(str(folder), activation_fn=torch.nn.Identity(), device="cpu", **prompts), folder)

    options = GEMMA | {"tie_word_embeddings": False, "final_logit_softcapping": 2.0}
    tokenizer = tokenizer_for(START + " {}", chat_template=JUDGE_OF_PARTS)
    folder = save("cross-encoder-gemma3", "gemma3_text", "ForCausalLM", tokenizer, options)
    model = CrossEncoder(str(folder), device="cpu")
    model[0].processing_kwargs = {"chat_template": {"add_generation_prompt": True, "tone": "Well. "}}
    save_again(model, folder)

    # A converted reranker keeps a chat model's template. With it the library refuses a pair, and transformers does not.
    tokenizer = tokenizer_for(None, transformers.Qwen2Tokenizer, padding_side="left")
    folder = save(
        "cross-encoder-qwen3-head", "qwen3", "ForSequenceClassification", tokenizer, SIZES | {"num_labels": 1}
    )
    make_tiny.finish(folder)
    (folder / "chat_template.jinja").write_text(CHAT)


def checkpoint(model_type: str, head: str, frame: str, options: dict[str, Any]) -> None:
    suffix, head_options, _ = HEADS[head]
    make_tiny.finish(save(f"{model_type}-{head}", model_type, suffix, tokenizer_for(frame), options | head_options))


def main() -> None:
    qwen3_embedder()
    gemma_embedder()
    chat_embedder()
    rerankers()
    # Its texts end with the token that is also its padding, which the head passes over.
    checkpoint("llama", "sequence", f"{START} {{}} {END}", SIZES)
    checkpoint("llama", "tokens", START + " {}", SIZES | {"is_causal": False})


if __name__ == "__main__":
    main()
