"""Exports tiny random generators with Optimum, in each layout, and writes what transformers generates with them.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_exports.py
"""

import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "USE_TF": "0"}

import onnx
import torch
import transformers
from make_searches import search
from make_tiny import PROMPTS, VOCABULARY, randomize, run_in, train_tokenizer

EXPORTS = Path(__file__).parent / "exports"

DECODER: dict[str, Any] = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
ROTARY = DECODER | {"intermediate_size": 24, "max_position_embeddings": 320}
T5: dict[str, Any] = {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_layers": 1, "num_heads": 2}
PEGASUS: dict[str, Any] = {"d_model": 16, "max_position_embeddings": 320, "forced_eos_token_id": None} | {
    f"{side}_{key}": value
    for side in ("encoder", "decoder")
    for key, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}
MERGED, SPLIT = ["decoder_model_merged"], ["decoder_model", "decoder_with_past_model"]


@dataclass
class Export:
    model_type: str
    options: dict[str, Any]
    graphs: list[str]
    subfolder: str = ""
    with_past: bool = True
    external_data: bool = False

    def loader(self) -> Any:
        return (
            transformers.AutoModelForSeq2SeqLM if "encoder_model" in self.graphs else transformers.AutoModelForCausalLM
        )


CASES = {
    "gpt-neox": Export("gpt_neox", ROTARY | {"num_hidden_layers": 2, "rotary_pct": 0.5}, ["model"]),
    "llama-external": Export("llama", ROTARY | {"num_key_value_heads": 1}, ["model"], "onnx", external_data=True),
    # Keys and values share one tensor.
    "gpt-bigcode": Export("gpt_bigcode", DECODER | {"n_positions": 320}, ["model"]),
    # No position_ids, heads folded into the batch, and transposed keys.
    "bloom-merged": Export("bloom", DECODER, MERGED, "onnx"),
    "gpt2-split": Export("gpt2", DECODER | {"n_positions": 320}, SPLIT),
    "gpt2-uncached": Export("gpt2", DECODER | {"n_positions": 320}, ["model"], with_past=False),
    "t5-merged": Export("t5", T5, ["encoder_model", *MERGED], "onnx"),
    "pegasus-split": Export("pegasus", PEGASUS, ["encoder_model", *SPLIT]),
}


def write_searches(folder: Path, model: Any, tokenizer: Any) -> None:
    lines = []
    for prompt in PROMPTS:
        for options in ({}, {"repetition_penalty": 1.5}, {"num_beams": 3, "num_return_sequences": 2}):
            parameters = options | {"max_new_tokens": 12, "min_new_tokens": 12}
            results = search(model, tokenizer, prompt, parameters)
            case = {"prompt": prompt, "parameters": parameters, "results": results}
            lines.append(json.dumps(case, separators=(",", ":")))
    (folder / "expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def write_export(folder: Path, case: Export, scratch: Path) -> None:
    from optimum.exporters.onnx import main_export  # Only the exporter's environment has it.

    is_seq2seq = "encoder_model" in case.graphs
    torch.manual_seed(0)
    tokens = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0} | (
        {"decoder_start_token_id": 0} if is_seq2seq else {}
    )
    config = transformers.AutoConfig.for_model(case.model_type, vocab_size=VOCABULARY, **tokens, **case.options)
    model = case.loader().from_config(config)
    randomize(model)
    model.save_pretrained(scratch / "model")
    task = ("text2text-generation" if is_seq2seq else "text-generation") + ("-with-past" if case.with_past else "")
    legacy = not is_seq2seq and case.graphs != ["model"]
    main_export(str(scratch / "model"), scratch / "onnx", task=task, legacy=legacy, do_validation=False)

    shutil.rmtree(folder, ignore_errors=True)
    (folder / case.subfolder).mkdir(parents=True)
    for name in case.graphs:
        onnx.save(
            onnx.load(scratch / "onnx" / f"{name}.onnx"),
            folder / case.subfolder / f"{name}.onnx",
            save_as_external_data=case.external_data,
            location=f"{name}.onnx_data",
        )
    for name in ("config.json", "generation_config.json"):
        shutil.copy(scratch / "onnx" / name, folder)
    tokenizer = train_tokenizer()
    (folder / "tokenizer.json").write_text(tokenizer.backend_tokenizer.to_str())
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "PreTrainedTokenizerFast"}))


def write_exports(scratch: str) -> None:
    for name, case in CASES.items():
        write_export(EXPORTS / name, case, Path(scratch) / name)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_in("mlserver-huggingface", write_exports, scratch)
        for name, case in CASES.items():
            write_searches(
                EXPORTS / name, case.loader().from_pretrained(Path(scratch) / name / "model"), train_tokenizer()
            )


if __name__ == "__main__":
    main()
