"""Stores what transformers generates in fp32 on real models: greedily, with beams, and with rarer options.

"$(.ci/python reference)" cmd/ortserve/internal/e2e/testdata/make_generations.py [options|greedy|beams]
"""

import json
import sys
from pathlib import Path
from typing import Any

import torch
import transformers

MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
NEW_TOKENS = 64
# Two logits this close are a tie, which either side may win.
TIE = 1e-4

HARBOUR = (
    "The harbour master kept a ledger of every ship that came in, with its cargo, its captain and the state of the "
    "tide. In the winter of that year the entries grew short, and on some days there were none at all. "
)
PROMPTS = [
    "The old mill stood",
    "Tell me a joke:",
    "A",
    "def fibonacci(n):\n    ",
    "Q: What is the capital of Australia?\nA:",
    "1, 1, 2, 3, 5, 8,",
    "Es war einmal ein König, der hatte",
    "東京は日本の",
    "I love pizza 🍕 and",
    "   leading spaces, and a trailing one ",
    "SELECT name, COUNT(*) FROM users WHERE",
    '{"name": "widget", "price":',
    "Dear Sir or Madam,\n\nI am writing to",
    "<|im_start|>user\nName three rivers.<|im_end|>\n<|im_start|>assistant\n",
    "The mitochondrion is an organelle that",
    "Привет! Как у тебя",
    "It's 3:45 p.m.; the train (platform 9¾) hasn't",
    "Ingredients:\n- 2 eggs\n- 100 g flour\n-",
    HARBOUR * 2,
    HARBOUR * 8 + "Then, one morning,",
]
# Each prompt runs plain, and once more with one of these.
MIXED: list[dict[str, Any]] = [
    {"repetition_penalty": 1.3},
    {"no_repeat_ngram_size": 3},
    {"min_new_tokens": 40, "max_new_tokens": 48},
    {"eos_token_id": [13, 30]},
    {"max_new_tokens": 17, "repetition_penalty": 1.1, "no_repeat_ngram_size": 2},
]
INSTRUCTIONS = ["translate English to German: ", "summarize: ", "Answer the question. ", ""]
ARTICLES = [
    "The town's only bridge will close for nine months from March, the council said on Tuesday, after engineers found "
    "corrosion in four of its twelve main cables. Drivers face a detour of 23 miles, and a foot ferry will run every "
    "twenty minutes from six in the morning. Shopkeepers on the east bank, who take most of their trade from across "
    "the river, have asked for their business rates to be waived. The repair is expected to cost 14 million pounds, "
    "about twice the estimate made three years ago, when the work was put off to pay for a new school. The council "
    "leader said that there was no danger to the public, but that lorries would be banned from next week. A public "
    "meeting will be held at the corn exchange on Friday.",
    "Astronomers have found a planet slightly larger than Earth circling a red dwarf 40 light years away. It completes "
    "an orbit every 13 days, yet its star is so faint that the surface may be cool enough for liquid water. The team "
    "noticed regular dips in the star's light in data from a space telescope, and confirmed the planet's mass with an "
    "instrument in Chile. They do not yet know whether it has an atmosphere: red dwarfs often flare, which can strip "
    "the air from close planets, although this one appears unusually calm. Observations planned for next spring "
    "should detect carbon dioxide if any is there. It is the nearest temperate planet known to pass in front of a "
    "quiet star, which makes it one of the few whose air can be studied with today's telescopes.",
]


