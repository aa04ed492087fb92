"""Small vocabularies of each kind, trained once and the same in every process."""

import functools
import io
import json
from typing import Any

import sentencepiece
from sentencepiece import sentencepiece_model_pb2
from texts import CORPUS
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Merges = list[tuple[str, str]]


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(tokens)}


def train_bpe(splitter: Any, size: int, alphabet: list[str]) -> tuple[list[str], Merges]:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [(left, right) for left, right in model["merges"]]


@functools.cache
def byte_level() -> tuple[list[str], Merges]:
    return train_bpe(pre_tokenizers.ByteLevel(add_prefix_space=False), 480, pre_tokenizers.ByteLevel.alphabet())


@functools.cache
def byte_fallback() -> tuple[list[str], Merges]:
    tokens, merges = train_bpe(pre_tokenizers.Metaspace(), 340, [])
    return [f"<0x{byte:02X}>" for byte in range(256)] + tokens, merges


@functools.cache
def unigram() -> tuple[list[tuple[str, float]], bytes]:
    """Scored pieces, and SentencePiece's table for normalizing."""
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=written,
        vocab_size=300,
        hard_vocab_limit=False,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    model = sentencepiece_model_pb2.ModelProto.FromString(written.getvalue())
    pieces = [(piece.piece, piece.score) for piece in model.pieces if piece.type == piece.NORMAL]
    return pieces, model.normalizer_spec.precompiled_charsmap


@functools.cache
def word_pieces() -> list[str]:
    pieces = [piece.removeprefix("▁") for piece in byte_fallback()[0][256:] if piece != "▁"]
    pieces = list(dict.fromkeys(pieces + [piece.lower() for piece in pieces]))
    return pieces + [f"##{piece}" for piece in pieces if len(piece) < 3]
