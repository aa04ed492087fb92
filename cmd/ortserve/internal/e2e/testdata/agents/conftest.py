"""Keeps every framework from tracing, reporting or downloading, before any is imported."""

import importlib.util
import os
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import pytest

# LiteLLM ships the vocabulary that LangChain would otherwise download.
LITELLM = Path(importlib.util.find_spec("litellm").origin).parent
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_MODE="PRODUCTION",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    TIKTOKEN_CACHE_DIR=str(LITELLM / "litellm_core_utils/tokenizers"),
    no_proxy="*",
)

other_hosts: list[str] = []


def stay_on_loopback(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        other_hosts.append(arguments[0])
        raise OSError(f"the tests may not look up {arguments[0]}")


sys.addaudithook(stay_on_loopback)
pytest.register_assert_rewrite("scenario")


@pytest.fixture(autouse=True, scope="session")
def no_other_host() -> Iterator[None]:
    """A framework may swallow the error of a download."""
    yield
    assert not other_hosts


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request: pytest.FixtureRequest) -> bool:
    return request.param


@pytest.fixture(scope="session")
def anyio_backend() -> str:
    return "asyncio"


@pytest.fixture(scope="session")
async def one_event_loop(anyio_backend: str) -> AsyncIterator[None]:
    """Clients keep their connections from test to test, and those belong to a loop."""
    yield


@pytest.fixture
def two_steps() -> Iterator[None]:
    """The test must run each of the two tools once."""
    import scenario

    scenario.calls.clear()
    yield
    assert scenario.calls == [("find_home", "Ada"), ("read_sky", "Lisbon")]
