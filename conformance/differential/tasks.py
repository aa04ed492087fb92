"""The tasks, each with its share of the cases and its families."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import answers
import encoders
import generation
import sentences
from case import Case
from configs import DECODERS, ENCODERS
from draw import Draw


class Task(NamedTuple):
    share: int
    families: list[str]
    make: Callable[[Draw, str, Path], Case]


TASKS = {
    "generation": Task(24, DECODERS, generation.from_texts),
    "chat": Task(8, DECODERS, generation.from_chat),
    "seq2seq": Task(14, ["t5", "bart"], generation.from_texts),
    "features": Task(5, ENCODERS, encoders.feature_extraction),
    "embeddings": Task(13, ENCODERS, sentences.embeddings),
    "similarity": Task(3, ENCODERS, sentences.similarity),
    "ranking": Task(6, ENCODERS, sentences.ranking),
    "text-classification": Task(6, [*ENCODERS, "bart"], encoders.text_classification),
    "zero-shot": Task(4, [*ENCODERS, "bart"], encoders.zero_shot_classification),
    "token-classification": Task(7, ENCODERS, encoders.token_classification),
    "fill-mask": Task(6, ENCODERS, encoders.fill_mask),
    "question-answering": Task(4, ENCODERS, answers.question_answering),
}
