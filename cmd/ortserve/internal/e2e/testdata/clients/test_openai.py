"""The unmodified openai client, and InferenceClient's chat, against a running server."""

import json
import math
import os
from pathlib import Path
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
from huggingface_hub import InferenceClient

URL = os.environ["SERVER_URL"]
TESTDATA = Path(__file__).parents[1]
CHATS = json.loads((TESTDATA / "chats/SmolLM2-135M-Instruct.json").read_text())
PROMPTS = json.loads((TESTDATA / "logprobs/distilgpt2.json").read_text())
GREEDY = {"model": "smol", "temperature": 0, "max_tokens": 24}
HELLO = [{"role": "user", "content": "Hello"}]

client = openai.OpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0)


def complete_chat(stream, **request):
    if not stream:
        return client.chat.completions.create(**request)
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
        events.until_done()
        return events.current_completion_snapshot


both_ways = pytest.mark.parametrize("stream", [False, True])


def test_models():
    assert [model.id for model in client.models.list()] == ["distilgpt2", "minilm", "smol"]
    assert client.models.retrieve("HuggingFaceTB/SmolLM2-135M-Instruct").id == "smol"
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("gpt-4")


@both_ways
@pytest.mark.parametrize("want", CHATS)
def test_chat_matches_transformers(stream, want):
    reply = complete_chat(stream, messages=want["messages"], logprobs=True, top_logprobs=3, **GREEDY)
    choice = reply.choices[0]
    assert (choice.message.role, choice.message.content) == ("assistant", want["text"])
    assert choice.finish_reason == ("length" if want["completion_tokens"] == 24 else "stop")
    assert reply.usage.prompt_tokens == want["prompt_tokens"]
    assert reply.usage.completion_tokens == want["completion_tokens"]
    tokens = choice.logprobs.content
    assert [token.logprob for token in tokens] == pytest.approx(want["logprobs"], abs=1e-3)
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == want["text"]
    assert all(len(token.top_logprobs) == 3 and token.top_logprobs[0].token == token.token for token in tokens)


@both_ways
def test_sampling_is_the_default_and_a_seed_repeats_it(stream):
    request = {"model": "smol", "messages": HELLO, "n": 3, "max_completion_tokens": 12, "seed": 7}
    texts = [choice.message.content for choice in complete_chat(stream, **request).choices]
    assert len(set(texts)) == 3
    assert texts == [choice.message.content for choice in complete_chat(False, **request).choices]


@both_ways
def test_stop_is_removed(stream):
    want = CHATS[0]
    choice = complete_chat(stream, messages=want["messages"], stop="ance is", **GREEDY).choices[0]
    assert (choice.message.content, choice.finish_reason) == (want["text"].split("ance is")[0], "stop")


def test_content_parts():
    want = CHATS[0]
    parts = [{"type": "text", "text": want["messages"][0]["content"]}]
    reply = client.chat.completions.create(messages=[{"role": "user", "content": parts}], **GREEDY)
    assert reply.choices[0].message.content == want["text"]
    parts.append({"type": "image_url", "image_url": {"url": "data:image/png;base64,"}})
    with pytest.raises(openai.BadRequestError, match="image_url") as raised:
        client.chat.completions.create(messages=[{"role": "user", "content": parts}], **GREEDY)
    assert (raised.value.type, raised.value.param) == ("invalid_request_error", "messages[0].content[1]")


def test_continuing_a_message():
    messages = [*CHATS[0]["messages"], {"role": "assistant", "content": "The capital of"}]
    reply = client.chat.completions.create(messages=messages, extra_body={"continue_final_message": True}, **GREEDY)
    assert "The capital of" + reply.choices[0].message.content == CHATS[0]["text"]


@both_ways
def test_errors(stream):
    with pytest.raises(openai.NotFoundError) as missing:
        complete_chat(stream, model="gpt-4", messages=HELLO)
    assert missing.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError) as too_long:
        complete_chat(stream, model="smol", messages=HELLO, max_tokens=100_000)
    assert too_long.value.code == "context_length_exceeded"
    with pytest.raises(openai.BadRequestError, match="no chat template"):
        complete_chat(stream, model="distilgpt2", messages=HELLO)


