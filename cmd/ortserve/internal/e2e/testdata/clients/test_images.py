"""huggingface_hub's client, with an image as a path and as bytes."""

import json
import os
from pathlib import Path

import pytest
from huggingface_hub import InferenceClient

RUNTIMES = Path(__file__).parents[6] / "runtimes"
PICTURE = RUNTIMES / "internal/media/image/testdata/files/plain.png"


def check(model, call):
    want = json.loads((RUNTIMES / "huggingface/testdata/vision" / model / "expected.json").read_text())
    got = call(InferenceClient(f"{os.environ['SERVER_URL']}/models/{model}"), want)
    assert len(got) > 1
    for ours, theirs in zip(got, want["labels"], strict=False):
        assert (ours.label, ours.score) == (theirs["label"], pytest.approx(theirs["score"], abs=1e-4))


@pytest.mark.parametrize("image", [PICTURE, PICTURE.read_bytes()], ids=["path", "bytes"])
def test_images_are_classified(image):
    check("vit", lambda client, _: client.image_classification(image))
    check("vit", lambda client, _: client.image_classification(image, top_k=2, function_to_apply="softmax"))
    check("clip", lambda client, want: client.zero_shot_image_classification(image, want["candidates"]))
