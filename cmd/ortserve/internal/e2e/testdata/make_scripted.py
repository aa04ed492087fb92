"""Writes scripted/, a Llama of one layer whose weights are set by hand so that it acts out SCRIPT.

    "$(.ci/python reference)" cmd/ortserve/internal/e2e/testdata/make_scripted.py

Its attention finds the last of SCRIPT's cues that the context holds anywhere. Its feed-forward layer has one unit for
each pair of a cue and a token, which votes for the tokens that may follow. So it moves on to its next call only if a
tool's result reached the prompt, and it writes JSON only if a grammar forbids what it would rather say.
"""

import math
import shutil
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

FOLDER = Path(__file__).parent / "scripted"
START, END, TURN = "<|im_start|>", "<|im_end|>", "assistant\n"
THOUGHT = ["<think>", "\nLet me", " see.\n", "</think>", "\n\n"]
FORECAST = ['{"city": "', "Lisbon", '", "sky": "', "sunny"]


def call(name: str, *arguments: str) -> list[str]:
    return ["<tool_call>", "\n", '{"name": "', name, '", "arguments": ', *arguments, '"}}\n', "</tool_call>"]


# Each cue has its answers, token by token, and the model prefers the earlier ones. No answer has a token twice.
SCRIPT = {
    START: [["Good", " day", " to you."]],
    "find_home": [call("find_home", '{"person": "', "Ada")],
    "Lisbon": [call("read_sky", '{"city": "', "Lisbon")],
    "sunny": [
        ["Ada needs", " no umbrella."],
        [*FORECAST, '"}'],
        # Frameworks also get structured output by forcing a call, to a tool with one of these names.
        call("Forecast", *FORECAST),
        call("final_result", *FORECAST),
        call("json_tool_call", *FORECAST),
    ],
    "Fill in": [call("Forecast", *FORECAST)],
}

TEMPLATE = """\
{%- if tools %}
    {{- '<|im_start|>system\\nYou may call these functions:\\n<tools>\\n' }}
    {%- for tool in tools %}
        {{- (tool | tojson) + '\\n' }}
    {%- endfor %}
    {{- '</tools>\\nWrite a call as\\n<tool_call>\\n{"name": NAME, "arguments": OBJECT}\\n</tool_call><|im_end|>\\n' }}
{%- endif %}
{%- for message in messages %}
    {%- if message.role not in ['system', 'user', 'assistant', 'tool'] %}
        {{- raise_exception('unknown role ' + message.role) }}
    {%- elif message.role == 'tool' and not (loop.previtem.tool_calls or loop.previtem.role == 'tool') %}
        {{- raise_exception('a result must follow its call') }}
    {%- endif %}
    {{- '<|im_start|>' + message.role + '\\n' }}
    {%- if message.reasoning_content %}
        {{- '<think>\\n' + message.reasoning_content + '\\n</think>\\n\\n' }}
    {%- endif %}
    {{- message.content }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- (call.function.arguments | tojson) + '}\\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is false %}
        {{- '<think>\\n\\n</think>\\n\\n' }}
    {%- endif %}
{%- endif %}
"""

HEAD = 16
# This is in every embedding, and so much larger than the rest that a norm scales all tokens alike.
CONSTANT = 64.0
# Cues differ by this in attention's scores, and preferences in the logits, which leaves sampling no choice.
MARGIN = 32.0


def successors(answers: list[list[str]]) -> dict[str, list[str]]:
    """The tokens that may follow each one, best first. A grammar may rule out the thought, or the space after it."""
    following: dict[str, list[str]] = {}
    for opening in ([TURN, *THOUGHT], [TURN], ["</think>"]):
        for answer in answers:
            for token, successor in pairwise([*opening, *answer, END]):
                if successor not in following.setdefault(token, []):
                    following[token].append(successor)
    return following


def make_tokenizer(words: list[str]) -> Any:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: i for i, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([START, END])
    tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words if word not in (START, END, "\n")])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token=END, chat_template=TEMPLATE)


def make_model(tokenizer: Any, words: list[str], units: list[tuple[str, str, list[str]]]) -> Any:
    # The hidden state has the constant, the token that was read, the cue, and the votes for the next token.
    read = {word: 1 + i for i, word in enumerate(words)}
    cued = {cue: 1 + len(words) + i for i, cue in enumerate(SCRIPT)}
    voted = {word: 1 + len(words) + len(SCRIPT) + i for i, word in enumerate(words)}
    width = math.ceil((max(voted.values()) + 1) / HEAD) * HEAD
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=width,
        intermediate_size=math.ceil(len(units) / HEAD) * HEAD,
        num_hidden_layers=1,
        num_attention_heads=1,
        head_dim=HEAD,
        max_position_embeddings=8192,
        # The last dimension of a head then hardly turns, so a cue counts the same wherever it is.
        rope_parameters={"rope_type": "default", "rope_theta": 1e9},
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_(CONSTANT / math.sqrt(width) if "norm" in name else 0)
    embedding, attention, mlp = model.model.embed_tokens, model.model.layers[0].self_attn, model.model.layers[0].mlp

    embedding.weight[:, 0] = CONSTANT
    for word in words:
        (token,) = tokenizer.encode(word)
        embedding.weight[token, read[word]] = 1
        model.lm_head.weight[token, voted[word]] = MARGIN
    # Off its script, the model ends as soon as it may.
    model.lm_head.weight[tokenizer.eos_token_id, 0] = MARGIN / CONSTANT / 2

    attention.q_proj.weight[-1, 0] = math.sqrt(HEAD) / CONSTANT
    for rank, cue in enumerate(SCRIPT):
        attention.k_proj.weight[-1, read[cue]] = MARGIN * (rank + 1)
        attention.v_proj.weight[rank, read[cue]] = attention.o_proj.weight[cued[cue], rank] = 1

    for unit, (cue, token, following) in enumerate(units):
        mlp.gate_proj.weight[unit, read[token]], mlp.up_proj.weight[unit, cued[cue]] = MARGIN, 1 / MARGIN
        for votes, successor in enumerate(reversed(following), start=2):
            mlp.down_proj.weight[voted[successor], unit] = votes
    return model


def check_with_transformers() -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(FOLDER)
    model = transformers.AutoModelForCausalLM.from_pretrained(FOLDER, dtype=torch.float32)
    cues = list(SCRIPT)
    for rank, cue in enumerate(cues):
        chat = [{"role": "user", "content": " ".join(reversed(cues[: rank + 1])) + " and so on" * 200}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        reply = model.generate(**prompt, max_new_tokens=32, do_sample=True)[0, prompt["input_ids"].shape[1] :]
        assert tokenizer.decode(reply) == "".join([*THOUGHT, *SCRIPT[cue][0], END]), tokenizer.decode(reply)


def main() -> None:
    units = [(cue, *entry) for cue, answers in SCRIPT.items() for entry in successors(answers).items()]
    words = list(dict.fromkeys(word for cue, token, following in units for word in (cue, token, *following)))
    tokenizer = make_tokenizer(words)
    shutil.rmtree(FOLDER, ignore_errors=True)
    tokenizer.save_pretrained(FOLDER)
    make_model(tokenizer, words, units).to(torch.bfloat16).save_pretrained(FOLDER)
    check_with_transformers()


if __name__ == "__main__":
    main()
