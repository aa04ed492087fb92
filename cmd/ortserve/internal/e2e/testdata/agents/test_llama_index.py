"""LlamaIndex's classes for servers like OpenAI's, its agent, and its client of Jina's reranker."""

import pytest
import scenario as s
from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.core.prompts import PromptTemplate
from llama_index.core.schema import NodeWithScore, TextNode
from llama_index.embeddings.openai_like import OpenAILikeEmbedding
from llama_index.llms.openai_like import OpenAILike
from llama_index.postprocessor.jinaai_rerank import JinaRerank

# LlamaIndex asks no server what its model can do.
llm = OpenAILike(model=s.CHAT, api_base=s.V1, api_key=s.KEY, is_chat_model=True, is_function_calling_model=True)


def test_chat(stream: bool) -> None:
    chat = [ChatMessage(s.HELLO)]
    assert (list(llm.stream_chat(chat))[-1] if stream else llm.chat(chat)).message.content == s.GREETING


def test_structured_output(stream: bool) -> None:
    if stream:
        # A stream offers the class as a tool, and does not force the call.
        assert list(llm.stream_structured_predict(s.Forecast, PromptTemplate("Fill in the form.")))[-1] == s.FORECAST
    else:
        assert llm.structured_predict(s.Forecast, PromptTemplate(s.NEWS)) == s.FORECAST


@pytest.mark.anyio
@pytest.mark.usefixtures("one_event_loop", "two_steps")
async def test_tool_loop(stream: bool) -> None:
    agent = FunctionAgent(llm=llm, tools=[*s.TOOLS, s.file_report], system_prompt=s.INSTRUCTIONS, streaming=stream)
    run = agent.run(s.QUESTION)
    streamed = "".join([event.delta async for event in run.stream_events() if isinstance(event, AgentStream)])
    assert (str(await run), streamed) == (s.ANSWER, s.ANSWER if stream else "")


def test_embeddings() -> None:
    embedder = OpenAILikeEmbedding(model_name=s.EMBEDDER, api_base=s.V1, api_key=s.KEY)
    s.check_vectors(embedder.get_text_embedding_batch(s.TEXTS))


def test_rerank() -> None:
    nodes = [NodeWithScore(node=TextNode(id_=str(i), text=text)) for i, text in enumerate(s.DOCUMENTS)]
    ranker = JinaRerank(model=s.RANKER, base_url=s.V1, api_key=s.KEY, top_n=s.TOP)
    s.check_ranking((int(node.id_), node.score) for node in ranker.postprocess_nodes(nodes, query_str=s.QUERY))
