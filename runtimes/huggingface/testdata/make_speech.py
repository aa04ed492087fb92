"""Writes tiny random checkpoints of Whisper, and what transformers makes of recordings with them.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_speech.py [real]

With "real", it records its answers for published checkpoints instead, for the tests of the binary.
"""

import json
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as tf
from scipy.signal import resample_poly
from tokenizers.pre_tokenizers import ByteLevel

HERE = Path(__file__).parent
TINY = HERE / "speech"
REAL = HERE.parents[2] / "cmd/ortserve/internal/e2e/testdata/whisper"
RATE = 16000

SIZES = {"d_model": 32, "encoder_ffn_dim": 48, "decoder_ffn_dim": 40, "max_target_positions": 48}
# Each window is of two seconds.
SIZES |= {"encoder_attention_heads": 4, "decoder_attention_heads": 2, "encoder_layers": 2, "max_source_positions": 100}
MODELS: dict[str, dict[str, Any]] = {
    "whisper": {"decoder_layers": 2, "num_mel_bins": 80},
    "whisper-english": {
        "decoder_layers": 1,
        "num_mel_bins": 128,
        "tie_word_embeddings": False,
        "scale_embedding": True,
    },
}
LANGUAGES = ["<|en|>", "<|zh|>", "<|de|>", "<|es|>"]
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", *LANGUAGES, "<|translate|>", "<|transcribe|>"]
SPECIAL += ["<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]

TIMED = {"return_timestamps": True}
FOLLOWS = TIMED | {"condition_on_prev_tokens": True}
Case = tuple[str, dict[str, Any]]
ANY_MODEL: list[Case] = [
    ("clip", {}),
    ("clip", TIMED),
    ("other", TIMED | {"prompt": "The mill"}),
    ("other", {"max_new_tokens": 5}),
    ("other", {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2}),
    ("clip", TIMED | {"num_beams": 3, "length_penalty": 0.5}),
    ("long", {}),
    ("long", TIMED),
    ("long", FOLLOWS),
    ("long", FOLLOWS | {"prompt": "A wheel"}),
    ("long", FOLLOWS | {"prompt": "A wheel", "prompt_condition_type": "all-segments"}),
    ("long", TIMED | {"prompt": "A wheel"}),
]
MULTILINGUAL: list[Case] = [
    ("clip", {"language": "german"}),
    ("other", {"task": "translate"}),
    ("other", TIMED | {"language": "es", "task": "translate"}),
]
# The tests of the binary make "long" of the same clips, with a second of silence after each.
REAL_CLIPS = {
    "english": (
        "en-us",
        "The weather is fine today, and the children are playing in the garden. Tomorrow it will rain.",
    ),
    "story": (
        "en-us",
        "My brother works in a hospital. He gets up at six in the morning, and comes home late at night.",
    ),
    "german": ("de", "Guten Morgen. Ich habe heute keine Zeit, weil ich in die Stadt fahren muss."),
    "spanish": ("es", "Buenos días. Mi familia vive en una casa grande cerca de la playa."),
}
LONG = ["english", "story", "story", "english", "story"] * 5
REAL_CASES: list[Case] = [(clip, options) for clip in REAL_CLIPS for options in ({}, TIMED)]
REAL_CASES += [
    ("german", {"task": "translate"}),
    ("spanish", TIMED | {"task": "translate", "language": "es"}),
    ("story", TIMED | {"prompt": "Notes on my family.", "num_beams": 3}),
    ("long", TIMED),
]


def write_wav(path: Path, samples: Any) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.clip(samples, -32768, 32767).round().astype("<i2").tobytes())


def read_wav(path: Path) -> Any:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


def speak(path: Path, voice: str, text: str, speed: int) -> Any:
    subprocess.run(["espeak-ng", "-v", voice, "-s", str(speed), "-w", path, text], check=True)
    write_wav(path, resample_poly(read_wav(path) * 32768, RATE, 22050))
    return read_wav(path)


