"""LiteLLM, as each of the providers whose API is served."""

from typing import Any

import litellm
import pytest
import scenario as s

BASES = {"openai": s.V1, "hosted_vllm": s.V1, "anthropic": s.URL, "cohere": s.URL, "jina_ai": s.V1}
each_chat = pytest.mark.parametrize("provider", ["openai", "hosted_vllm", "anthropic"])


def at(provider: str, model: str) -> dict[str, str]:
    return {"model": f"{provider}/{model}", "api_base": BASES[provider], "api_key": s.KEY}


def complete(provider: str, stream: bool, messages: list[Any], **request: Any) -> Any:
    reply = litellm.completion(**at(provider, s.CHAT), messages=messages, stream=stream, **request)
    return (litellm.stream_chunk_builder(list(reply)) if stream else reply).choices[0].message


@each_chat
def test_chat(provider: str, stream: bool) -> None:
    assert complete(provider, stream, [{"role": "user", "content": s.HELLO}]).content == s.GREETING


@each_chat
def test_structured_output(provider: str, stream: bool) -> None:
    message = complete(provider, stream, [{"role": "user", "content": s.NEWS}], response_format=s.Forecast)
    assert s.Forecast.model_validate_json(message.content) == s.FORECAST


@each_chat
@pytest.mark.usefixtures("two_steps")
def test_tool_loop(provider: str, stream: bool) -> None:
    messages: list[Any] = [{"role": "user", "content": s.QUESTION}]
    tools = [{"type": "function", "function": function} for function in s.FUNCTIONS]
    for _ in s.TOOLS:
        message = complete(provider, stream, messages, tools=tools)
        (call,) = message.tool_calls
        result = s.run_tool(call.function.name, call.function.arguments)
        messages += [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    assert complete(provider, stream, messages, tools=tools).content == s.ANSWER


@pytest.mark.parametrize("provider", ["openai", "hosted_vllm"])
def test_embeddings(provider: str) -> None:
    s.check_vectors([item["embedding"] for item in litellm.embedding(**at(provider, s.EMBEDDER), input=s.TEXTS).data])


@pytest.mark.parametrize("provider", ["cohere", "jina_ai", "hosted_vllm"])
def test_rerank(provider: str) -> None:
    reply = litellm.rerank(**at(provider, s.RANKER), query=s.QUERY, documents=s.DOCUMENTS, top_n=s.TOP)
    s.check_ranking((result["index"], result["relevance_score"]) for result in reply.results)


def test_a_long_prompt_is_told_from_other_errors() -> None:
    with pytest.raises(litellm.ContextWindowExceededError):
        complete("openai", False, [{"role": "user", "content": "x" * 9000}])
