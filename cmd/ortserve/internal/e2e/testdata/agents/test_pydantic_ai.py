"""pydantic-ai's agent, on each of the three APIs for chats."""

from typing import Any

import pytest
import scenario as s
from pydantic_ai import Agent, Embedder, NativeOutput
from pydantic_ai.embeddings.openai import OpenAIEmbeddingModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("one_event_loop")]


@pytest.fixture(params=["completions", "responses", "messages"])
def model(request: pytest.FixtureRequest) -> Any:
    if request.param == "messages":
        return AnthropicModel(s.CHAT, provider=AnthropicProvider(base_url=s.URL, api_key=s.KEY))
    kind = OpenAIChatModel if request.param == "completions" else OpenAIResponsesModel
    return kind(s.CHAT, provider=OpenAIProvider(base_url=s.V1, api_key=s.KEY))


async def run(model: Any, stream: bool, prompt: str, **options: Any) -> Any:
    agent = Agent(model, instructions=s.INSTRUCTIONS, **options)
    if not stream:
        return (await agent.run(prompt)).output
    async with agent.run_stream(prompt) as result:
        return await result.get_output()


async def test_chat(model: Any, stream: bool) -> None:
    assert await run(model, stream, s.HELLO) == s.GREETING


async def test_structured_output(model: Any, stream: bool) -> None:
    assert await run(model, stream, s.NEWS, output_type=s.Forecast) == s.FORECAST


@pytest.mark.parametrize("model", ["completions", "responses"], indirect=True)
async def test_native_output(model: Any, stream: bool) -> None:
    assert await run(model, stream, s.NEWS, output_type=NativeOutput(s.Forecast)) == s.FORECAST


@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize(("output_type", "want"), [(str, s.ANSWER), (s.Forecast, s.FORECAST)], ids=["text", "typed"])
async def test_tool_loop(model: Any, stream: bool, output_type: Any, want: Any) -> None:
    assert await run(model, stream, s.QUESTION, tools=[*s.TOOLS, s.file_report], output_type=output_type) == want


async def test_embeddings() -> None:
    embedder = Embedder(OpenAIEmbeddingModel(s.EMBEDDER, provider=OpenAIProvider(base_url=s.V1, api_key=s.KEY)))
    s.check_vectors((await embedder.embed_documents(s.TEXTS)).embeddings)
