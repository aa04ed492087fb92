"""Holds every reply and event of /v1/responses and /v1/messages to the types of the vendors' own clients.

The clients usually build their objects without checking them. The server has the scripted model, as "m".
"""

import os
from typing import Any

import anthropic
import openai
import pydantic
import pytest

URL = os.environ["SERVER_URL"]
SCHEMA = {"type": "object", "properties": {"person": {"type": "string"}}, "required": ["person"]}
GREETING, THOUGHT = "Good day to you.", "Let me see."

responses = openai.OpenAI(
    base_url=URL + "/v1", api_key="unused", max_retries=0, _strict_response_validation=True
).responses
messages = anthropic.Anthropic(base_url=URL, api_key="unused", max_retries=0, _strict_response_validation=True).messages
both_ways = pytest.mark.parametrize("streams", [False, True])


class Forecast(pydantic.BaseModel):
    city: str
    sky: str


def respond(streams: bool, **request: Any) -> Any:
    if not streams:
        return responses.create(model="m", **request)
    events: list[Any] = list(responses.create(model="m", stream=True, **request))
    assert [event.sequence_number for event in events] == list(range(len(events)))
    final = events[-1].response
    assert events[-1].type == "response." + final.status
    assert [event.item for event in events if event.type == "response.output_item.done"] == final.output
    for item in final.output:
        pieces = [event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id]
        assert "".join(pieces) == (item.arguments if item.type == "function_call" else item.content[0].text)
    return final


def say(streams: bool, text: str = "Hi", **request: Any) -> Any:
    request = {"model": "m", "max_tokens": 200, "messages": [{"role": "user", "content": text}], **request}
    if not streams:
        return messages.create(**request)
    with messages.stream(**request) as stream:
        return stream.get_final_message()


@both_ways
def test_a_response_has_reasoning_and_text(streams: bool) -> None:
    reply = respond(streams, input="Hi", instructions="Be kind.", metadata={"a": "b"}, temperature=0.5)
    assert (reply.output[0].content[0].text, reply.output_text, reply.status) == (THOUGHT, GREETING, "completed")
    assert (reply.instructions, reply.metadata, reply.temperature) == ("Be kind.", {"a": "b"}, 0.5)
    assert (
        responses.input_tokens.count(model="m", input="Hi", instructions="Be kind.").input_tokens
        == reply.usage.input_tokens
    )

    assert [item.type for item in respond(streams, input="Hi", reasoning={"effort": "none"}).output] == ["message"]
    cut = respond(streams, input="Hi", reasoning={"effort": "none"}, max_output_tokens=2)
    assert (cut.status, cut.incomplete_details.reason, cut.output[0].status) == (
        "incomplete",
        "max_output_tokens",
        "incomplete",
    )


@both_ways
def test_a_response_has_a_call(streams: bool) -> None:
    tools = [{"type": "function", "name": "find_home", "parameters": SCHEMA, "strict": False}]
    reply = respond(streams, input="Hi", tools=tools)
    call = reply.output[-1]
    assert (call.name, call.arguments) == ("find_home", '{"person": "Ada"}')
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "sunny"}
    history = [{"role": "user", "content": "Hi"}, *reply.output, result]
    assert respond(streams, input=history, tools=tools).output_text == "Ada needs no umbrella."


def test_the_helpers_parse_structured_output() -> None:
    want = Forecast(city="Lisbon", sky="sunny")
    with responses.stream(model="m", input="sunny", text_format=Forecast) as stream:
        assert stream.get_final_response().output_parsed == want
    asked: Any = [{"role": "user", "content": "sunny"}]
    assert messages.parse(model="m", max_tokens=200, messages=asked, output_format=Forecast).parsed_output == want


@both_ways
def test_a_message_has_thinking_only_if_asked(streams: bool) -> None:
    reply = say(streams)
    assert ([block.text for block in reply.content], reply.stop_reason) == ([GREETING], "end_turn")
    counted = messages.count_tokens(model="m", messages=[{"role": "user", "content": "Hi"}])
    assert counted.input_tokens == reply.usage.input_tokens + reply.usage.cache_read_input_tokens

    for display, shown in {"summarized": THOUGHT, "omitted": ""}.items():
        thinking, text = say(streams, thinking={"type": "adaptive", "display": display}).content
        assert (thinking.thinking, bool(thinking.signature), text.text) == (shown, True, GREETING)


@both_ways
def test_a_message_has_a_call(streams: bool) -> None:
    tools = [{"name": "find_home", "input_schema": SCHEMA}]
    reply = say(streams, tools=tools)
    (call,) = reply.content
    assert (call.name, call.input, reply.stop_reason) == ("find_home", {"person": "Ada"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "sunny"}
    history = [{"role": "user", "content": "Hi"}, reply.to_param(), {"role": "user", "content": [result]}]
    assert say(streams, tools=tools, messages=history).content[0].text == "Ada needs no umbrella."


def test_errors_are_the_clients_own() -> None:
    with pytest.raises(openai.BadRequestError, match="send the whole conversation") as refused:
        responses.create(model="m", input="Hi", previous_response_id="resp_1")
    assert refused.value.param == "previous_response_id"
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        say(False, model="absent")

    # That model's handler fails after the stream has begun.
    with pytest.raises(openai.APIError, match="not today"):
        list(responses.create(model="failing", input="Hi", stream=True))
    with pytest.raises(anthropic.APIStatusError, match="not today"):
        say(True, model="failing")
