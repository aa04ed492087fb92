"""Has the server generate, and transformers score the very tokens that it chose."""

import json
import uuid
from dataclasses import dataclass, field
from typing import Any

import torch

from .job import Failure
from .judge import Expected
from .server import Server
from .words import Tokens, framed, text_of, tokens_of

TOP = 5
# The ways to ask. One with no scores lets the server pick its tokens on the device.
BARE: dict[str, Any] = {}
SCORED = {"details": True}
RIVALS = {"top_n_tokens": TOP}
SAMPLED = {"do_sample": True, "top_k": 8, "seed": 1}
BEAMS = {"num_beams": 4, "num_return_sequences": 4, "details": True}


@dataclass(frozen=True)
class Row:
    """One generated sequence."""

    prompt: Tokens = field(repr=False)
    tokens: Tokens
    # The server's log-probabilities, by place and token. The prompt's places are below zero.
    scores: dict[tuple[int, int], float] = field(repr=False)
    # Each token must be among so many of the likeliest. With 0, it may be any.
    among: int

    @property
    def values(self) -> list[float]:
        return list(self.scores.values())

    def expected(self, network: Any) -> Expected:
        def batch(*tokens: int) -> torch.Tensor:
            return torch.tensor([tokens], device=network.device)

        if network.config.is_encoder_decoder:
            read = batch(network.config.decoder_start_token_id, *self.tokens[:-1])
            output = network(input_ids=batch(*self.prompt), decoder_input_ids=read, use_cache=False)
        else:
            output = network(input_ids=batch(*self.prompt, *self.tokens[:-1]), use_cache=False)
        first = min([0, *(place for place, _ in self.scores)])
        logprobs = output.logits[0, first - len(self.tokens) :].float().log_softmax(-1)
        values = logprobs[[place - first for place, _ in self.scores], [token for _, token in self.scores]]
        chosen = logprobs[-first:].gather(1, batch(*self.tokens).T)[:, 0]
        shortfall = (logprobs[-first:].topk(self.among).values[:, -1] - chosen).max().item() if self.among else 0
        return Expected(values.cpu(), chosen.cpu(), max(shortfall, 0))

    def shared_with(self, other: "Row") -> int:
        """How many tokens the two have in common, at their start."""
        pairs = list(zip(self.tokens, other.tokens, strict=False))
        return next((place for place, (ours, theirs) in enumerate(pairs) if ours != theirs), len(pairs))

    def difference_from(self, lone: "Row") -> tuple[torch.Tensor, float]:
        """Compares scores up to where the two part ways, and says how far from a tie that choice was."""
        parting = self.shared_with(lone)
        shared = [key for key in self.scores if key[0] <= parting and key in lone.scores]
        differences = torch.tensor([self.scores[key] - lone.scores[key] for key in shared])
        if self.among != 1 or parting in (len(self.tokens), len(lone.tokens)):
            return differences, 0
        rivals = {token: score for (place, token), score in lone.scores.items() if place == parting}
        return differences, max(rivals.values()) - rivals.get(self.tokens[parting], min(rivals.values()))


def generate(server: Server, protocol: str, prompts: list[Tokens], count: int, **parameters: Any) -> list[Row]:
    """The prompts go in one request, which reuses no other's unless it has the same cache_salt."""
    fixed = {"max_new_tokens": count, "ignore_eos": True, "skip_special_tokens": False, "return_full_text": False}
    scored = any(key in parameters for key in ("details", "top_n_tokens", "decoder_input_details"))
    outputs = ["generated_text", "prompt_tokens"] + ["details"] * scored
    parameters = fixed | {"cache_salt": uuid.uuid4().hex} | parameters
    reply = server.infer(protocol, {"text_inputs": list(map(text_of, prompts))}, parameters, *outputs)

    among = 0 if "num_beams" in parameters or "allowed_token_ids" in parameters else parameters.get("top_k", 1)
    repeated = [framed(prompt) for prompt in prompts for _ in range(parameters.get("num_return_sequences", 1))]
    if reply["prompt_tokens"] != list(map(len, repeated)):
        raise Failure(f"The server read {reply['prompt_tokens']} tokens, and was sent {list(map(len, repeated))}.")
    rows = []
    for index, prompt in enumerate(repeated):
        tokens = tokens_of(reply["generated_text"][index])
        if len(tokens) != count:
            raise Failure(f"The server was asked for {count} tokens, and gave {reply['generated_text'][index]!r}.")
        rows.append(Row(prompt, tokens, scores_in(json.loads(reply["details"][index])) if scored else {}, among))
        if scored and any((place, token) not in rows[-1].scores for place, token in enumerate(tokens)):
            raise Failure(f"The details {reply['details'][index]} are not those of the text {text_of(tokens)}.")
    return rows


def scores_in(details: dict[str, Any]) -> dict[tuple[int, int], float]:
    prompt = details.get("prefill", [])
    placed = [(place, token) for place, token in enumerate(prompt, -len(prompt)) if token["logprob"] is not None]
    placed += enumerate(details["logprobs"])
    placed += [(place, token) for place, top in enumerate(details.get("top_tokens", [])) for token in top]
    return {(place, token["id"]): token["logprob"] for place, token in placed}
