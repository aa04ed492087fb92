"""Cases for the models that generate: from a text, from a chat, and from an encoder's source."""

import json
from pathlib import Path
from typing import Any

import chats
import checkpoints
import torch
import transformers
from case import Case, Outputs
from compare import OneOf
from configs import config_for
from draw import Draw, Options
from generation_options import file_and_request
from texts import texts
from tokenization import added_tokens, tokenizer_for

POSITIONS = 1024


def usual_tokens(model: Any, prompt: list[int]) -> list[int]:
    """What the model writes with no options, from the token that it continues."""
    ids = torch.tensor([prompt])
    written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=5, min_new_tokens=5)
    return list(written[0, -6:].tolist())


def log_probabilities(model: Any, prompt: list[int], sequence: list[int]) -> list[float]:
    """Those of each token of the sequence after its first, before any penalty."""
    ids = torch.tensor([sequence])
    if model.config.is_encoder_decoder:
        logits = model(torch.tensor([prompt]), decoder_input_ids=ids, use_cache=False).logits
    else:
        logits = model(ids, use_cache=False).logits
        # Under LongRoPE, the tokens that were picked while the sequence was short had other angles.
        short = model.config.original_max_position_embeddings if model.config.model_type == "phi3" else 0
        if len(prompt) <= short < len(sequence):
            logits[:, :short] = model(ids[:, :short], use_cache=False).logits
    return list(logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])[:, 0].tolist())


def new_text(tokenizer: Any, before: list[int], new: list[int], stops: list[str]) -> OneOf:
    def decode(ids: list[int]) -> str:
        return str(tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    # Decoded alone, as version 5's pipeline does it, a continuation loses its first space. Version 4's keeps it.
    forms = [decode(new), decode(before + new)[len(decode(before)) :]]
    # The library ends with the token that completes a stop string; ortserve ends with the string.
    return OneOf(forms + [form[: form.index(stop) + len(stop)] for form in forms for stop in stops if stop in form])


def finish_reason(sequence: list[int], start: int, text: OneOf, options: Options) -> OneOf:
    """The library gives none, so any that is true of its tokens will do."""
    limit = start + options["max_new_tokens"] if options["max_new_tokens"] else options["max_length"]
    ends = options["eos_token_id"]
    holds = {
        "length": len(sequence) == limit,
        "eos_token": sequence[-1] in (ends if isinstance(ends, list) else [ends]),
        "stop_sequence": any(stop in form for stop in options["stop_strings"] or [] for form in text.answers),
    }
    return OneOf([reason for reason, true in holds.items() if true])


def generate(model: Any, tokenizer: Any, prompt: list[int], options: Options) -> list[Options]:
    ids = torch.tensor([prompt])
    result = model.generate(
        ids, attention_mask=torch.ones_like(ids), tokenizer=tokenizer, return_dict_in_generate=True, **options
    )
    start = 1 if model.config.is_encoder_decoder else len(prompt)
    in_force = model.generation_config.to_dict() | options
    answers = []
    for row, sequence in enumerate(result.sequences.tolist()):
        if "beam_indices" in result:
            sequence = sequence[: start + int((result.beam_indices[row] >= 0).sum())]
        text = new_text(tokenizer, sequence[:start], sequence[start:], in_force["stop_strings"] or [])
        answers.append(
            {
                "prompt_tokens": len(prompt),
                "ids": " ".join(map(str, sequence[start:])),
                "logprobs": log_probabilities(model, prompt, sequence)[start - 1 :],
                "text": text,
                "finish_reason": finish_reason(sequence, start, text, in_force),
            }
        )
    return answers


def read(outputs: Outputs) -> list[Options]:
    answers = []
    for row, details in enumerate(outputs["details"]):
        tokens = json.loads(details)["logprobs"]
        answers.append(
            {
                "prompt_tokens": outputs["prompt_tokens"][row],
                "ids": " ".join(str(token["id"]) for token in tokens),
                "logprobs": [token["logprob"] for token in tokens],
                "text": outputs["generated_text"][row],
                "finish_reason": outputs["finish_reason"][row],
            }
        )
    return answers


def save_with_defaults(draw: Draw, folder: Path, model: Any, tokenizer: Any, defaults: Options) -> None:
    if draw.chance(0.06):
        # Older checkpoints have no generation_config.json, and these keys in config.json.
        checkpoints.save(draw, folder, model, tokenizer)
        (folder / "generation_config.json").unlink()
        checkpoints.edit_json(folder / "config.json", **draw.note("config", defaults))
    else:
        model.generation_config.update(**draw.note("generation_config", defaults))
        checkpoints.save(draw, folder, model, tokenizer)


def generation_case(draw: Draw, family: str, folder: Path, is_chat: bool = False) -> Case:
    tokenizer = tokenizer_for(draw, family, **draw.some(model_max_length=(0.6, [POSITIONS])))
    config = config_for(draw, family, tokenizer, POSITIONS, generates=True)
    auto_class = transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
    model = checkpoints.model_for(draw, auto_class, config)

    if is_chat:
        tokenizer.chat_template = chats.template(draw)
        messages, rendering, variables = chats.chat(draw, tokenizer.get_chat_template())
        inputs = {"messages": [json.dumps(messages)]}
        parameters = rendering | ({"chat_template_kwargs": variables} if variables else {})
        if "documents" in rendering:
            # Over V2, only JSON text keeps the order of an object's keys.
            parameters["documents"] = json.dumps(rendering["documents"])
    else:
        inputs = {"text_inputs": texts(draw, added_tokens(tokenizer), long=draw.chance(0.12))}
        rendering = draw.some(add_special_tokens=(0.05, [True, False]))
        parameters = rendering | ({} if config.is_encoder_decoder else {"return_full_text": False})

    def prompts(tokenizer: Any) -> list[list[int]]:
        if is_chat:
            return [tokenizer.apply_chat_template(messages, **rendering, **variables)["input_ids"]]
        return [tokenizer(text, **rendering).input_ids for text in inputs["text_inputs"]]

    longest = 1 if config.is_encoder_decoder else max(map(len, prompts(tokenizer)))
    defaults, options = file_and_request(draw, tokenizer, usual_tokens(model, prompts(tokenizer)[0]), longest)
    save_with_defaults(draw, folder, model, tokenizer, defaults)

    model = auto_class.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def answer() -> list[Options]:
        return [row for prompt in prompts(tokenizer) for row in generate(model, tokenizer, prompt, options)]

    return Case(inputs, parameters | options | {"details": True}, model, answer, read)
