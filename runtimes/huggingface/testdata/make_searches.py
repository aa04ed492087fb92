"""Writes tiny encoder-decoder checkpoints, and transformers' searches on them and on a decoder.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_searches.py
"""

import json
import shutil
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
    output = model.generate(ids, attention_mask=torch.ones_like(ids), pad_token_id=1, **parameters)
    ends = parameters.get("eos_token_id", [1])
    results = []
    for tokens in output[:, 1 if model.config.is_encoder_decoder else ids.shape[1] :].tolist():
        length = next((i + 1 for i, token in enumerate(tokens) if token in ends), len(tokens))
        results.append(tokens[:length])
    return results


def parameter_sets(greedy: list[int]) -> list[dict[str, Any]]:
    """Random weights seldom reach the real end token, so common tokens stand in for it."""
    ends = {"eos_token_id": sorted({greedy[3], greedy[-2]})}
    beams = {"num_beams": 4, "num_return_sequences": 3} | ends
    return [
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


def write_searches(folder: Path, loader: Any) -> None:
    model = loader.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    cases = []
    for prompt in PROMPTS:
        greedy = search(model, tokenizer, prompt, {"max_new_tokens": 20, "min_new_tokens": 20})[0]
        for parameters in parameter_sets(greedy):
            parameters = parameters | {"max_new_tokens": 20}
            results = search(model, tokenizer, prompt, parameters)
            cases.append({"prompt": prompt, "parameters": parameters, "results": results})
    if folder.name == "t5":
        options = {key: value for key, value in SUMMARIZE["summarization"].items() if key != "prefix"}
        results = search(model, tokenizer, "Tell me: " + PROMPTS[0], options)
        cases.append({"prompt": PROMPTS[0], "task": "summarization", "results": results})
    lines = [json.dumps(case, separators=(",", ":")) for case in cases]
    SEARCHES.mkdir(exist_ok=True)
    (SEARCHES / f"{folder.name}.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def main() -> None:
    for name, (model_type, options) in CHECKPOINTS.items():
        write_checkpoint(SEQ2SEQ / name, model_type, options)
        write_searches(SEQ2SEQ / name, transformers.AutoModelForSeq2SeqLM)
    write_searches(TINY / "llama", transformers.AutoModelForCausalLM)


if __name__ == "__main__":
    main()
