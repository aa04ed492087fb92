"""Each task's view, and the code that it offers to copy."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from conftest import MARKUP, TINY, check_layout, run, try_model
from playwright.sync_api import expect

AWKWARD = "It's a `test` of \"quotes\", \\n, $HOME, '''three''', é, 😀 and \ufeff"
PICTURE = TINY.parents[1] / "internal/media/image/testdata/files/plain.png"
FIND_HOME = [{"type": "function", "function": {"name": "find_home", "parameters": {"type": "object"}}}]


def answered(page, verb="Run"):
    """The view's result, and the V2 outputs that it was drawn from."""
    with page.expect_response("**/infer") as reply:
        result = run(page, verb)
    return result, {output["name"]: output["data"] for output in reply.value.json()["outputs"]}


def meters(result):
    return [float(meter.get_attribute("value")) for meter in result.locator("meter").all()]


@pytest.mark.parametrize("model", ["similarity", "ranker", "zero-shot", "masks", "answers", MARKUP])
def test_scores_are_bars_best_first(page, server, model):
    try_model(page, server, model)
    result, outputs = answered(page)
    assert meters(result) == pytest.approx(sorted(outputs["score"], reverse=True))
    if model == "answers":
        expect(result.locator("mark")).to_contain_text(outputs["answer"][0])
    if model == MARKUP:
        expect(result).to_contain_text(MARKUP)
        expect(page.locator("img")).to_have_count(0)
    check_layout(page, "classifier" if model == MARKUP else model)


def test_a_text_is_most_like_itself(page, server):
    try_model(page, server, "embedder")
    page.get_by_label("Text", exact=True).fill("an old mill")
    page.get_by_label("Texts to compare").fill("sea shells\n\nan old mill\n")
    result = run(page)
    expect(result.locator("li").first).to_contain_text("an old mill")
    assert meters(result)[0] == pytest.approx(1) and meters(result)[1] < 0.9999
    check_layout(page, "embedder")


def test_entities_are_marked_by_characters(page, server):
    text = f"😀 Anna of {MARKUP} went to Avon"
    try_model(page, server, "entities")
    page.get_by_label("Text", exact=True).fill(text)
    result, outputs = answered(page)
    spans = zip(outputs["start"], outputs["end"], outputs["label"], strict=True)
    assert result.locator("mark").all_text_contents() == [text[start:end] + label for start, end, label in spans] != []
    check_layout(page, "entities")


@pytest.mark.parametrize("model", ["iris", "tickets", "echo-scalar", "features"])
def test_the_example_is_valid(page, server, model):
    try_model(page, server, model)
    result, outputs = answered(page)
    expect(result.locator("h3")).to_have_text([re.compile(f"^{name} ") for name in outputs])
    check_layout(page, model)


def test_a_tensor_keeps_every_digit_and_its_error_is_beside_it(page, server):
    try_model(page, server, "echo-int64")
    box = page.locator("textarea")
    box.fill(box.input_value().replace("1", "9007199254740993"))
    expect(run(page)).to_contain_text("9007199254740993")
    for wrong in ("[[0.5]]", "[[1"):
        box.fill(wrong)
        page.get_by_role("button", name="Run").click()
        expect(box).to_have_attribute("aria-invalid", "true")
        expect(box).to_be_focused()


def test_a_chat_reasons_calls_a_tool_and_goes_on(page, server):
    try_model(page, server, "agent")
    page.get_by_text("System prompt, tools and schema").click()
    page.get_by_label("Tools", exact=True).fill(json.dumps(FIND_HOME))
    page.get_by_label("Message", exact=True).fill(MARKUP)
    log = run(page, "Send")
    expect(log.locator(".user")).to_contain_text(MARKUP)
    expect(log.locator("details")).to_contain_text("Let me see.")
    expect(log.locator("pre")).to_have_text(re.compile(r'^find_home\(\{"person": ?"Ada"\}\)$'))
    page.get_by_label("Result of find_home").fill("sunny")
    expect(run(page, "Send")).to_contain_text("Ada needs no umbrella.")
    check_layout(page, "chat")

    page.get_by_role("button", name="New chat").click()
    page.get_by_label("Tools", exact=True).fill("")
    page.get_by_label("JSON Schema").fill('{"type": "object"}')
    page.get_by_label("Message", exact=True).fill("It is sunny.")
    reply = run(page, "Send").locator(".assistant > p").text_content()
    assert json.loads(reply) == {"city": "Lisbon", "sky": "sunny"}


def test_a_reply_that_is_cut_off_leaves_no_call_and_a_new_chat_stops_one(page, server):
    call = {"index": 0, "id": "1", "function": {"name": "find_home", "arguments": '{"per'}}
    events = [{"choices": [{"delta": {"tool_calls": [call]}}]}, {"error": {"message": "cut off"}}]
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    try_model(page, server, "agent")
    page.route("**/chat/completions", lambda route: route.fulfill(body=stream))
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("cut off")).to_be_visible()

    page.route("**/chat/completions", lambda _: None)
    with page.expect_request("**/chat/completions") as sent:
        page.get_by_role("button", name="Send").click()
    assert "find_home" not in sent.value.post_data
    page.get_by_role("button", name="New chat").click()
    expect(page.get_by_text("Stopped.")).to_be_visible()


