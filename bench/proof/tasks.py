"""Calls each encoder task, and works out the same scores from transformers' outputs.

Where a task chooses, as among labels or spans, transformers scores the server's choice.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import torch

from .judge import Expected
from .models import Model
from .server import Server
from .words import MASK, PAD, Tokens, draw, framed, has_types, text_of

# Ragged, on both sides of the kernels' tiles, and up to near the longest that every encoder takes.
LENGTHS = (1, 2, 5, 6, 9, 13, 14, 15, 21, 29, 30, 31, 40, 47, 55, 61, 62, 63, 77, 100, 126, 127, 200, 490)


@dataclass(frozen=True)
class Scores:
    values: Sequence[float] = field(repr=False)
    compute: Callable[[Any], torch.Tensor] = field(repr=False)

    def expected(self, network: Any) -> Expected:
        return Expected(self.compute(network).float().flatten().cpu())


@dataclass(frozen=True)
class Call:
    server: Server
    protocol: str
    model: Model
    texts: list[Tokens]

    def infer(self, inputs: dict[str, list[Tokens]], *outputs: str, **parameters: Any) -> dict[str, list[Any]]:
        texts = {name: list(map(text_of, tokens)) for name, tokens in inputs.items()}
        return self.server.infer(self.protocol, texts, parameters, *outputs)

    def run(self, network: Any, firsts: Sequence[Tokens], seconds: Sequence[Tokens] = ()) -> list[torch.Tensor]:
        """Returns each text's output, perhaps padded. Texts of like lengths share a batch."""
        rows = [framed(*pair) for pair in zip(firsts, seconds or [()] * len(firsts), strict=True)]
        outputs: list[torch.Tensor] = []
        for _, group in groupby(zip(rows, firsts, strict=True), lambda pair: len(pair[0]).bit_length()):
            batch = list(group)
            longest = max(len(row) for row, _ in batch)
            ids = torch.tensor([(*row, *[PAD] * (longest - len(row))) for row, _ in batch], device=network.device)
            inputs = {"input_ids": ids, "attention_mask": (ids != PAD).long()}
            if has_types(self.model):
                starts = torch.tensor([[len(framed(first))] for _, first in batch], device=network.device)
                inputs["token_type_ids"] = (torch.arange(longest, device=network.device) >= starts).long()
            output = network(**inputs)
            is_span = "start_logits" in output
            outputs += (torch.stack(output[:2], -1) if is_span else output[0]).float()
        return outputs

    def states(self, network: Any, texts: Sequence[Tokens]) -> list[torch.Tensor]:
        return [states[: len(framed(text))] for states, text in zip(self.run(network, texts), texts, strict=True)]

    def means(self, network: Any, texts: Sequence[Tokens]) -> torch.Tensor:
        return torch.stack([states.mean(0) for states in self.states(network, texts)])

    @property
    def query(self) -> Tokens:
        return draw(self.model, 7, "query")


def logarithms(scores: Sequence[float]) -> list[float]:
    return [math.log(score) if score > 0 else math.nan for score in scores]


def features(call: Call) -> Scores:
    texts = call.texts[3::5]
    values = call.infer({"text_inputs": texts}, "last_hidden_state")["last_hidden_state"]
    return Scores(values, lambda network: torch.cat(call.states(network, texts)))


def embeddings(call: Call) -> Scores:
    values = call.infer({"text_inputs": call.texts}, "embedding")["embedding"]
    return Scores(values, lambda network: call.means(network, call.texts))


def similarity(call: Call) -> Scores:
    def compute(network: Any) -> torch.Tensor:
        return torch.cosine_similarity(call.means(network, call.texts), call.means(network, [call.query]))

    return Scores(call.infer({"sentences": call.texts, "source_sentence": [call.query]}, "score")["score"], compute)


def ranking(call: Call) -> Scores:
    values = call.infer({"texts": call.texts, "query": [call.query]}, "score", raw_scores=True)["score"]
    return Scores(values, lambda network: torch.stack(call.run(network, [call.query] * len(call.texts), call.texts)))


def classification(call: Call) -> Scores:
    values = call.infer({"text_inputs": call.texts}, "score", raw_scores=True, return_all_scores=True)["score"]
    return Scores(values, lambda network: torch.stack(call.run(network, call.texts)))


def zero_shot(call: Call) -> Scores:
    labels = {text_of(label): label for label in (draw(call.model, length, "label") for length in (1, 2, 4))}
    texts = call.texts[::3]
    parameters = {"candidate_labels": ",".join(labels), "hypothesis_template": "{}"}
    reply = call.infer({"text_inputs": texts}, "label", "score", multi_label=True, **parameters)
    ids = call.model.config["label2id"]

    def compute(network: Any) -> torch.Tensor:
        premises = [text for text in texts for _ in labels]
        logits = torch.stack(call.run(network, premises, [labels[label] for label in reply["label"]]))
        return logits[:, [ids["contradiction"], ids["entailment"]]].log_softmax(-1)[:, 1]

    return Scores(logarithms(reply["score"]), compute)


def entities(call: Call) -> Scores:
    reply = call.infer({"text_inputs": call.texts}, "label", "score", ignore_labels=json.dumps([]))
    chosen = [call.model.config["label2id"][label] for label in reply["label"]]

    def compute(network: Any) -> torch.Tensor:
        logits = torch.cat([row[1:-1] for row in call.states(network, call.texts)])
        return logits.log_softmax(-1)[list(range(len(logits))), chosen]

    return Scores(logarithms(reply["score"]), compute)


def answers(call: Call) -> Scores:
    # Each context fits one window.
    contexts, question = call.texts[:-1], call.query
    reply = call.infer({"context": contexts, "question": [question]}, "score", "start", "end", "text_index", top_k=3)

    def compute(network: Any) -> torch.Tensor:
        logits = call.run(network, [question] * len(contexts), contexts)
        scores = []
        for index, *characters in zip(reply["text_index"], reply["start"], reply["end"], strict=True):
            # An answer competes with the context's other tokens, and with the first, which means no answer.
            places = [0, *range(len(framed(question)), len(framed(question)) + len(contexts[index]))]
            start, end = (1 + text_of(contexts[index])[:character].count(" ") for character in characters)
            logprobs = logits[index][places].log_softmax(0)
            scores.append(logprobs[start, 0] + logprobs[end, 1])
        return torch.stack(scores)

    return Scores(logarithms(reply["score"]), compute)


def masks(call: Call) -> Scores:
    texts = [(*text[: len(text) // 2], MASK, *text[len(text) // 2 :]) for text in call.texts[:-1]]
    reply = call.infer({"text_inputs": texts}, "token", "score")

    def compute(network: Any) -> torch.Tensor:
        logits = torch.stack(
            [row[1 + text.index(MASK)] for row, text in zip(call.run(network, texts), texts, strict=True)]
        )
        chosen = torch.tensor(reply["token"], device=network.device).reshape(len(texts), -1)
        return logits.log_softmax(-1).gather(1, chosen)

    return Scores(logarithms(reply["score"]), compute)


TASKS = {
    "feature-extraction": features,
    "sentence-embeddings": embeddings,
    "sentence-similarity": similarity,
    "text-ranking": ranking,
    "text-classification": classification,
    "zero-shot-classification": zero_shot,
    "token-classification": entities,
    "question-answering": answers,
    "fill-mask": masks,
}


def texts_for(model: Model, seed: object) -> list[Tokens]:
    return [draw(model, length, seed) for length in LENGTHS]


def encode(server: Server, protocol: str, model: Model, texts: list[Tokens]) -> Scores:
    return TASKS[model.task](Call(server, protocol, model, texts))
