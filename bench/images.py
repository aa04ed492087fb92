"""Races mlserver-huggingface at classifying JPEG photos, with 16 clients that each send one at a time.

"$(.ci/python reference)" bench/images.py [--write] [resnet] [vit]
"""

import base64
import contextlib
import io
import json
import sys
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import servers
from harness import THREADS, Server, Targets, interleaved, ortserve, timed
from launch import DIRECT
from limits import Machine
from PIL import Image
from sklearn.datasets import load_sample_images

# Each has the multiplications and additions that our graph does for an image.
MODELS = {
    "resnet": ("ResNet-50", "microsoft/resnet-50", 6.4e9),
    "vit": ("ViT-base", "google/vit-base-patch16-224", 33.0e9),
}
CLIENTS, ROUNDS = 16, 3
ORDINARY, PHONE = [(500, 375), (640, 480), (1280, 960), (1920, 1080)], [(4032, 3024)]
# Of MLServer: its workers, and its adaptive batches.
SETUPS = [(0, 0), (0, 8), (THREADS, 0)]
TOLERANCE = 2e-2


def requests(sizes: list[tuple[int, int]], count: int) -> list[bytes]:
    """A larger photo repeats a real one, since scaling that up would leave it little detail to decode."""
    photos, bodies = load_sample_images().images, []
    for i in range(count):
        width, height = sizes[i % len(sizes)]
        photo, file = np.roll(photos[i // len(sizes) % len(photos)], 3 * i, axis=1), io.BytesIO()
        Image.fromarray(np.tile(photo, (8, 7, 1))[:height, :width]).save(file, "JPEG", quality=85)
        tensor = {
            "name": "images",
            "datatype": "BYTES",
            "shape": [1, 1],
            "parameters": {"content_type": "pillow_image"},
        }
        bodies.append(
            json.dumps({"inputs": [tensor | {"data": [base64.b64encode(file.getvalue()).decode()]}]}).encode()
        )
    return bodies


def classify(server: Server, body: bytes) -> dict[str, float]:
    request = urllib.request.Request(f"{server.url}/v2/models/m/infer", body, {"Content-Type": "application/json"})
    with DIRECT.open(request, timeout=600) as reply:
        [labels] = json.load(reply)["outputs"][0]["data"]
    return {entry["label"]: entry["score"] for entry in json.loads(labels)}


def classify_all(server: Server, bodies: list[bytes]) -> list[dict[str, float]]:
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(partial(classify, server), bodies))


def rate(server: Server, bodies: list[bytes]) -> float:
    return len(bodies) / timed(partial(classify_all, server, bodies))


@contextlib.contextmanager
def fastest_peer(model: str, bodies: list[bytes]) -> Iterator[Server]:
    """One trial of each set-up picks it. The others are stopped, since each process holds about 2 GiB."""
    best, chosen = 0.0, None
    with contextlib.ExitStack() as kept:
        for workers, batch in SETUPS:
            with contextlib.ExitStack() as held:
                peer = held.enter_context(servers.mlserver_images(model, workers, batch))
                classify_all(peer, bodies[:4])
                trial = rate(peer, bodies)
                print(f"{model}, {workers} workers, batches of {batch}: {trial:.2f} images/s", file=sys.stderr)
                if trial > best:
                    kept.close()
                    kept.enter_context(held.pop_all())
                    best, chosen = trial, peer
        assert chosen
        yield chosen


def furthest(ours: list[dict[str, float]], theirs: list[dict[str, float]]) -> float:
    """A label that only we list scored no more than the last of theirs."""
    return max(
        abs(score - other.get(label, min(other.values())))
        for own, other in zip(ours, theirs, strict=True)
        for label, score in own.items()
    )


def race(name: str, targets: Targets) -> None:
    title, model, operations = MODELS[name]
    bodies = requests(ORDINARY, 2 * CLIENTS if name == "resnet" else CLIENTS)
    with (
        fastest_peer(model, bodies) as peer,
        servers.mlserver_images(model, 0, 0, optimum=True) as optimum,
        ortserve(f"m={model}") as default,
        ortserve(f"m={model}", "--dtype=int8") as int8,
    ):
        sides = {"peer": peer, "optimum": optimum, "fp32": default, "int8": int8}
        answers = {side: classify_all(server, bodies[:8]) for side, server in sides.items()}
        figures = interleaved([partial(rate, server, bodies) for server in sides.values()], ROUNDS)
        rates = dict(zip(sides, figures, strict=True))
        worst = {dtype: furthest(answers[dtype], answers["peer"]) for dtype in ("fp32", "int8")}
        note = f"; the processor's peak would be {Machine.measure().fp32 / operations / rates['peer']:.2f} times"
        targets.ratio(f"{title} fp32", rates["fp32"], rates["peer"], "images/s", 2, note)
        note = f"; a score differs by up to {worst['int8']:.3f}"
        targets.ratio(f"{title} int8", rates["int8"], rates["peer"], "images/s", None, note)
        targets.ratio(f"{title} fp32, against Optimum", rates["fp32"], rates["optimum"], "images/s", 2)
        if not worst["fp32"] <= TOLERANCE:
            targets.failures.append(f"{title}: a score differs by {worst['fp32']:.3f}")
        if name == "resnet":
            large = requests(PHONE, CLIENTS)
            ours, theirs = rate(default, large), rate(peer, large)
            targets.ratio(f"{title} fp32, photos of 12 megapixels", ours, theirs, "images/s", None)


if __name__ == "__main__":
    Targets.run("images", {name: partial(race, name) for name in MODELS})
