"""Cases for Whisper."""

import base64
import io
import wave
from pathlib import Path
from typing import Any

import checkpoints
import numpy as np
import transformers as tf
from case import Case, Outputs
from draw import BOTH, Draw, Options
from encoders import pipeline
from tokenizers.pre_tokenizers import ByteLevel

RATE = 16000
LANGUAGES = ["<|en|>", "<|zh|>", "<|de|>"]
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", *LANGUAGES, "<|translate|>", "<|transcribe|>"]
SPECIAL += ["<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]


def recording(draw: Draw, seconds: int) -> Any:
    """Changing tones over noise, for up to three windows."""
    noise = np.random.default_rng(draw.getrandbits(32))
    window = seconds * RATE
    count = draw.choice([window, window + 1, draw.randint(400, window), draw.randint(window, 3 * window)])
    pitches = np.repeat(noise.uniform(0.02, 1, count // 800 + 1), 800)[:count]
    return (6000 * np.sin(pitches.cumsum()) + noise.normal(0, 200, count)).astype("<i2")


def wav(samples: Any) -> str:
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, RATE, 0, "NONE", ""))
        writer.writeframes(samples.tobytes())
    return base64.b64encode(file.getvalue()).decode()


def defaults(draw: Draw, ids: dict[str, int], multilingual: bool) -> Options:
    end, untimed = ids["<|endoftext|>"], ids["<|notimestamps|>"]
    # transformers would read a window for ever if a pair of timestamps ended at 0.
    suppressed = [*draw.sample(range(end), 5), *range(end + 1, untimed), untimed + 1]
    options = {"no_timestamps_token_id": untimed, "suppress_tokens": suppressed, "is_multilingual": multilingual}
    options |= {"prev_sot_token_id": ids["<|startofprev|>"]}
    options |= draw.some(begin_suppress_tokens=(0.7, [[end]]), max_initial_timestamp_index=(0.7, [1, 10]))
    if not multilingual:
        return options | draw.some(forced_decoder_ids=(0.5, [[[1, untimed]]]))
    options["lang_to_id"] = {token: ids[token] for token in LANGUAGES}
    options["task_to_id"] = {task: ids[f"<|{task}|>"] for task in ("transcribe", "translate")}
    forced = [[[1, None], [2, ids["<|transcribe|>"]]], [[1, ids["<|de|>"]], [2, ids["<|translate|>"]], [3, untimed]]]
    return options | draw.some(forced_decoder_ids=(0.6, forced), language=(0.1, ["<|zh|>"]), task=(0.1, ["translate"]))


def save(draw: Draw, folder: Path, seconds: int, multilingual: bool) -> None:
    letters = [*sorted(ByteLevel.alphabet())[:94], "Ġ"]
    tokenizer = tf.WhisperTokenizer(vocab={letter: i for i, letter in enumerate(letters)})
    tokenizer.add_special_tokens({"extra_special_tokens": SPECIAL})
    ids = {token: tokenizer.convert_tokens_to_ids(token) for token in SPECIAL}
    end = ids["<|endoftext|>"]
    tokens = {"decoder_start_token_id": end + 1, "eos_token_id": end, "bos_token_id": end, "pad_token_id": end}
    options: Options = {"d_model": draw.choice([16, 48]), "num_mel_bins": draw.choice([80, 128])}
    for stack in "encoder", "decoder":
        options |= {f"{stack}_layers": draw.randint(1, 3), f"{stack}_attention_heads": draw.choice([1, 2])}
        options[f"{stack}_ffn_dim"] = draw.choice([20, 64])
    options |= {"max_source_positions": 50 * seconds, "max_target_positions": 64}
    options |= draw.some(
        activation_function=(0.3, ["relu"]), scale_embedding=(0.3, BOTH), tie_word_embeddings=(0.3, BOTH)
    )
    sizes = {"vocab_size": len(tokenizer) + 50 * seconds + 1, "begin_suppress_tokens": None}
    model = tf.WhisperForConditionalGeneration(tf.WhisperConfig(**draw.note("config", options), **sizes, **tokens))
    checkpoints.randomize(model.eval())
    model.model.decoder.embed_positions.weight.mul_(4)
    for convolution in model.model.encoder.conv1, model.model.encoder.conv2:
        convolution.weight.normal_(0, convolution.weight[0].numel() ** -0.5)
    model.generation_config = tf.GenerationConfig(**draw.note("defaults", defaults(draw, ids, multilingual)), **tokens)
    extractor = tf.WhisperFeatureExtractor(feature_size=options["num_mel_bins"], chunk_length=seconds)
    checkpoints.save(draw, folder, model, tf.WhisperProcessor(extractor, tokenizer))


def transcription(draw: Draw, _: str, folder: Path) -> Case:
    seconds, multilingual = draw.randint(1, 2), draw.chance(0.7)
    save(draw, folder, seconds, multilingual)
    # The pipeline's own defaults for these two are not those of generate, which are ours.
    parameters: Options = {"max_new_tokens": draw.choice([4, 16]), "num_beams": draw.choice([1, 1, 3])}
    parameters |= draw.some(return_timestamps=(0.5, [True]), condition_on_prev_tokens=(0.3, BOTH), prompt=(0.3, ["Hi"]))
    parameters |= draw.some(repetition_penalty=(0.2, [1.3]), no_repeat_ngram_size=(0.2, [2]))
    if multilingual:
        parameters |= draw.some(language=(0.3, ["de", "Chinese"]), task=(0.3, ["transcribe", "translate"]))
    recordings = [recording(draw, seconds) for _ in range(draw.randint(1, 3))]
    pipe = pipeline("automatic-speech-recognition", folder)

    def transcribe(samples: Any) -> str:
        options = dict(parameters)
        timed = options.pop("return_timestamps", False) or len(samples) // 160 > 100 * seconds
        if "prompt" in options:
            options["prompt_ids"] = pipe.tokenizer.get_prompt_ids(options.pop("prompt"), return_tensors="pt")
        return str(pipe(samples.astype(np.float32) / 32768, return_timestamps=timed, generate_kwargs=options)["text"])

    def read(outputs: Outputs) -> Any:
        return outputs["text"]

    files = {"inputs": list(map(wav, recordings))}
    return Case(files, parameters, pipe.model, lambda: list(map(transcribe, recordings)), read)
