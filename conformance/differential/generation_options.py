"""Draws the keys of GenerationConfig, and shares them out between the model's files and the request."""

from typing import Any

from draw import BOTH, Draw, Options


def steering(draw: Draw, usual: list[int], vocabulary: int) -> Options:
    """Options that change the logits. Their tokens come from the model's usual output, so that they bite."""
    at = draw.randrange(len(usual) - 1)
    token, pair, other = usual[at + 1], usual[at : at + 2], draw.randrange(vocabulary)
    return draw.some(
        repetition_penalty=(0.25, [0.8, 1.2, 2.0]),
        no_repeat_ngram_size=(0.2, [1, 2, 3]),
        min_new_tokens=(0.12, [2, 4]),
        min_length=(0.08, [3, 5]),
        eos_token_id=(0.35, [token, [other, token]]),
        bad_words_ids=(0.12, [[[token]], [pair], [usual[:2], [other]]]),
        suppress_tokens=(0.08, [[token], [usual[1], other]]),
        begin_suppress_tokens=(0.06, [[usual[1]], [token, other]]),
        sequence_bias=(0.06, [[[[token], -4.0]], [[pair, -6.0], [[other], 3.0]]]),
        forced_bos_token_id=(0.08, [other]),
        forced_eos_token_id=(0.06, [other]),
        renormalize_logits=(0.06, BOTH),
        remove_invalid_values=(0.02, BOTH),
        exponential_decay_length_penalty=(0.02, [[2, 1.5]]),
        encoder_repetition_penalty=(0.02, [1.5]),
        encoder_no_repeat_ngram_size=(0.02, [1, 2]),
        guidance_scale=(0.005, [1.0, 1.5]),
    )


def beams(draw: Draw) -> Options:
    return {"num_beams": draw.randint(2, 4)} | draw.some(
        length_penalty=(0.5, [-1.0, 0.0, 0.6, 2.0]),
        early_stopping=(0.5, [True, False, "never"]),
        num_return_sequences=(0.3, [2]),
    )


def stop_strings(draw: Draw, tokenizer: Any, usual: list[int]) -> Options:
    at = draw.randrange(1, len(usual))
    stop = tokenizer.decode(usual[at : at + 2], skip_special_tokens=True)[: draw.randint(2, 6)]
    return {"stop_strings": [stop]} if stop.strip() and "\ufffd" not in stop else {}


def only_in_files(draw: Draw) -> Options:
    """Keys that leave a greedy answer as it is."""
    options = draw.some(
        use_cache=(0.05, BOTH),
        cache_implementation=(0.02, ["dynamic", "static"]),
        return_dict_in_generate=(0.02, [True]),
        max_time=(0.02, [600.0]),
        prefill_chunk_size=(0.01, [512]),
    )
    if draw.chance(0.2):
        options |= {"do_sample": True} | draw.some(
            temperature=(0.8, [0.6, 1.3]),
            top_k=(0.5, [0, 20]),
            top_p=(0.6, [0.8, 0.95]),
            min_p=(0.1, [0.05]),
            typical_p=(0.05, [0.9]),
            top_h=(0.03, [0.5]),
            epsilon_cutoff=(0.03, [3e-4]),
            eta_cutoff=(0.03, [3e-4]),
        )
    return options


def file_and_request(draw: Draw, tokenizer: Any, usual: list[int], prompt_tokens: int) -> tuple[Options, Options]:
    """Options for generation_config.json and for the request. Usual starts with the prompt's last token."""
    options = steering(draw, usual, len(tokenizer))
    if draw.chance(0.35):
        options |= beams(draw)
    elif draw.chance(0.15):
        options |= stop_strings(draw, tokenizer, usual)
    new_tokens = draw.randint(5, 12)
    options |= {"max_new_tokens": new_tokens} if draw.chance(0.85) else {"max_length": prompt_tokens + new_tokens}

    in_file = only_in_files(draw)
    in_request: Options = {}
    for key, value in options.items():
        (in_file if draw.chance(0.5) else in_request)[key] = value
    # The library saves no file that has options for beams and a single beam.
    if "num_beams" in in_request and in_file.keys() & {"length_penalty", "early_stopping", "num_return_sequences"}:
        in_file["num_beams"] = 2
    if in_file.get("do_sample"):
        in_request["do_sample"] = False
    if draw.chance(0.1):
        in_request |= draw.some(repetition_penalty=(0.5, [1.0, 1.4]), no_repeat_ngram_size=(0.5, [0, 2]))
    return in_file, in_request
