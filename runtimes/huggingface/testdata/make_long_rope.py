"""Writes transformers' searches on the tiny Phi-3 with a short context, which ends before, at or after a prompt.

"$(.ci/python reference)" runtimes/huggingface/testdata/make_long_rope.py
"""

import json
from typing import Any

import torch
import transformers
from make_searches import SEARCHES
from make_tiny import PROMPTS, TINY

SHORT_CONTEXT = 40


def generate(model: Any, ids: list[int], beams: int) -> dict[str, Any]:
    prompt = torch.tensor([ids])
    options = {"max_new_tokens": 40, "num_beams": beams, "eos_token_id": None}
    output = model.generate(
        prompt, attention_mask=torch.ones_like(prompt), output_logits=True, return_dict_in_generate=True, **options
    )
    scores = model.compute_transition_scores(output.sequences, output.logits, output.get("beam_indices"), True)
    tokens, logprobs = output.sequences[0, len(ids) :].tolist(), [round(score, 6) for score in scores[0].tolist()]
    return {"prompt_ids": ids, "beams": beams, "tokens": tokens, "logprobs": logprobs}


def main() -> None:
    config = json.loads((TINY / "phi3" / "config.json").read_text())
    config["original_max_position_embeddings"] = SHORT_CONTEXT
    config["rope_parameters"]["original_max_position_embeddings"] = SHORT_CONTEXT
    model = transformers.Phi3ForCausalLM.from_pretrained(
        TINY / "phi3", config=transformers.Phi3Config.from_dict(config), dtype=torch.float32
    )
    text = transformers.AutoTokenizer.from_pretrained(TINY / "phi3")(PROMPTS[-1]).input_ids
    lengths = [4, 34, SHORT_CONTEXT, SHORT_CONTEXT + 1, 100]
    cases = [generate(model, text[:length], beams) for length in lengths for beams in (1, 3)]
    lines = ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases)
    (SEARCHES / "long-rope.json").write_text(f"[\n{lines}\n]\n")


if __name__ == "__main__":
    main()
