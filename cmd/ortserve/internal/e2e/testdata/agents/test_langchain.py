"""LangChain's models for OpenAI and Anthropic, and its agent."""

from typing import Any

import pytest
import scenario as s
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

MODELS = {
    "completions": ChatOpenAI(model=s.CHAT, base_url=s.V1, api_key=s.KEY),
    "responses": ChatOpenAI(model=s.CHAT, base_url=s.V1, api_key=s.KEY, use_responses_api=True),
    "messages": ChatAnthropic(model=s.CHAT, base_url=s.URL, api_key=s.KEY),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS.keys())


@each_model
def test_chat(model: Any, stream: bool) -> None:
    parts = model.stream(s.HELLO) if stream else [model.invoke(s.HELLO)]
    assert "".join(part.text for part in parts) == s.GREETING


@each_model
def test_structured_output(model: Any, stream: bool) -> None:
    typed = model.with_structured_output(s.Forecast)
    assert (list(typed.stream(s.NEWS))[-1] if stream else typed.invoke(s.NEWS)) == s.FORECAST


@each_model
@pytest.mark.usefixtures("two_steps")
@pytest.mark.parametrize("response_format", [None, s.Forecast], ids=["text", "typed"])
def test_tool_loop(model: Any, stream: bool, response_format: Any) -> None:
    tools = [*s.TOOLS, s.file_report]
    agent = create_agent(model, tools, system_prompt=s.INSTRUCTIONS, response_format=response_format)
    # The agent has its model stream only if it is asked for messages.
    modes = ["values", "messages"] if stream else ["values"]
    events = agent.stream({"messages": [s.QUESTION]}, {"recursion_limit": 10}, stream_mode=modes)
    state = [value for mode, value in events if mode == "values"][-1]
    if response_format:
        assert state["structured_response"] == s.FORECAST
    else:
        assert state["messages"][-1].text == s.ANSWER


def test_embeddings() -> None:
    s.check_vectors(OpenAIEmbeddings(model=s.EMBEDDER, base_url=s.V1, api_key=s.KEY).embed_documents(s.TEXTS))