def test_markup_in_an_output_is_text(page, server):
    try_model(page, server, "t5")
    page.get_by_text("Schema", exact=True).click()
    page.get_by_label("max_new_tokens").fill("5")
    expect(run(page).locator("p")).to_have_count(1)
    check_layout(page, "completion")

    page.get_by_label("Model").select_option("endless")
    expect(page.get_by_label("Prompt", exact=True)).to_have_value("Once upon a time")
    page.get_by_text("More parameters").click()
    page.get_by_label("choices", exact=True).fill(json.dumps([MARKUP]))
    expect(run(page)).to_have_text(MARKUP)


@pytest.mark.parametrize(("model", "verb", "name"), [("agent", "Send", "temperature"), (MARKUP, "Run", "top_k")])
def test_a_parameters_error_is_beside_it(page, server, model, verb, name):
    try_model(page, server, model)
    control = page.get_by_label(name, exact=True)
    control.fill("-7")
    page.get_by_role("button", name=verb).click()
    expect(control).to_have_accessible_description(re.compile(f"{name}: must be"))


def copied_programs(page, server, folder):
    """Runs each snippet in the folder, and gives what it printed."""
    page.get_by_text("This request as code").click()
    for language, file, command in (("curl", "a.sh", "sh"), ("Python", "a.py", sys.executable), ("Go", "a.go", "go")):
        page.get_by_role("button", name=language, exact=True).click()
        page.get_by_role("button", name="Copy").click()
        expect(page.get_by_text("Copied.")).to_be_visible()
        code = page.locator("html").evaluate("() => navigator.clipboard.readText()")
        assert not server.key or server.key not in code
        (folder / file).write_text(code)
        environment = os.environ | {"ORTSERVE_API_KEY": server.key or ""}
        arguments = [command, "run", file] if language == "Go" else [command, file]
        yield subprocess.check_output(arguments, cwd=folder, env=environment, text=True)


def test_copied_code_sends_the_same_request(page, server, tmp_path):
    try_model(page, server, "tickets")
    box = page.locator("textarea")
    box.fill(box.input_value().replace('"example"', json.dumps(AWKWARD)))
    with page.expect_request("**/infer") as sent:
        _, outputs = answered(page)
    assert sent.value.post_data_json["inputs"][0]["data"] == [AWKWARD]
    for printed in copied_programs(page, server, tmp_path):
        assert {output["name"]: output["data"] for output in json.loads(printed)["outputs"]} == outputs
    check_layout(page, "code")


def test_copied_code_streams_the_same_text(page, server, tmp_path):
    try_model(page, server, "endless")
    page.get_by_text("More parameters").click()
    page.get_by_label("choices", exact=True).fill(json.dumps([AWKWARD]))
    page.get_by_label("max_new_tokens").fill("200")
    run(page)
    for printed in copied_programs(page, server, tmp_path):
        events = [json.loads(line[6:]) for line in printed.split("\n") if line.startswith("data: {")]
        assert "".join(event["choices"][0]["text"] for event in events) == AWKWARD


@pytest.mark.parametrize("model", ["vit", "clip", "dinov2"])
def test_an_image_is_shown_read_and_sent_by_copied_code(page, server, tmp_path, model):
    want = json.loads((TINY / "vision" / model / "expected.json").read_text())
    try_model(page, server, model)
    page.get_by_role("button", name="Run").click()
    expect(page.get_by_text("Choose a file first.")).to_be_visible()
    page.get_by_label("Image", exact=True).set_input_files(shutil.copy(PICTURE, tmp_path / "it's a picture.png"))
    expect(page.get_by_alt_text("The chosen image")).to_be_visible()
    if model == "clip":
        page.get_by_label("candidate_labels").fill(json.dumps(want["candidates"]))
    result = run(page)
    check_layout(page, model)
    if model == "dinov2":
        assert json.loads(f"[{result.locator('pre').text_content()}]") == pytest.approx(want["vector"], abs=1e-4)
        return
    scores = pytest.approx([label["score"] for label in want["labels"]], abs=1e-4)
    assert meters(result) == scores
    for printed in copied_programs(page, server, tmp_path):
        assert [label["score"] for label in json.loads(printed)] == scores


def drop(page, name, content):
    make = """([name, bytes]) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], name));
      return transfer;
    }"""
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": page.evaluate_handle(make, [name, list(content)])})


def test_a_dropped_recording_is_played_transcribed_and_sent_by_copied_code(page, server, tmp_path):
    plain, _, timed, *_ = json.loads((TINY / "speech/whisper/expected.json").read_text())
    try_model(page, server, "whisper")
    drop(page, "notes.wav", b"%PDF-1.7 with the notes of a meeting")
    page.get_by_role("button", name="Run").click()
    expect(page.locator(".drop")).to_contain_text("not a recording")

    shutil.copy(TINY / f"speech/{timed['recording']}.wav", tmp_path / "it's a talk.wav")
    drop(page, "it's a talk.wav", (tmp_path / "it's a talk.wav").read_bytes())
    expect(page.get_by_label("The chosen recording")).to_have_js_property("readyState", 4)
    page.get_by_label("prompt", exact=True).fill(timed["parameters"]["prompt"])
    rows = run(page).locator("tr")
    assert rows.locator("td:last-child").all_text_contents() == [segment["text"] for segment in timed["segments"]]
    expect(rows.first).to_contain_text("0:00.3 – 0:00.8")
    check_layout(page, "whisper")
    for printed in copied_programs(page, server, tmp_path):
        assert json.loads(printed)["text"] == timed["text"]

    page.get_by_label("prompt", exact=True).clear()
    page.get_by_label("return_timestamps").select_option("")
    page.get_by_label("Recording", exact=True).set_input_files(TINY / f"speech/{plain['recording']}.wav")
    expect(run(page)).to_have_text(plain["text"])