def scramble(model: Any, end: int) -> None:
    """Random weights mostly repeat one token. These vary their text, tell times and come to an end."""
    for weight in model.parameters():
        weight.add_(torch.randn_like(weight) * (1.5 * weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1))
    decoder = model.model.decoder
    decoder.embed_positions.weight *= 4
    decoder.embed_tokens.weight *= 2
    decoder.layer_norm.weight *= 2 * torch.randn(model.config.d_model).sign()
    features = torch.randn(1, model.config.num_mel_bins, 200) / 2
    decoder.layer_norm.bias -= model.model(features, decoder_input_ids=torch.randint(end, (1, 48)))[0].mean((0, 1))
    model.proj_out.weight[: end + 1] *= 1.3
    model.proj_out.weight[end] *= 1.3


def write_model(name: str) -> None:
    folder, options = TINY / name, MODELS[name]
    tokenizer = tf.WhisperTokenizer(vocab={byte: i for i, byte in enumerate(sorted(ByteLevel.alphabet())[:94] + ["Ġ"])})
    tokenizer.add_tokens(SPECIAL, special_tokens=True)
    ids = {token: tokenizer.convert_tokens_to_ids(token) for token in SPECIAL}
    tokenizer.save_pretrained(folder)
    tf.WhisperFeatureExtractor(feature_size=options["num_mel_bins"], chunk_length=2).save_pretrained(folder)

    end, untimed = ids["<|endoftext|>"], ids["<|notimestamps|>"]
    tokens = {"decoder_start_token_id": end + 1, "eos_token_id": end, "bos_token_id": end, "pad_token_id": end}
    torch.manual_seed(0)
    config = tf.WhisperConfig(vocab_size=untimed + 102, begin_suppress_tokens=None, **SIZES, **options, **tokens)
    model = tf.WhisperForConditionalGeneration(config)
    scramble(model, end)
    generation = tokens | {"max_length": 48, "no_timestamps_token_id": untimed, "max_initial_timestamp_index": 20}
    generation |= {"suppress_tokens": [1, 2, 7, *range(end + 1, untimed)], "begin_suppress_tokens": [end - 1, end]}
    generation |= {"prev_sot_token_id": ids["<|startofprev|>"], "is_multilingual": name == "whisper"}
    if name == "whisper":
        generation["forced_decoder_ids"] = [[1, None], [2, ids["<|transcribe|>"]]]
        generation["lang_to_id"] = {token: ids[token] for token in LANGUAGES}
        generation["task_to_id"] = {task: ids[f"<|{task}|>"] for task in ("transcribe", "translate")}
    else:
        generation["forced_decoder_ids"] = [[1, untimed]]
    model.generation_config = tf.GenerationConfig(**generation)
    model.to(torch.bfloat16).save_pretrained(folder)


def segment_of(model: Any, tokenizer: Any, segment: dict[str, Any], features: Any) -> dict[str, Any]:
    first, result, tokens = model.generation_config.no_timestamps_token_id + 1, segment["result"], segment["tokens"]
    written = result["sequences"][-len(result["scores"]) :]
    entry = {"tokens": tokens.tolist(), "text": tokenizer.decode(tokens[tokens < first], skip_special_tokens=True)}
    # Without a pair of timestamps in its window, generate gives a segment times that its pipeline does not.
    if ((written[1:] >= first) & (written[:-1] >= first)).any():
        entry["times"] = [round(float(segment[edge]), 2) for edge in ("start", "end")]
    if "beam_indices" not in result:
        entry["logprob"] = float(model._retrieve_avg_logprobs(result["scores"], written, 0.0))
        entry["compression"] = model._retrieve_compression_ratio(written, model.config.vocab_size)
    if features is not None:
        prompt = result["sequences"].tolist()
        start = prompt.index(model.generation_config.decoder_start_token_id)
        logits = model(features, decoder_input_ids=torch.tensor([prompt[: start + 1]])).logits
        entry["no_speech"] = float(logits[0, -1].softmax(-1)[first - 2])
    return entry


