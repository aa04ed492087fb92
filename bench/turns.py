"""Measures lone requests beside a caller who keeps requests of 1,024 texts in flight.

python3 bench/turns.py [--write] [embedder] [generator]
"""

import contextlib
import http.client
import statistics
import threading
import time
import urllib.error
from collections.abc import Callable
from functools import partial

from harness import Server, Targets, ortserve, post, timed

TEXTS = [f"Report number {i} says that the old mill by the river is still for sale." for i in range(1024)]

LONE_REQUESTS = 8
QUEUED = "ortserve_queue_depth"

Call = Callable[[Server, list[str]], object]


def embed(server: Server, texts: list[str]) -> object:
    return post(f"{server.url}/v1/embeddings", {"model": "m", "input": texts, "encoding_format": "base64"})


def complete(server: Server, texts: list[str]) -> object:
    return post(f"{server.url}/v1/completions", {"model": "m", "prompt": texts, "max_tokens": 4, "temperature": 0})


def repeat(call: Callable[[], object]) -> None:
    """Ends when the server does."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        while True:
            call()


def measure(targets: Targets, name: str, model: str, call: Call, share: float | None) -> None:
    """share is the most that a lone request may take of the time of a bulk one that has the server to itself."""
    with ortserve(f"m={model}") as server:
        bulk, lone = partial(call, server, TEXTS), partial(call, server, TEXTS[:1])
        alone = timed(bulk) if share else 0
        senders: list[threading.Thread] = []
        for in_flight in [1, 4]:
            while len(senders) < in_flight:
                senders.append(threading.Thread(target=repeat, args=[bulk], daemon=True))
                senders[-1].start()
            while server.gauge("ortserve_model_requests_in_flight") < in_flight or not server.gauge(QUEUED):
                time.sleep(0.01)
            seconds = []
            for _ in range(LONE_REQUESTS):
                with contextlib.suppress(urllib.error.HTTPError):
                    seconds.append(timed(lone))
            answered = len(seconds) == LONE_REQUESTS and all(sender.is_alive() for sender in senders)
            figure, target, met = f"{len(seconds)} of {LONE_REQUESTS} answered", "all", True
            if seconds:
                figure += f"; median {1000 * statistics.median(seconds):.0f} ms, slowest {1000 * max(seconds):.0f} ms"
            if seconds and share:
                figure += f", or {max(seconds) / alone:.1%} of a bulk request's {alone:.1f} s"
                target, met = f"all, in under {share:.0%}", max(seconds) < share * alone
            targets.row(
                f"Lone texts to {name}, with {in_flight} bulk in flight", figure, target, met, required=answered
            )


def embedder(targets: Targets) -> None:
    measure(targets, "all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2", embed, 0.1)


def generator(targets: Targets) -> None:
    measure(targets, "distilgpt2", "distilbert/distilgpt2", complete, None)


if __name__ == "__main__":
    Targets.run("turns", {"embedder": embedder, "generator": generator})
