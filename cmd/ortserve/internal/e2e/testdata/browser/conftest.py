"""Starts the servers and the browser. With SCREENSHOTS set to a folder, each view is saved there, wide and narrow."""

import json
import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

import pytest
from launch import ROOT, fetch, free_ports, running
from playwright.sync_api import expect, sync_playwright

TINY = ROOT / "runtimes/huggingface/testdata"
ENCODERS = TINY / "encoders/tiny"
KEY = "the-key"
MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=30_000)


def edited(source, folder, **changes):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_text()) | changes
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, source in {
        "agent": Path(__file__).parents[1] / "scripted",
        "t5": TINY / "seq2seq/t5",
        "embedder": ENCODERS / "sentences-mean",
        "similarity": ENCODERS / "sentences-mean",
        "ranker": ENCODERS / "bert-ranking",
        "zero-shot": ENCODERS / "bart-entailment",
        "entities": ENCODERS / "bert-tokens",
        "answers": ENCODERS / "bert-spans",
        "masks": ENCODERS / "roberta-masks",
        "features": ENCODERS / "bert-states",
        "whisper": TINY / "speech/whisper",
        **{name: TINY / "vision" / name for name in ("vit", "clip", "dinov2")},
        **{name: ROOT / "examples/models" / name for name in ("iris", "tickets", "echo-int64", "echo-scalar")},
    }.items():
        shutil.copytree(source, folder / name)
    settings = {"parameters": {"extra": {"task": "sentence-similarity"}}}
    (folder / "similarity/model-settings.json").write_text(json.dumps(settings))
    edited(TINY / "tiny/llama", folder / "endless", max_position_embeddings=200_000)
    labels = json.loads((ENCODERS / "bert-sequence/config.json").read_text())["id2label"] | {"0": MARKUP}
    edited(ENCODERS / "bert-sequence", folder / MARKUP, id2label=labels, label2id=None)
    edited(TINY / "tiny/llama", folder / "broken", model_type=MARKUP)
    return folder


@dataclass
class Server:
    url: str
    key: str | None


@contextmanager
def serving(*arguments, port=None, key=None):
    port = port or free_ports(1)[0]
    url = f"http://127.0.0.1:{port}"
    flags = [f"--http-port={port}", "--grpc-port=0", "--metrics-port=0", "--threads=1", "--device=cpu"]
    flags += [f"--api-key={key}"] if key else []
    with running([os.environ["SERVER_BINARY"], "serve", *arguments, *flags], lambda: fetch(f"{url}/v2/health/live")):
        yield Server(url, key)


@pytest.fixture(scope="session", params=[None, KEY], ids=["open", "with a key"])
def server(request, repository):
    with serving(repository, key=request.param) as started:
        yield started


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Fails a test whose page throws, breaks its policy, opens a dialog or calls another host."""
    context = browser.new_context(viewport={"width": 1100, "height": 760})
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda call: "//127.0.0.1:" in call.url or faults.append(call.url))
    yield page
    context.close()
    assert not faults


def visit(page, server, place=""):
    page.goto(f"{server.url}/ui{place}")
    if server.key:
        page.get_by_label("API key", exact=True).fill(server.key)
        page.keyboard.press("Enter")


def try_model(page, server, name):
    visit(page, server, "#try?" + urlencode({"model": name}))
    expect(page.locator(".workbench")).to_be_visible()


def run(page, verb="Run"):
    page.get_by_role("button", name=verb, exact=True).click()
    expect(page.get_by_text("Done in")).to_be_visible()
    return page.locator(".result")


def check_layout(page, name):
    """Nothing may be wider than a phone."""
    for width, scheme in ((360, "dark"), (1100, "light")):
        page.set_viewport_size({"width": width, "height": 760})
        page.emulate_media(color_scheme=scheme)
        assert page.locator("html").evaluate("e => e.scrollWidth") <= width
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}.png", full_page=True)