def test_completion_with_echo_and_logprobs():
    want = PROMPTS[0]
    request = {"model": "distilgpt2", "prompt": want["prompt"], "temperature": 0, "max_tokens": len(want["ids"])}
    choice = client.completions.create(**request, echo=True, logprobs=2).choices[0]
    assert choice.text == want["prompt"] + want["text"]
    logprobs = choice.logprobs
    assert logprobs.token_logprobs == pytest.approx(want["prefill"] + want["logprobs"], abs=1e-3)
    assert all(choice.text.startswith(t, at) for t, at in zip(logprobs.tokens, logprobs.text_offset, strict=True))
    assert len(logprobs.top_logprobs[-1]) == 2

    chunks = list(client.completions.create(**request, stream=True, stream_options={"include_usage": True}))
    assert "".join(chunk.choices[0].text for chunk in chunks[:-1]) == want["text"]
    assert chunks[-2].choices[0].finish_reason == "length"
    assert chunks[-1].usage.total_tokens == len(want["prompt_ids"]) + len(want["ids"])


def test_pieces_of_a_character_have_an_entry_each():
    (want,) = (case for case in PROMPTS if case["prompt"] == "é猫")
    reply = client.completions.create(model="distilgpt2", prompt="é猫", echo=True, max_tokens=0, logprobs=1)
    logprobs = reply.choices[0].logprobs
    assert logprobs.token_logprobs == pytest.approx(want["prefill"], abs=1e-3)
    assert [max(top.values()) for top in logprobs.top_logprobs[1:]] == pytest.approx(want["prefill_best"], abs=1e-3)


def test_bytes_of_a_piece_of_a_character():
    request = {"model": "smol", "messages": HELLO, "temperature": 0, "max_tokens": 1, "logprobs": True}
    reply = client.chat.completions.create(**request, extra_body={"choices": ["🦊"]})
    assert reply.choices[0].logprobs.content[0].bytes == [240, 159]


def test_offsets_of_a_cut_prompt():
    request = {"model": "distilgpt2", "prompt": "one two three four", "echo": True, "logprobs": 0, "max_tokens": 1}
    choice = client.completions.create(**request, extra_body={"truncate_prompt_tokens": 2}).choices[0]
    assert choice.text.startswith("one two three four")
    assert (choice.logprobs.tokens[:2], choice.logprobs.text_offset) == ([" three", " four"], [7, 13, 18])


def test_scoring_a_prompt_that_fills_the_context():
    reply = client.completions.create(model="distilgpt2", prompt=[262] * 1024, echo=True, max_tokens=0, logprobs=1)
    assert sum(logprob is not None for logprob in reply.choices[0].logprobs.token_logprobs) == 1023


def test_logit_bias():
    dog = "3290"
    reply = client.completions.create(model="distilgpt2", prompt=["A", "B"], logit_bias={dog: 100})
    assert [choice.text for choice in reply.choices] == [" dog" * 16] * 2


def test_embeddings():
    texts = ["A cat sat on the mat.", "A kitten rests on a rug.", "Shares fell sharply."]
    reply = client.embeddings.create(model="minilm", input=texts)  # The client asks for base64.
    cat, kitten, shares = (item.embedding for item in reply.data)
    assert len(cat) == 384 and reply.usage.prompt_tokens == reply.usage.total_tokens > 0
    assert math.dist(cat, kitten) < math.dist(cat, shares)
    plain = client.embeddings.create(model="minilm", input=texts, encoding_format="float")
    assert plain.data[0].embedding == pytest.approx(cat, abs=1e-7)
    short = client.embeddings.create(model="minilm", input=texts[0], dimensions=8).data[0].embedding
    assert short == pytest.approx([x / math.hypot(*cat[:8]) for x in cat[:8]], abs=1e-5)


class Place(pydantic.BaseModel):
    city: str = pydantic.Field(max_length=20)
    country: Literal["France", "Peru"]


class Forecast(pydantic.BaseModel):
    """Get the weather in a place."""

    place: Place
    unit: Literal["celsius", "fahrenheit"]


WEATHER = openai.pydantic_function_tool(Forecast, name="get_weather")
CLOCK = {"type": "function", "function": {"name": "get_time", "description": "Get the time."}}
QUESTION = {"role": "user", "content": "What is the weather in Paris?"}
NAMED = {"type": "function", "function": {"name": "get_weather"}}


