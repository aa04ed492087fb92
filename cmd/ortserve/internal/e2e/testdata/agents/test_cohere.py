"""Cohere's clients for both versions of its reranking API."""

import cohere
import pytest
import scenario as s

v1, v2 = cohere.Client(base_url=s.URL, api_key=s.KEY), cohere.ClientV2(base_url=s.URL, api_key=s.KEY)


@pytest.mark.parametrize("client", [v1, v2], ids=["v1", "v2"])
def test_rerank(client: cohere.Client) -> None:
    reply = client.rerank(model=s.RANKER, query=s.QUERY, documents=s.DOCUMENTS, top_n=s.TOP)
    s.check_ranking((result.index, result.relevance_score) for result in reply.results)
    assert reply.meta.tokens.input_tokens > 512


def test_documents_that_are_objects() -> None:
    documents = [{"text": text, "id": str(i)} for i, text in enumerate(s.DOCUMENTS)]
    reply = v1.rerank(model=s.RANKER, query=s.QUERY, documents=documents, top_n=s.TOP, return_documents=True)
    s.check_ranking((int(result.document.id), result.relevance_score) for result in reply.results)
    assert reply.results[0].document.text == s.DOCUMENTS[reply.results[0].index]


def test_max_tokens_per_doc() -> None:
    reply = v2.rerank(model=s.RANKER, query=s.QUERY, documents=["the old mill", "the old"], max_tokens_per_doc=2)
    assert reply.results[0].relevance_score == reply.results[1].relevance_score


def test_an_error_has_its_cause() -> None:
    with pytest.raises(cohere.NotFoundError, match="rerank-v3.5"):
        v2.rerank(model="rerank-v3.5", query=s.QUERY, documents=s.DOCUMENTS)
