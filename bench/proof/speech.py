"""Has Whisper transcribe tones, and works out with transformers how likely its tokens are."""

import base64
import io
import json
import math
import random
import wave
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

from .job import Failure
from .judge import Expected
from .models import Model
from .server import Server, fetch
from .words import SPECIAL, START, Tokens, tokens_of

RATE, RECORDINGS, NEW_TOKENS = 16000, 3, 16
BOUNDARY = "proof-0d1c7f3e9a5b"


def tones(seed: str) -> torch.Tensor:
    """A few seconds of 16-bit samples."""
    generator = torch.Generator().manual_seed(random.Random(seed).getrandbits(32))
    pitches = torch.rand(40, generator=generator).repeat_interleave(RATE // 10)
    return (6000 * pitches.cumsum(0).sin() + 200 * torch.randn(len(pitches), generator=generator)).to(torch.int16)


def wav(samples: torch.Tensor) -> bytes:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples.numpy().tobytes())
    return file.getvalue()


@dataclass(frozen=True)
class Transcript:
    samples: torch.Tensor = field(repr=False)
    # They follow the one timestamp that the proof's models have.
    tokens: Tokens
    # The log-probability of silence and the tokens' mean one, if the API gives them.
    values: Sequence[float] = ()

    def expected(self, network: Any) -> Expected:
        config = network.config
        extractor = transformers.WhisperFeatureExtractor(feature_size=config.num_mel_bins)
        heard = extractor(self.samples.numpy() / 32768, sampling_rate=RATE, return_tensors="pt").input_features
        ids = torch.tensor([[START, config.vocab_size - 1, *self.tokens[:-1]]], device=network.device)
        logits = network(heard.to(network.device, network.dtype), decoder_input_ids=ids).logits[0].float().cpu()
        words = logits[1:, len(SPECIAL) : -2].log_softmax(-1)
        chosen = words.gather(1, torch.tensor(self.tokens)[:, None] - len(SPECIAL))[:, 0]
        values = torch.stack([logits[0].log_softmax(-1)[-3], chosen.sum() / NEW_TOKENS])
        return Expected(values[: len(self.values)], chosen, (words.amax(1) - chosen).max().item())


def whole(samples: torch.Tensor, text: str, *values: float) -> Transcript:
    if len(tokens := tokens_of(text)) != NEW_TOKENS - 1:
        raise Failure(f"A transcript has {len(tokens)} words, not {NEW_TOKENS - 1}: {text[:200]}")
    return Transcript(samples, tokens, values)


def in_detail(server: Server, samples: torch.Tensor) -> Transcript:
    def part(disposition: str, content: bytes) -> bytes:
        return f"--{BOUNDARY}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + content + b"\r\n"

    form = part('name="response_format"', b"verbose_json") + part('name="max_new_tokens"', b"%d" % NEW_TOKENS)
    form += part('name="file"; filename="tones.wav"', wav(samples)) + f"--{BOUNDARY}--\r\n".encode()
    status, text = fetch(server.http, "/v1/audio/transcriptions", form, f"multipart/form-data; boundary={BOUNDARY}")
    if status != 200:
        raise Failure(f"HTTP status {status}: {text[:1000]}")
    [segment] = json.loads(text)["segments"]
    return whole(samples, segment["text"], math.log(max(segment["no_speech_prob"], 1e-300)), segment["avg_logprob"])


def transcribe(server: Server, protocol: str, model: Model) -> list[Transcript]:
    recordings = [tones(f"{model.name} {protocol} {i}") for i in range(RECORDINGS)]
    if protocol == "REST":
        with ThreadPoolExecutor(RECORDINGS) as callers:
            return list(callers.map(lambda samples: in_detail(server, samples), recordings))
    files = {"inputs": [base64.b64encode(wav(samples)).decode() for samples in recordings]}
    texts = server.infer(protocol, files, {"return_timestamps": True, "max_new_tokens": NEW_TOKENS}, "text")["text"]
    return [whole(samples, text) for samples, text in zip(recordings, texts, strict=True)]
