"""huggingface_hub's InferenceClient, given only a URL."""

import asyncio
import re

import numpy as np
import pytest
from huggingface_hub import AsyncInferenceClient, InferenceClient
from huggingface_hub.errors import BadRequestError, ValidationError
from references import GENERATORS, NEW_TOKENS, URL, encoder_cases, generation


def client(model):
    return InferenceClient(f"{URL}/models/{model}")


def close(value):
    return pytest.approx(value, abs=1e-4)


def test_the_default_model():
    # Without this provider, the client refuses to check health or to ask for info.
    want, default = generation("distilgpt2"), InferenceClient(URL, provider="hf-inference")
    assert default.health_check()
    assert default.get_endpoint_info()["model_id"] == "distilbert/distilgpt2"
    assert default.text_generation(want["prompt"], max_new_tokens=NEW_TOKENS) == want["prompt"] + want["text"]


@pytest.mark.parametrize("model", GENERATORS)
def test_generation(model):
    want = generation(model)
    output = client(model).text_generation(
        want["prompt"],
        max_new_tokens=NEW_TOKENS,
        return_full_text=False,
        details=True,
        decoder_input_details=True,
        top_n_tokens=3,
    )
    assert output.generated_text == want["text"]
    assert [token.id for token in output.details.prefill] == want["prompt_ids"]
    assert [token.logprob for token in output.details.tokens] == pytest.approx(want["logprobs"], abs=1e-3)
    assert len(output.details.top_tokens) == output.details.generated_tokens == len(want["ids"])


@pytest.mark.parametrize("model", GENERATORS)
def test_streamed_generation(model):
    want = generation(model)
    events = list(client(model).text_generation(want["prompt"], max_new_tokens=NEW_TOKENS, stream=True, details=True))
    assert "".join(event.token.text for event in events if not event.token.special) == want["text"]
    assert events[-1].generated_text.endswith(want["text"])
    assert events[-1].details.input_length == len(want["prompt_ids"])


def test_async_stream_of_texts():
    want = generation("distilgpt2")

    async def texts():
        async with AsyncInferenceClient(URL) as default:
            stream = await default.text_generation(want["prompt"], max_new_tokens=NEW_TOKENS, stream=True)
            return [text async for text in stream]

    assert "".join(asyncio.run(texts())) == want["text"]


def test_grammar():
    grammar = {"type": "regex", "value": r"\d{3}-[a-z]{2}"}
    text = client("distilgpt2").text_generation("My code is ", grammar=grammar, return_full_text=False)
    assert re.fullmatch(grammar["value"], text)


@pytest.mark.parametrize("stream", [False, True])
def test_a_generation_error_is_typed(stream):
    with pytest.raises(ValidationError, match="exceed the context of 1024"):
        list(client("distilgpt2").text_generation("Hi", max_new_tokens=5000, stream=stream))


def test_summarization_and_translation():
    summary = client("summarizer").summarization("The old mill stood", truncation="longest_first").summary_text
    shorter = client("summarizer").summarization("The old mill stood", generate_parameters={"max_new_tokens": 2})
    assert len(summary) > len(shorter.summary_text)
    assert client("translator").translation("The old mill stood").translation_text


def test_embeddings():
    whole, _, short, similar = encoder_cases("all-MiniLM-L6-v2")[:4]
    embedder = client("all-MiniLM-L6-v2")
    texts = whole["inputs"]["text_inputs"]
    np.testing.assert_allclose(embedder.feature_extraction(texts), whole["output"], atol=1e-4)
    np.testing.assert_allclose(embedder.feature_extraction(texts[0]), whole["output"][:1], atol=1e-4)
    vectors = embedder.feature_extraction(short["inputs"]["text_inputs"], dimensions=8, normalize=True, truncate=True)
    np.testing.assert_allclose(vectors, short["output"], atol=1e-4)
    scores = embedder.sentence_similarity(similar["inputs"]["source_sentence"][0], similar["inputs"]["sentences"])
    assert scores == close(similar["output"])


def test_text_classification():
    model = "distilbert-base-uncased-finetuned-sst-2-english"
    case = encoder_cases(model)[1]
    want = [(entry["label"], close(entry["score"])) for entry in case["output"]]
    for top_k in None, 1:
        labels = client(model).text_classification(case["inputs"]["args"][0], top_k=top_k)
        assert [(entry.label, entry.score) for entry in labels] == want[:top_k]
    with pytest.raises(BadRequestError, match="exceed the model's own limit of 512"):
        client(model).text_classification("mill " * 600)


def test_zero_shot_classification():
    case = encoder_cases("xlm-roberta-entailment")[3]
    labels = client("xlm-roberta-entailment").zero_shot_classification(case["inputs"]["args"][0], **case["parameters"])
    assert [entry.label for entry in labels] == case["output"][0]["labels"]
    assert [entry.score for entry in labels] == close(case["output"][0]["scores"])


def test_token_classification():
    case = encoder_cases("bert-tokens")[0]
    entities = client("bert-tokens").token_classification(case["inputs"]["args"][0])
    assert [(e.entity, e.start, e.end) for e in entities] == [
        (e["entity"], e["start"], e["end"]) for e in case["output"]
    ]


def test_question_answering():
    case = encoder_cases("bert-spans")[0]
    answer = client("bert-spans").question_answering(case["inputs"]["question"][0], case["inputs"]["context"][0])
    assert (answer.answer, answer.score) == (case["output"][0]["answer"], close(case["output"][0]["score"]))


def test_fill_mask():
    case = encoder_cases("bert-masks")[0]
    fills = client("bert-masks").fill_mask(case["inputs"]["args"][0])
    assert [fill.sequence for fill in fills] == [fill["sequence"] for fill in case["output"]]