def answers(name: str, recordings: dict[str, Any], cases: list[Case]) -> str:
    model = tf.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    tokenizer, extractor = tf.AutoTokenizer.from_pretrained(name), tf.AutoFeatureExtractor.from_pretrained(name)
    entries = []
    for recording, parameters in cases:
        samples, options = recordings[recording], dict(parameters)
        is_long = len(samples) > extractor.n_samples
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        features = extractor(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features
        if is_long:
            options |= TIMED
        if "prompt" in options:
            options["prompt_ids"] = tokenizer.get_prompt_ids(options.pop("prompt"), return_tensors="pt")
        if "return_timestamps" in options:
            options |= {"return_dict_in_generate": True, "output_scores": True}
        [segments] = model.generate(features, return_segments=True, **options)["segments"]
        tokens = torch.cat([s["tokens"] for s in segments] or [torch.zeros(0)])
        words = tokens[tokens <= model.generation_config.no_timestamps_token_id].long()
        entry: dict[str, Any] = {"recording": recording, "parameters": parameters}
        entry["text"] = tokenizer.decode(words, skip_special_tokens=True)
        if "return_timestamps" in parameters:
            window = features[..., : extractor.nb_max_frames]
            entry["segments"] = [
                segment_of(model, tokenizer, s, window if i == 0 and "no_speech_threshold" not in options else None)
                for i, s in enumerate(segments)
            ]
        if model.generation_config.is_multilingual and "language" not in options:
            code = tokenizer.convert_ids_to_tokens(
                int(model.detect_language(features, num_segment_frames=extractor.nb_max_frames))
            )
            entry["language"] = tf.models.whisper.tokenization_whisper.LANGUAGES[code[2:-2]]
        entries.append(json.dumps(entry, ensure_ascii=False))
    return "[\n" + ",\n".join(entries) + "\n]\n"


def silence_case(name: str, recordings: dict[str, Any]) -> Case:
    """Its thresholds skip some of the windows, and keep others."""
    [timed] = json.loads(answers(name, recordings, [("long", TIMED)]))
    logprobs = sorted({segment["logprob"] for segment in timed["segments"]})
    middle = (logprobs[len(logprobs) // 2 - 1] + logprobs[len(logprobs) // 2]) / 2
    return "long", TIMED | {"temperature": 0.0, "logprob_threshold": middle, "no_speech_threshold": 0.0}


def write_tiny() -> None:
    shutil.rmtree(TINY, ignore_errors=True)
    TINY.mkdir()
    texts = {
        "clip": "Good morning.",
        "other": "What a day!",
        "long": "The old mill stands by the river. " * 2 + "It is red.",
    }
    recordings = {name: speak(TINY / f"{name}.wav", "en-us", text, 175) for name, text in texts.items()}
    for name in MODELS:
        write_model(name)
        cases = [*ANY_MODEL, silence_case(str(TINY / name), recordings), *(MULTILINGUAL if name == "whisper" else [])]
        (TINY / name / "expected.json").write_text(answers(str(TINY / name), recordings, cases))


def write_real() -> None:
    REAL.mkdir(exist_ok=True)
    recordings = {name: speak(REAL / f"{name}.wav", *spoken, 150) for name, spoken in REAL_CLIPS.items()}
    recordings["long"] = np.concatenate(
        [part for clip in LONG for part in (recordings[clip], np.zeros(RATE, np.float32))]
    )
    for size, more in ("tiny", []), ("base", [("long", FOLLOWS)]):
        (REAL / f"whisper-{size}.json").write_text(answers(f"openai/whisper-{size}", recordings, REAL_CASES + more))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    write_real() if sys.argv[1:] == ["real"] else write_tiny()
