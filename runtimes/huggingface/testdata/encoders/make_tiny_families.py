"""Adds folders for the families whose attention is not BERT's, and what the newest libraries make of them.

"$(.ci/python reference)" runtimes/huggingface/testdata/encoders/make_tiny_families.py

It may run alone, and must run after make_tiny.py, which empties the folder.
"""

import json
import shutil
from typing import Any

import make_tiny
import torch
import transformers
from make_tiny import BERT, HEADS, LIMIT, TINY

# Windows and buckets end well within the longest texts.
MODERNBERT = BERT | {"num_hidden_layers": 3, "global_attn_every_n_layers": 2, "local_attention": 10, "pad_token_id": 1}
DEBERTA = BERT | {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
DEBERTA_V3 = DEBERTA | {
    "position_buckets": 20,
    "max_relative_positions": 60,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}


def vocabulary(backend: Any) -> Any:
    return json.loads(backend.to_str())["model"]["vocab"]


def mpnet_tokenizer() -> Any:
    pieces = ["<s>", "<pad>", "</s>", "<mask>", *vocabulary(make_tiny.word_piece())]
    return transformers.MPNetTokenizer({piece: index for index, piece in enumerate(pieces)})


def modernbert_tokenizer() -> Any:
    roles = {"cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>", "mask_token": "<mask>"}
    return transformers.TokenizersBackend(tokenizer_object=make_tiny.byte_pairs(), **roles)


def deberta_tokenizer() -> Any:
    specials = [(token, 0.0) for token in ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]]
    return transformers.DebertaV2Tokenizer(specials + [tuple(piece) for piece in vocabulary(make_tiny.unigram())[5:]])


def nomic_tokenizer() -> Any:
    return transformers.BertTokenizer(vocabulary(make_tiny.word_piece()))


def checkpoint(model_type: str, head: str, tokenizer: Any, options: dict[str, Any]) -> None:
    folder = TINY / f"{model_type}-{head}"
    shutil.rmtree(folder, ignore_errors=True)
    suffix, head_options, _ = HEADS[head]
    config = transformers.AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **options | head_options)
    model = make_tiny.random_model(config, suffix)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.model_max_length = LIMIT
    tokenizer.save_pretrained(folder)
    make_tiny.finish(folder)


def main() -> None:
    checkpoint("mpnet", "states", mpnet_tokenizer(), BERT | {"max_position_embeddings": LIMIT + 2})
    checkpoint("modernbert", "states", modernbert_tokenizer(), MODERNBERT)
    biases = dict.fromkeys(["norm_bias", "attention_bias", "mlp_bias", "classifier_bias"], True)
    checkpoint("modernbert", "sequence", modernbert_tokenizer(), MODERNBERT | biases | {"classifier_pooling": "mean"})
    checkpoint("deberta-v2", "states", deberta_tokenizer(), DEBERTA_V3)
    older = {"max_relative_positions": 12, "type_vocab_size": 2}
    checkpoint("deberta-v2", "entailment", deberta_tokenizer(), DEBERTA | older)
    checkpoint("nomic_bert", "states", nomic_tokenizer(), BERT)


if __name__ == "__main__":
    main()
