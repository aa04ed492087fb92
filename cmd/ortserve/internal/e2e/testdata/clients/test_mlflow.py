"""MLflow's gateway, configured as its users configure it for TGI."""

import asyncio

import pytest
from mlflow.gateway.config import EndpointConfig
from mlflow.gateway.providers import get_provider
from mlflow.gateway.schemas import completions
from references import GENERATORS, NEW_TOKENS, URL, generation

PROVIDER = "huggingface-text-generation-inference"


def complete(model, **payload):
    config = EndpointConfig(
        name="completions",
        endpoint_type="llm/v1/completions",
        model={"provider": PROVIDER, "name": model, "config": {"hf_server_url": f"{URL}/models/{model}"}},
    )
    provider = get_provider(config.model.provider)(config)
    return asyncio.run(provider.completions(completions.RequestPayload(**payload)))


@pytest.mark.parametrize("model", GENERATORS)
@pytest.mark.parametrize("options", [{}, {"temperature": 0}])
def test_a_completion_has_the_right_token_counts(model, options):
    want = generation(model)
    reply = complete(model, prompt=want["prompt"], max_tokens=NEW_TOKENS, **options)
    assert reply.choices[0].text == want["text"]
    assert reply.usage.prompt_tokens == len(want["prompt_ids"])
    assert reply.usage.completion_tokens == len(want["ids"])


@pytest.mark.parametrize("model", GENERATORS)
def test_the_highest_temperature_arrives_as_100(model):
    want = generation(model)
    reply = complete(model, prompt=want["prompt"], max_tokens=NEW_TOKENS, temperature=2, seed=1)
    assert reply.choices[0].text != want["text"]
    assert reply.usage.total_tokens == len(want["prompt_ids"]) + NEW_TOKENS
