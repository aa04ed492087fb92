"""Saves one spoken word in every kind of file. Records the samples that ffmpeg reads, and transformers' features.

"$(.ci/python reference)" runtimes/internal/media/audio/testdata/make.py
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from transformers import WhisperFeatureExtractor

FILES = Path(__file__).parent / "files"
# The Go tests take the same steps through the values.
SAMPLE_STEP, FEATURE_STEP = 29, 499
STEREO = "-af pan=stereo|c0=0.8*c0|c1=0.5*c0,adelay=0|3,atrim=end=0.4"
# ffmpeg leaves the padding on a file whose sound is all in one page.
PAGES = "-page_duration 100000"
OPTIONS = {
    "plain.wav": "-ar 16000",
    "u8.wav": "-ar 8000 -c:a pcm_u8",
    "s24.wav": f"-ar 11025 -c:a pcm_s24le {STEREO}",
    "s32.wav": "-ar 8000 -c:a pcm_s32le -rf64 always",
    "f32.wav": "-ar 8000 -c:a pcm_f32le",
    "f64.wav": "-ar 6000 -c:a pcm_f64le",
    "alaw.wav": "-ar 8000 -c:a pcm_alaw",
    "mulaw.wav": "-ar 8000 -c:a pcm_mulaw",
    "odd-rate.wav": "-ar 44101 -c:a pcm_u8",
    "piped.wav": "-ar 8000 -f wav",
    "stereo.flac": f"-ar 24000 {STEREO}",
    "piped.flac": "-ar 8000 -sample_fmt s32 -f flac",
    "stereo.mp3": f"-ar 44100 -q:a 5 -write_id3v1 1 -metadata title=Word {STEREO}",
    "padded.mp3": "-ar 22050 -b:a 48k",
    "piped.mp3": "-ar 16000 -f mp3",
    "low.mp3": "-ar 11025",
    "mono.ogg": f"-ar 16000 {PAGES}",
    "stereo.ogg": f"-ar 48000 {PAGES} {STEREO}",
    "other-encoder.ogg": f"-ar 44100 {PAGES} -c:a vorbis -strict -2 {STEREO}",
    "surround.ogg": f"-ar 44100 {PAGES} -af pan=5.1|c0=c0|c1=0.5*c0|c2=c0|c3=c0|c4=0.2*c0|c5=c0",
    "ffmpeg/opus.ogg": f"-c:a libopus {STEREO}",
    "ffmpeg/piped.webm": "-f webm",
    "ffmpeg/adpcm.wav": "-ar 8000 -c:a adpcm_ms",
    # It must outgrow ffmpeg's buffer, for the index at its end to need a seek.
    "ffmpeg/late-index.m4a": "-af aloop=11:100000 -c:a alac",
}


def run(*command: str | Path, given: bytes = b"") -> bytes:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def read(path: Path) -> NDArray[np.float32]:
    decoder = ["-c:a", "libvorbis"] if path.suffix == ".ogg" and path.parent == FILES else []
    mean = "pan=mono|c0<c0+c1+c2+c3+c4+c5" if path.stem == "surround" else "anull"
    output = f"-af {mean} -ac 1 -rematrix_maxval 1 -ar 16000 -f f32le -".split()
    return np.frombuffer(run("ffmpeg", "-v", "error", *decoder, "-i", path, *output), np.float32)


def rounded(values: NDArray[np.float32]) -> list[float]:
    return [round(float(value), 5) for value in values]


def main() -> None:
    shutil.rmtree(FILES, ignore_errors=True)
    (FILES / "ffmpeg").mkdir(parents=True)
    word = run("espeak-ng", "-z", "--stdout", "Tick")
    (FILES / "espeak.wav").write_bytes(word)
    for name, options in OPTIONS.items():
        encode = ["ffmpeg", "-v", "error", "-i", "-", "-bitexact", *options.split()]
        if "piped" in name:
            (FILES / name).write_bytes(run(*encode, "-", given=word))
        else:
            run(*encode, FILES / name, given=word)
    decoded = {name: read(FILES / name) for name in ["espeak.wav", *OPTIONS]}
    samples = {name: {"count": len(all_), "some": rounded(all_[::SAMPLE_STEP])} for name, all_ in decoded.items()}
    features = []
    for bins, length in (80, 3001), (128, 479_950), (80, 500_123):
        extractor = WhisperFeatureExtractor(feature_size=bins)
        whole = {"truncation": False, "padding": "longest"} if length > extractor.n_samples else {}
        values = extractor(np.resize(decoded["plain.wav"], length), sampling_rate=16000, **whole).input_features[0].T
        features.append(
            {
                "config": extractor.to_dict(),
                "length": length,
                "frames": len(values),
                "some": rounded(values.ravel()[::FEATURE_STEP]),
                "start": rounded(values[:22].ravel()[::7]),
                "end": rounded(values[-2:].ravel()),
            }
        )
    (FILES.parent / "expected.json").write_text(json.dumps({"samples": samples, "features": features}) + "\n")


main()
