"""The tasks, each with its share of the cases and its families."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import answers
import encoders
import images
import language_models
import sentences
import speech
from case import Case
from configs import DECODERS, ENCODERS, HEADED_DECODERS
from draw import Draw
from generation import generation_case


class Task(NamedTuple):
    share: int
    families: list[str]
    make: Callable[[Draw, str, Path], Case]


CLASSIFYING_DECODERS = [name for name in HEADED_DECODERS if name != "granite"]
TAGGING_DECODERS = [name for name in CLASSIFYING_DECODERS if name != "gemma3_text"]

TASKS = {
    "generation": Task(20, DECODERS, generation_case),
    "image-classification": Task(4, ["convnext", "resnet", "vit"], images.classification),
    "chat": Task(8, DECODERS, partial(generation_case, is_chat=True)),
    "seq2seq": Task(9, ["t5", "bart"], generation_case),
    "speech": Task(3, ["whisper"], speech.transcription),
    "image-matching": Task(2, ["clip", "siglip"], images.matching),
    "features": Task(5, ENCODERS, encoders.feature_extraction),
    "embeddings": Task(11, ENCODERS, sentences.embeddings),
    "image-features": Task(1, ["dinov2"], images.features),
    "image-embeddings": Task(1, ["clip", "siglip"], images.embeddings),
    "similarity": Task(3, ENCODERS, sentences.similarity),
    "ranking": Task(6, ENCODERS, sentences.ranking),
    "text-classification": Task(6, [*ENCODERS, "bart"], encoders.text_classification),
    "zero-shot": Task(4, [*ENCODERS, "bart"], encoders.zero_shot_classification),
    "token-classification": Task(7, ENCODERS, encoders.token_classification),
    "fill-mask": Task(6, ENCODERS, encoders.fill_mask),
    "question-answering": Task(4, [name for name in ENCODERS if name != "nomic_bert"], answers.question_answering),
    "decoder-features": Task(2, HEADED_DECODERS, encoders.feature_extraction),
    "decoder-embeddings": Task(3, HEADED_DECODERS, sentences.embeddings),
    "decoder-classification": Task(2, CLASSIFYING_DECODERS, encoders.text_classification),
    "decoder-ranking": Task(1, CLASSIFYING_DECODERS, sentences.ranking),
    "decoder-tagging": Task(1, TAGGING_DECODERS, encoders.token_classification),
    "chat-embeddings": Task(2, HEADED_DECODERS, language_models.embeddings),
    "chat-ranking": Task(3, HEADED_DECODERS, language_models.ranking),
}
