"""Unmodified clients against a model with two versions. Each test has an environment of its own."""

import os
from typing import Any

import pytest

URL = os.environ["SERVER_URL"]
HELLO: Any = [{"role": "user", "content": "Hello"}]


def test_openai() -> None:
    import openai

    client = openai.OpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0)
    raw = client.completions.with_raw_response.create(model="tiny@1", prompt="T", max_tokens=2)
    reply: Any = raw.parse()
    assert (reply.model, reply.model_version, raw.headers["x-model-version"]) == ("tiny", "1", "1")
    chunks: Any = client.chat.completions.create(model="tiny", messages=HELLO, max_tokens=2, stream=True)
    assert {chunk.model_version for chunk in chunks} == {"2"}
    assert client.models.retrieve("tiny@1").to_dict()["versions"] == ["1", "2"]
    with pytest.raises(openai.NotFoundError):
        client.completions.create(model="tiny@3", prompt="T")


def test_huggingface_hub() -> None:
    from huggingface_hub import InferenceClient

    client: Any = InferenceClient(base_url=URL)
    assert client.chat_completion(HELLO, model="tiny@2", max_tokens=2).model_version == "2"
    assert {chunk.model_version for chunk in client.chat_completion(HELLO, max_tokens=2, stream=True)} == {"2"}
    pinned = InferenceClient(f"{URL}/models/tiny@1")
    text = pinned.text_generation(os.environ["PROMPT"], max_new_tokens=24, return_full_text=False)
    assert text == os.environ["FIRST_VERSIONS_TEXT"]


def test_text_generation() -> None:
    from text_generation import Client

    reply = Client(f"{URL}/models/tiny@1").generate(os.environ["PROMPT"], max_new_tokens=24)
    assert reply.generated_text == os.environ["FIRST_VERSIONS_TEXT"]
    assert Client(URL).chat(HELLO, max_tokens=2).model == "tiny"


def test_tritonclient() -> None:
    from tritonclient import grpc, http

    for client in (
        http.InferenceServerClient(URL.removeprefix("http://")),
        grpc.InferenceServerClient(os.environ["GRPC_ADDRESS"]),
    ):
        client.unload_model("tiny@2")
        assert [client.is_model_ready("tiny", version) for version in "12"] == [True, False]
        client.load_model("tiny@2")
        assert client.is_model_ready("tiny", "2")
