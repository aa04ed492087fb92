"""Cases for question answering. Version 5 has no pipeline for it, so the spans come from the model's logits."""

from pathlib import Path
from typing import Any

import torch
import transformers
from case import Case, Outputs, write_settings
from draw import Draw, Options
from encoders import save_encoder
from texts import text

FIELDS = ["score", "start", "end", "answer"]


def best_spans(model: Any, tokenizer: Any, question: str, context: str, options: Options) -> list[Options]:
    side = 1 if tokenizer.padding_side == "right" else 0
    encoded = tokenizer(*((question, context) if side else (context, question)), return_tensors="pt")
    encoding, logits = encoded.encodings[0], model(**encoded)
    inside = [index for index, sequence in enumerate(encoding.sequence_ids) if sequence == side]
    # The first token stands for "no answer", and takes its share of the probability.
    starts, ends = (row[0, [0, *inside]].softmax(0).tolist() for row in (logits.start_logits, logits.end_logits))

    def characters(token: int) -> Any:
        if options.get("align_to_words", True):
            return encoding.word_to_chars(encoding.token_to_word(token), side)
        return encoding.offsets[token]

    spans = [
        (starts[first + 1] * ends[last + 1], characters(inside[first])[0], characters(inside[last])[1])
        for first in range(len(inside))
        for last in range(first, min(len(inside), first + options.get("max_answer_len", 15)))
    ]
    if options.get("handle_impossible_answer"):
        spans.append((starts[0] * ends[0], 0, 0))
    best = sorted(spans, reverse=True)[: options.get("top_k", 1)]
    return [dict(zip(FIELDS, (score, start, end, context[start:end]), strict=True)) for score, start, end in best]


def read(outputs: Outputs) -> list[Options]:
    return [{field: outputs[field][row] for field in FIELDS} for row in range(len(outputs["score"]))]


def question_answering(draw: Draw, family: str, folder: Path) -> Case:
    save_encoder(draw, family, folder, transformers.AutoModelForQuestionAnswering)
    # Each span keeps its own score, which is what the logits say.
    write_settings(folder, merge_answers=False)
    question, context = text(draw, words=3).lstrip(), text(draw, words=draw.randint(4, 10))
    options = draw.some(
        top_k=(0.5, [2, 3]),
        max_answer_len=(0.4, [1, 4, 30]),
        handle_impossible_answer=(0.3, [True, False]),
        align_to_words=(0.5, [True, False]),
    )
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = {"question": [question], "context": [context]}
    return Case(inputs, options, model, lambda: best_spans(model, tokenizer, question, context, options), read)