def test_response_formats():
    request = {"model": "smol", "temperature": 0, "max_tokens": 100}
    messages = [{"role": "user", "content": "Where is the Louvre? Answer in JSON with the city and the country."}]
    message = client.chat.completions.parse(messages=messages, response_format=Place, **request).choices[0].message
    assert isinstance(message.parsed, Place) and list(json.loads(message.content)) == ["city", "country"]
    reply = client.chat.completions.create(messages=messages, response_format={"type": "json_object"}, **request)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


@both_ways
@pytest.mark.parametrize("tool_choice", ["required", NAMED], ids=["required", "named"])
def test_tool_call_round_trip(stream, tool_choice):
    request = {"model": "smol", "temperature": 0, "max_tokens": 80, "tools": [WEATHER, CLOCK]}
    choice = complete_chat(stream, messages=[QUESTION], tool_choice=tool_choice, parallel_tool_calls=False, **request)
    message, finish_reason = choice.choices[0].message, choice.choices[0].finish_reason
    assert finish_reason == "tool_calls" and not message.content
    (call,) = message.tool_calls
    assert (call.type, call.function.name) == ("function", "get_weather")
    jsonschema.validate(json.loads(call.function.arguments), WEATHER["function"]["parameters"])

    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 23 degrees and sunny."}
    answer = complete_chat(stream, messages=[QUESTION, message, result], tool_choice="none", **request).choices[0]
    assert "23" in answer.message.content and not answer.message.tool_calls


@both_ways
def test_the_model_may_answer_or_call(stream):
    request = {"model": "smol", "temperature": 0, "max_tokens": 80, "tools": [CLOCK], "parallel_tool_calls": False}
    answer = complete_chat(stream, messages=CHATS[0]["messages"], **request).choices[0]
    assert "Paris" in answer.message.content and not answer.message.tool_calls

    # So small a model calls a tool only when it has been shown how.
    call = {"id": "1", "type": "function", "function": {"name": "get_time", "arguments": "{}"}}
    question = {"role": "user", "content": "What time is it?"}
    shown = [question, {"role": "assistant", "content": None, "tool_calls": [call]}] * 3
    choice = complete_chat(stream, messages=[*shown, question], **request).choices[0]
    assert choice.finish_reason == "tool_calls"
    assert [(c.function.name, json.loads(c.function.arguments)) for c in choice.message.tool_calls] == [
        ("get_time", {})
    ]


@pytest.mark.parametrize(
    "arguments, model",
    [
        ({"model": URL}, None),
        ({"base_url": f"{URL}/v1"}, "tgi"),
        ({"base_url": f"{URL}/openai/v1"}, "HuggingFaceTB/SmolLM2-135M-Instruct"),
        ({"base_url": f"{URL}/models/smol"}, None),
    ],
)
def test_inference_client(arguments, model):
    hub, want = InferenceClient(**arguments), CHATS[0]
    request = {"model": model, "temperature": 0, "max_tokens": 24}
    reply = hub.chat_completion(want["messages"], **request)
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == (want["text"], want["prompt_tokens"])
    chunks = hub.chat_completion(want["messages"], stream=True, **request)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == want["text"]


def test_inference_client_with_a_format_and_tools():
    hub, request = InferenceClient(URL), {"temperature": 0, "max_tokens": 80}
    schema = {"type": "json_schema", "json_schema": {"name": "Place", "schema": Place.model_json_schema()}}
    reply = hub.chat_completion([QUESTION], response_format=schema, **request)
    Place.model_validate_json(reply.choices[0].message.content)
    reply = hub.chat_completion([QUESTION], response_format={"type": "regex", "value": "sun|rain"}, **request)
    assert reply.choices[0].message.content in ("sun", "rain")

    request |= {"tools": [WEATHER], "tool_choice": NAMED}
    arguments = hub.chat_completion([QUESTION], **request).choices[0].message.tool_calls[0].function.arguments
    Forecast.model_validate_json(arguments)
    deltas = [chunk.choices[0].delta for chunk in hub.chat_completion([QUESTION], stream=True, **request)]
    assert "".join(delta.tool_calls[0].function.arguments for delta in deltas if delta.tool_calls) == arguments
