"""OpenAI's client, on chat completions and on responses."""

from typing import Any

import openai
import pytest
import scenario as s

client = openai.OpenAI(base_url=s.V1, api_key=s.KEY)


def complete(stream: bool, **request: Any) -> Any:
    if not stream:
        send = client.chat.completions.parse if "response_format" in request else client.chat.completions.create
        return send(model=s.CHAT, **request).choices[0]
    with client.chat.completions.stream(model=s.CHAT, **request) as events:
        return events.get_final_completion().choices[0]


def respond(stream: bool, **request: Any) -> Any:
    if not stream:
        send = client.responses.parse if "text_format" in request else client.responses.create
        return send(model=s.CHAT, **request)
    with client.responses.stream(model=s.CHAT, **request) as events:
        return events.get_final_response()


def test_completion(stream: bool) -> None:
    message = complete(stream, messages=[{"role": "user", "content": s.HELLO}]).message
    assert (message.reasoning.strip(), message.content) == (s.THOUGHT, s.GREETING)


def test_structured_completion(stream: bool) -> None:
    choice = complete(stream, messages=[{"role": "user", "content": s.NEWS}], response_format=s.Forecast)
    assert choice.message.parsed == s.FORECAST


@pytest.mark.usefixtures("two_steps")
def test_completions_with_tools(stream: bool) -> None:
    messages: list[Any] = [{"role": "user", "content": s.QUESTION}]
    tools = [{"type": "function", "function": function} for function in s.FUNCTIONS]
    for _ in s.TOOLS:
        choice = complete(stream, messages=messages, tools=tools)
        assert (choice.finish_reason, choice.message.content or "") == ("tool_calls", "")
        (call,) = choice.message.tool_calls
        result = s.run_tool(call.function.name, call.function.arguments)
        messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    choice = complete(stream, messages=messages, tools=tools)
    assert (choice.finish_reason, choice.message.content) == ("stop", s.ANSWER)


def test_response(stream: bool) -> None:
    response = respond(stream, instructions=s.INSTRUCTIONS, input=s.HELLO)
    assert [item.type for item in response.output] == ["reasoning", "message"]
    assert (response.status, response.output_text) == ("completed", s.GREETING)


def test_structured_response(stream: bool) -> None:
    assert respond(stream, input=s.NEWS, text_format=s.Forecast).output_parsed == s.FORECAST


@pytest.mark.usefixtures("two_steps")
def test_responses_with_tools(stream: bool) -> None:
    items: list[Any] = [{"role": "user", "content": s.QUESTION}]
    tools = [{"type": "function", **function} for function in s.FUNCTIONS]
    for _ in s.TOOLS:
        thought, call = respond(stream, input=items, tools=tools).output
        result = s.run_tool(call.name, call.arguments)
        items += [thought, call, {"type": "function_call_output", "call_id": call.call_id, "output": result}]
    assert respond(stream, input=items, tools=tools).output_text == s.ANSWER


def test_embeddings() -> None:
    s.check_vectors([item.embedding for item in client.embeddings.create(model=s.EMBEDDER, input=s.TEXTS).data])
