"""Anthropic's client, and its own loop for tools."""

from typing import Any

import anthropic
import pytest
import scenario as s

client = anthropic.Anthropic(base_url=s.URL, api_key=s.KEY)


def asking(prompt: str) -> dict[str, Any]:
    return {"model": s.CHAT, "system": s.INSTRUCTIONS, "messages": [{"role": "user", "content": prompt}]}


def text_of(message: Any) -> str:
    return "".join(block.text for block in message.content if block.type == "text")


def send(stream: bool, prompt: str, **request: Any) -> Any:
    if not stream:
        create = client.messages.parse if "output_format" in request else client.messages.create
        return create(**asking(prompt), max_tokens=2048, **request)
    with client.messages.stream(**asking(prompt), max_tokens=2048, **request) as events:
        return events.get_final_message()


def test_chat(stream: bool) -> None:
    message = send(stream, s.HELLO)
    assert (message.stop_reason, text_of(message)) == ("end_turn", s.GREETING)
    read = message.usage.input_tokens + (message.usage.cache_read_input_tokens or 0)
    assert client.messages.count_tokens(**asking(s.HELLO)).input_tokens == read


def test_thinking(stream: bool) -> None:
    thought, answer = send(stream, s.HELLO, thinking={"type": "enabled", "budget_tokens": 1024}).content
    assert (thought.thinking.strip(), answer.text) == (s.THOUGHT, s.GREETING)


def test_structured_output(stream: bool) -> None:
    assert send(stream, s.NEWS, output_format=s.Forecast).parsed_output == s.FORECAST


@pytest.mark.usefixtures("two_steps")
def test_tool_loop(stream: bool) -> None:
    tools = [anthropic.beta_tool(tool) for tool in [*s.TOOLS, s.file_report]]
    request = asking(s.QUESTION) | {"max_tokens": 2048, "max_iterations": 4}
    assert text_of(client.beta.messages.tool_runner(**request, tools=tools, stream=stream).until_done()) == s.ANSWER
