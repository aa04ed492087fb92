"""The OpenAI Agents SDK, on responses, which are its default, and on chat completions."""

from typing import Any

import agents
import openai
import pytest
import scenario as s

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("one_event_loop")]


@pytest.fixture(autouse=True, params=["responses", "chat_completions"])
def api(request: pytest.FixtureRequest) -> None:
    agents.set_default_openai_client(openai.AsyncOpenAI(base_url=s.V1, api_key=s.KEY), use_for_tracing=False)
    agents.set_default_openai_api(request.param)


async def run(stream: bool, prompt: str, **options: Any) -> Any:
    agent = agents.Agent(name="forecaster", instructions=s.INSTRUCTIONS, model=s.CHAT, **options)
    if not stream:
        return (await agents.Runner.run(agent, prompt)).final_output
    result = agents.Runner.run_streamed(agent, prompt)
    events = [event.data async for event in result.stream_events() if event.type == "raw_response_event"]
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert result.final_output == (s.Forecast.model_validate_json(text) if agent.output_type else text)
    return result.final_output


async def test_chat(stream: bool) -> None:
    assert await run(stream, s.HELLO) == s.GREETING


async def test_structured_output(stream: bool) -> None:
    assert await run(stream, s.NEWS, output_type=s.Forecast) == s.FORECAST


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(("output_type", "want"), [(None, s.ANSWER), (s.Forecast, s.FORECAST)], ids=["text", "typed"])
async def test_tool_loop(stream: bool, output_type: Any, want: Any) -> None:
    tools = [agents.function_tool(tool) for tool in s.TOOLS]
    assert await run(stream, s.QUESTION, tools=tools, output_type=output_type) == want
