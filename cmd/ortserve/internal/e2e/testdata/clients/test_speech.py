"""OpenAI's and huggingface_hub's clients on whisper-tiny, with speech that espeak-ng makes."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import InferenceClient
from openai import BadRequestError, OpenAI

SAID = "Hello, how are you today? I would like a glass of water, please."
URL = os.environ["SERVER_URL"]
audio = OpenAI(base_url=f"{URL}/v1", api_key="none", max_retries=0).audio
hub = InferenceClient(f"{URL}/models/whisper-tiny")


def words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def speak(path: Path, text: str, voice: str) -> Path:
    path.write_bytes(subprocess.check_output(["espeak-ng", "--stdout", "-s", "140", "-v", voice, text]))
    return path


@pytest.fixture(scope="module")
def wav(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return speak(tmp_path_factory.mktemp("speech") / "hello.wav", SAID, "en-us")


@pytest.mark.parametrize("suffix", [".flac", ".mp3", ".ogg", ".webm", ".m4a"])
def test_each_kind_of_file_is_heard(wav: Path, suffix: str) -> None:
    path = wav.with_suffix(suffix)
    subprocess.run(["ffmpeg", "-v", "error", "-i", wav, "-ac", "2", "-ar", "48000", path], check=True)
    assert words(audio.transcriptions.create(model="whisper-1", file=path).text) == words(SAID)


def test_segments_and_subtitles_agree(wav: Path) -> None:
    reply = audio.transcriptions.create(
        model="openai/whisper-tiny", file=wav, response_format="verbose_json", timestamp_granularities=["segment"]
    )
    type(reply).model_validate(reply.to_dict())
    assert reply.segments
    assert (reply.language, words(reply.text)) == ("english", words(SAID))
    assert reply.duration == pytest.approx((wav.stat().st_size - 44) / 2 / 22050, abs=1e-3)
    assert "".join(segment.text for segment in reply.segments).strip() == reply.text
    first = reply.segments[0]
    assert first.tokens
    assert first.avg_logprob < 0 < first.no_speech_prob < 0.5
    cue = f"00:00:{first.start:06.3f} --> 00:00:{first.end:06.3f}"
    srt = audio.transcriptions.create(model="whisper-tiny", file=wav, response_format="srt")
    assert srt.startswith(f"1\n{cue.replace('.', ',')}\n{first.text.strip()}\n\n")
    vtt = audio.transcriptions.create(model="whisper-tiny", file=wav, response_format="vtt")
    assert vtt.startswith(f"WEBVTT\n\n{cue}\n{first.text.strip()}\n\n")


def test_a_stream_spells_the_text(wav: Path) -> None:
    *deltas, done = audio.transcriptions.create(
        model="whisper-tiny", file=wav, stream=True, language="en", temperature=0, prompt="A greeting."
    )
    assert done.type == "transcript.text.done"
    assert "".join(event.delta for event in deltas if event.type == "transcript.text.delta") == done.text
    assert words(done.text) == words(SAID)


def test_speech_is_translated(tmp_path: Path) -> None:
    german = speak(tmp_path / "de.wav", "Guten Morgen. Ich habe eine Frage. Wo ist das Haus?", "de")
    text = audio.translations.create(
        model="whisper-tiny", file=german, response_format="text", extra_body={"language": "de"}
    )
    assert "question" in words(text)


def test_the_times_of_words_are_refused(wav: Path) -> None:
    with pytest.raises(BadRequestError) as refusal:
        audio.transcriptions.create(
            model="whisper-tiny", file=wav, response_format="verbose_json", timestamp_granularities=["word"]
        )
    assert refusal.value.param == "timestamp_granularities"


def test_the_hubs_client_sends_a_path_or_bytes(wav: Path) -> None:
    assert words(hub.automatic_speech_recognition(wav).text) == words(SAID)
    timed = {"return_timestamps": True, "generate_kwargs": {"language": "english"}}
    reply = hub.automatic_speech_recognition(wav.read_bytes(), extra_body=timed)
    assert reply.chunks
    assert words("".join(chunk.text for chunk in reply.chunks)) == words(SAID)
    assert reply.chunks[0].timestamp[0] < reply.chunks[-1].timestamp[1]
