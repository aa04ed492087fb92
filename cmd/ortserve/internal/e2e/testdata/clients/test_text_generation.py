"""TGI's own client, given only a URL."""

import asyncio

import pytest
from references import GENERATORS, NEW_TOKENS, URL, generation
from text_generation import AsyncClient, Client
from text_generation.errors import NotFoundError, ValidationError
from text_generation.types import Message

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TIMEOUT = 300


def client(model):
    return Client(f"{URL}/models/{model}", timeout=TIMEOUT)


@pytest.mark.parametrize("model", GENERATORS)
def test_generate(model):
    want = generation(model)
    reply = client(model).generate(want["prompt"], max_new_tokens=NEW_TOKENS, decoder_input_details=True)
    assert reply.generated_text == want["text"]
    assert reply.details.seed is None
    assert reply.details.finish_reason == ("length" if len(want["ids"]) == NEW_TOKENS else "eos_token")
    assert [token.logprob for token in reply.details.prefill] == pytest.approx(want["prefill"], abs=1e-3)
    assert [token.logprob for token in reply.details.tokens] == pytest.approx(want["logprobs"], abs=1e-3)


@pytest.mark.parametrize("model", GENERATORS)
def test_generate_stream(model):
    want = generation(model)
    events = list(client(model).generate_stream(want["prompt"], max_new_tokens=NEW_TOKENS, top_n_tokens=2))
    assert "".join(event.token.text for event in events if not event.token.special) == want["text"]
    assert [event.top_tokens[0].id for event in events] == want["ids"]
    assert events[-1].generated_text == want["text"]
    assert events[-1].details.generated_tokens == len(want["ids"])


def test_async_stream_keeps_the_stop_sequence():
    async def texts():
        stream = AsyncClient(URL, timeout=TIMEOUT).generate_stream("The old mill stood", stop_sequences=["street"])
        return [event.token.text async for event in stream]

    assert "".join(asyncio.run(texts())) == generation("distilgpt2")["text"].partition("street")[0] + "street"


def test_a_temperature_samples_and_its_seed_repeats():
    first = client("distilgpt2").generate("The old mill stood", temperature=2.0)
    again = client("distilgpt2").generate("The old mill stood", temperature=2.0, seed=first.details.seed)
    assert (
        again.generated_text
        == first.generated_text
        != client("distilgpt2").generate("The old mill stood").generated_text
    )


def test_best_of():
    reply = client("distilgpt2").generate("The old mill stood", do_sample=True, best_of=2, max_new_tokens=5)
    assert len(reply.details.best_of_sequences) == 1


def test_errors_are_typed():
    with pytest.raises(ValidationError, match="watermark"):
        client("distilgpt2").generate("Hi", watermark=True)
    with pytest.raises(ValidationError, match="exceed the context of 1024"):
        list(client("distilgpt2").generate_stream("Hi", max_new_tokens=5000))
    with pytest.raises(NotFoundError, match="gpt5"):
        client("gpt5").generate("Hi")


def test_chat() -> None:
    reply = client("chat").chat([Message(role="user", content="Hi")], max_tokens=2, temperature=0)
    assert (reply.choices[0].message.role, reply.choices[0].finish_reason) == ("assistant", "length")
    assert reply.usage["completion_tokens"] == 2
