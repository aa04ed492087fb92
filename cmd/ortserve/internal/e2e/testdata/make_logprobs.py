"""Stores the log-probabilities that transformers gives prompts and their greedy continuations.

"$(.ci/python reference)" cmd/ortserve/internal/e2e/testdata/make_logprobs.py
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers

HERE = Path(__file__).parent
TINY = HERE / "../../../../../runtimes/huggingface/testdata"
MODELS = {
    "tiny-gpt2": TINY / "tiny/gpt2",
    "tiny-llama": TINY / "tiny/llama",
    "tiny-flan-t5": TINY / "seq2seq/flan-t5",
    "distilgpt2": "distilbert/distilgpt2",
    "flan-t5-small": "google/flan-t5-small",
}
PROMPTS = [
    "The old mill stood",
    "Translate to German: The house is wonderful.",
    "I love pizza 🍕 and",
    "é猫",
    # Longer than one chunk of prompt, on the tiny models.
    "The harbour master kept a ledger of every ship that came in, with its cargo and its captain. " * 4 + "He",
]
NEW_TOKENS = 12
TOP = 3


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 6) for value in values.tolist()]


def describe(model: Any, tokenizer: Any, prompt: str) -> dict[str, Any]:
    encoding = tokenizer(prompt, return_offsets_mapping=True)
    ids = torch.tensor([encoding["input_ids"]])
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=NEW_TOKENS,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    steps = torch.cat(output.logits).log_softmax(-1)
    generated = output.sequences[0, -len(steps) :]
    prefill: list[float | None] = [None] * ids.shape[1]
    prefill_best: list[float] = []
    if model.config.is_encoder_decoder:
        text = tokenizer.decode(generated, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    else:
        scores = model(ids).logits[0, :-1].log_softmax(-1)
        prefill[1:], prefill_best = rounded(scores.gather(1, ids[0, 1:, None])[:, 0]), rounded(scores.amax(-1))
        whole, start = (
            tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for tokens in (output.sequences[0], ids[0])
        )
        text = whole.removeprefix(start)
    top = steps.topk(TOP)
    return {
        "prompt": prompt,
        "prompt_ids": encoding["input_ids"],
        "byte_offsets": [[len(prompt[:end].encode()) for end in span] for span in encoding["offset_mapping"]],
        "prefill": prefill,
        "prefill_best": prefill_best,
        "text": text,
        "ids": generated.tolist(),
        "logprobs": rounded(steps.gather(1, generated[:, None])[:, 0]),
        "top_logprobs": [rounded(row) for row in top.values],
    }


def main() -> None:
    torch.set_grad_enabled(False)
    for name, source in MODELS.items():
        seq2seq = transformers.AutoConfig.from_pretrained(source).is_encoder_decoder
        auto = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        model = auto.from_pretrained(source, dtype=torch.float32).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        cases = [json.dumps(describe(model, tokenizer, prompt), ensure_ascii=False) for prompt in PROMPTS]
        (HERE / "logprobs" / f"{name}.json").write_text("[\n" + ",\n".join(cases) + "\n]\n")


if __name__ == "__main__":
    main()
