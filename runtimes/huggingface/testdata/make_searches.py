"""Writes tiny encoder-decoder checkpoints, and transformers' searches on them and on a decoder.

The checkpoints are as transformers 4 saves them, and the newest version reads them:

    "$(.ci/python transformers-4)" runtimes/huggingface/testdata/make_searches.py checkpoints
    "$(.ci/python reference)" runtimes/huggingface/testdata/make_searches.py
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from make_tiny import PROMPTS, TINY, VOCABULARY, randomize, train_tokenizer
from tokenizers import processors

SEQ2SEQ = Path(__file__).parent / "seq2seq"
SEARCHES = Path(__file__).parent / "searches"

T5: dict[str, Any] = {
    "d_model": 32,
    "d_kv": 8,
    "d_ff": 48,
    "num_layers": 2,
    "num_heads": 3,
    "decoder_start_token_id": 0,
}
SUMMARIZE = {"summarization": {"prefix": "Tell me: ", "num_beams": 3, "max_length": 12, "no_repeat_ngram_size": 2}}
CHECKPOINTS: dict[str, tuple[str, dict[str, Any]]] = {
    "t5": ("t5", T5 | {"task_specific_params": SUMMARIZE | {"translation_en_to_de": {"prefix": "sea: "}}}),
    "flan-t5": (
        "t5",
        T5
        | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "num_layers": 3, "num_decoder_layers": 2},
    ),
    "bart": (
        "bart",
        {
            "d_model": 32,
            "encoder_layers": 2,
            "decoder_layers": 2,
            "encoder_attention_heads": 4,
            "decoder_attention_heads": 2,
            "encoder_ffn_dim": 48,
            "decoder_ffn_dim": 40,
            "max_position_embeddings": 300,
            "scale_embedding": True,
            "decoder_start_token_id": 1,
            "forced_eos_token_id": 1,
        },
    ),
}


def write_checkpoint(folder: Path, model_type: str, options: dict[str, Any]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=1, pad_token_id=0, **options
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    randomize(model)
    if model_type == "bart":
        model.final_logits_bias.normal_(std=0.5)
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer = train_tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str())
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>", "model_max_length": 300}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def search(model: Any, tokenizer: Any, prompt: str, parameters: dict[str, Any]) -> list[list[int]]:
    ids = tokenizer(prompt, return_tensors="pt").input_ids
    # No model has this token, so it shows where a beam has ended.
    padding = VOCABULARY if parameters.get("num_return_sequences") else 1
    output = model.generate(
        ids, attention_mask=torch.ones_like(ids), pad_token_id=padding, tokenizer=tokenizer, **parameters
    )
    start = 1 if model.config.is_encoder_decoder else ids.shape[1]
    return [[token for token in tokens if token != VOCABULARY] for tokens in output[:, start:].tolist()]


def parameter_sets(greedy: list[int], before: int, stop: str) -> list[dict[str, Any]]:
    """Random weights seldom reach the real end token, so common tokens stand in for it."""
    ends = {"eos_token_id": sorted({greedy[3], greedy[-2]})}
    beams = {"num_beams": 4, "num_return_sequences": 3} | ends
    steps: list[dict[str, Any]] = [
        {"bad_words_ids": [[before, greedy[0]]]},
        {"sequence_bias": [[[before, greedy[0]], -9.0], [[greedy[4]], 0.5], [[greedy[1], 8], 4.0]]},
        {"begin_suppress_tokens": greedy[:2]},
        {"begin_suppress_tokens": greedy[:4], "forced_bos_token_id": greedy[0]},
        {"encoder_repetition_penalty": 3.0, "encoder_no_repeat_ngram_size": 2},
        {"exponential_decay_length_penalty": [3, 1.3]},
        {"renormalize_logits": True, "repetition_penalty": 2.0, "suppress_tokens": greedy[:3]},
        {"remove_invalid_values": True, "no_repeat_ngram_size": 1},
        {"stop_strings": [stop]},
    ]
    return [
        *steps,
        *(step | {"num_beams": 3, "num_return_sequences": 2} for step in steps),
        # Two beams that each keep two tokens leave nothing to chance.
        {"num_beams": 2, "do_sample": True, "top_k": 1, "temperature": 0.7, "renormalize_logits": True},
        {},
        {"num_beams": 2},
        beams,
        beams | {"early_stopping": True, "min_new_tokens": 5},
        beams | {"early_stopping": "never", "length_penalty": 2.0},
        beams | {"length_penalty": -0.5, "repetition_penalty": 1.5, "no_repeat_ngram_size": 2},
        {"num_beams": 3, "forced_bos_token_id": 7, "forced_eos_token_id": 9},
        {"bad_words_ids": [greedy[:2], [greedy[5]]], "forced_eos_token_id": 9},
        {"num_beams": 2, "suppress_tokens": greedy[:3]},
    ]


def load(folder: Path) -> tuple[Any, Any]:
    is_seq2seq = transformers.AutoConfig.from_pretrained(folder).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    model = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def file_sets(greedy: list[int]) -> list[dict[str, Any]]:
    """Changes to config.json, and a generation_config.json or none."""
    start = {"decoder_start_token_id": 1}
    older = {"num_beams": 3, "min_length": 12, "max_length": 30, "encoder_no_repeat_ngram_size": 1}
    return [
        {"config": {"max_new_tokens": 3}},
        {"config": older | {"force_bos_token_to_be_generated": True, "eos_token_id": greedy[2]}},
        {"config": {"max_new_tokens": 5, "min_length": 40, "begin_suppress_tokens": [greedy[0], 9999]}},
        {"config": older | {"eos_token_id": greedy[2]}, "generation_config": start | {"max_new_tokens": 6}},
        {"generation_config": start | {"max_length": 20, "transformers_version": "5.0.0"}},
        {"generation_config": start | {"max_new_tokens": 4, "top_p": 7.0, "num_beam_groups": 2, "penalty_alpha": 0.0}},
    ]


def search_with_files(folder: Path, prompt: str, files: dict[str, Any]) -> list[list[int]]:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch) / "model"))
        config = json.loads((copy / "config.json").read_text())
        (copy / "config.json").write_text(json.dumps(config | files.get("config", {})))
        (copy / "generation_config.json").unlink()
        if "generation_config" in files:
            (copy / "generation_config.json").write_text(json.dumps(files["generation_config"]))
        return search(*load(copy), prompt, {})


def write_searches(folder: Path) -> None:
    model, tokenizer = load(folder)
    cases: list[dict[str, Any]] = []
    for prompt in PROMPTS:
        greedy = search(model, tokenizer, prompt, {"max_new_tokens": 20, "min_new_tokens": 20})[0]
        is_seq2seq = model.config.is_encoder_decoder
        before = model.generation_config.decoder_start_token_id if is_seq2seq else tokenizer(prompt).input_ids[-1]
        pairs = (tokenizer.decode(greedy[i : i + 2]) for i in range(2, len(greedy)))
        stop = next((text for text in pairs if text.isascii() and text.strip() and "<" not in text), "e")
        for parameters in parameter_sets(greedy, before, stop):
            parameters = parameters | {"max_new_tokens": 20}
            results = search(model, tokenizer, prompt, parameters)
            cases.append({"prompt": prompt, "parameters": parameters, "results": results})
        if prompt == PROMPTS[0]:
            for files in file_sets(greedy):
                results = search_with_files(folder, prompt, files)
                cases.append({"prompt": prompt, "task": "files", **files, "results": results})
    if folder.name == "t5":
        options = {key: value for key, value in SUMMARIZE["summarization"].items() if key != "prefix"}
        results = search(model, tokenizer, "Tell me: " + PROMPTS[0], options)
        cases.append({"prompt": PROMPTS[0], "task": "summarization", "results": results})
    lines = [json.dumps(case, separators=(",", ":")) for case in cases]
    SEARCHES.mkdir(exist_ok=True)
    (SEARCHES / f"{folder.name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def main() -> None:
    if sys.argv[1:] == ["checkpoints"]:
        for name, (model_type, options) in CHECKPOINTS.items():
            write_checkpoint(SEQ2SEQ / name, model_type, options)
        return
    for folder in [*(SEQ2SEQ / name for name in CHECKPOINTS), TINY / "llama"]:
        write_searches(folder)


if __name__ == "__main__":
    main()