def generate(model: Any, tokenizer: Any, prompt: str, parameters: dict[str, Any]) -> dict[str, Any]:
    inputs = tokenizer(prompt, return_tensors="pt")
    output = model.generate(
        **inputs, **parameters, do_sample=False, output_scores=True, return_dict_in_generate=True, pad_token_id=0
    )
    length = inputs.input_ids.shape[1]
    best = torch.cat(output.scores).topk(2)
    gaps = best.values[:, 0] - best.values[:, 1]

    def decode(ids: torch.Tensor) -> str:
        return str(tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    return {
        "prompt": prompt,
        "parameters": parameters,
        "tokens": output.sequences[0, length:].tolist(),
        "text": decode(output.sequences[0])[len(decode(inputs.input_ids[0])) :],
        "ties": {step: int(best.indices[step, 1]) for step in range(len(gaps)) if gaps[step] <= TIE},
    }


def search(model: Any, tokenizer: Any, prompt: str, parameters: dict[str, Any]) -> dict[str, Any]:
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = model.generate(**inputs, **parameters, do_sample=False, tokenizer=tokenizer)[0]
    start = 1 if model.config.is_encoder_decoder else inputs.input_ids.shape[1]
    before, after = (
        tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        for ids in (tokens[:start], tokens)
    )
    return {"prompt": prompt, "parameters": parameters, "tokens": tokens[start:].tolist(), "text": after[len(before) :]}


def load(name: str) -> tuple[Any, Any]:
    is_seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    loader = transformers.AutoModelForSeq2SeqLM if is_seq2seq else transformers.AutoModelForCausalLM
    return loader.from_pretrained(name, dtype=torch.float32), transformers.AutoTokenizer.from_pretrained(name)


def store(kind: str, name: str, cases: list[dict[str, Any]]) -> None:
    path = Path(__file__).parent / kind / f"{name.split('/')[1]}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text("[\n" + ",\n".join(json.dumps(case, separators=(",", ":")) for case in cases) + "\n]\n")


def store_greedy() -> None:
    for name in MODELS:
        model, tokenizer = load(name)
        plain = {"max_new_tokens": NEW_TOKENS}
        cases = [generate(model, tokenizer, prompt, plain) for prompt in PROMPTS]
        cases += [generate(model, tokenizer, text, plain | MIXED[i % len(MIXED)]) for i, text in enumerate(PROMPTS)]
        store("generations", name, cases)


def store_beams() -> None:
    instructed = [INSTRUCTIONS[i % len(INSTRUCTIONS)] + prompt for i, prompt in enumerate(PROMPTS)]
    for name, prompts, widths in [
        ("google/flan-t5-small", instructed, [1, 2, 4]),
        ("google-t5/t5-small", instructed, [1, 2, 4]),
        ("distilbert/distilgpt2", PROMPTS, [2, 4]),
    ]:
        model, tokenizer = load(name)
        options = [{"max_new_tokens": 32, "num_beams": width} for width in widths]
        store("searches", name, [search(model, tokenizer, prompt, o) for prompt in prompts for o in options])
    model, tokenizer = load("facebook/bart-large-cnn")
    store("searches", "facebook/bart-large-cnn", [search(model, tokenizer, article, {}) for article in ARTICLES])


def store_options() -> None:
    house, mill = "translate English to German: The house is wonderful.", "The old mill stood"
    on_t5: list[dict[str, Any]] = [
        {"bad_words_ids": [[0, 644]]},
        {"bad_words_ids": [[0, 644]], "num_beams": 3},
        {"begin_suppress_tokens": [644]},
        {"renormalize_logits": True, "num_beams": 3, "suppress_tokens": [644, 4598]},
        {"stop_strings": ["Haus"], "num_beams": 3},
    ]
    turn = "<|im_start|>user\nHi<|im_end|>\n"
    cases: list[tuple[str, str, list[dict[str, Any]]]] = [
        ("google-t5/t5-small", house, on_t5),
        ("distilbert/distilgpt2", mill, [{"stop_strings": [" the"], "min_new_tokens": 5}]),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", turn, [{"stop_strings": ["<|im_start|>assistant"]}]),
    ]
    for name, prompt, options in cases:
        model, tokenizer = load(name)
        store("options", name, [search(model, tokenizer, prompt, o | {"max_new_tokens": 12}) for o in options])


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["options", "greedy", "beams"]:
        {"options": store_options, "greedy": store_greedy, "beams": store_beams}[kind]()
