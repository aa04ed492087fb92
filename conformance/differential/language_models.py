"""Cases in which sentence-transformers embeds or ranks with a language model, through its chat template."""

import tempfile
from pathlib import Path
from typing import Any

import transformers
from case import Case, write_settings
from chats import BRACKETED, TAGGED
from draw import BOTH, Draw, Options
from encoders import save_encoder
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.cross_encoder.modules import LogitScore
from sentence_transformers.sentence_transformer.modules import Transformer
from sentences import ALONE, FP32, prompt_options, prompt_parameters
from texts import text, texts

BY_ROLE = """{{ bos_token }}{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | join }}
Query: {{ (messages | selectattr('role', 'eq', 'query') | first).content }}
Document: {{ messages[-1].content | trim }}{{ eos_token }}{{ ' Relevant?' * (repeats | default(1)) }}"""
OF_PARTS = """{% for message in messages %}{% for part in message.content if part['type'] == 'text' %}
{{ message.role }}: {{ part.text }}{% endfor %}{% endfor %}{{ eos_token + 'So:' if add_generation_prompt }}"""


def transformer(draw: Draw, base: str, task: Any) -> Any:
    arguments = draw.some(
        add_generation_prompt=(0.4, BOTH), restore_suffix=(0.2, BOTH), enable_thinking=(0.2, BOTH), repeats=(0.2, [2])
    )
    options: Options = {"processing_kwargs": {"chat_template": arguments}} | draw.some(max_seq_length=(0.5, [24, 64]))
    return Transformer(base, transformer_task=task, **draw.note("Transformer", options))


def embeddings(draw: Draw, family: str, folder: Path) -> Case:
    """The folder has no file of the library's, which then takes its defaults."""
    template = draw.choice([None, TAGGED, BRACKETED, OF_PARTS])
    save_encoder(draw, family, folder, transformers.AutoModelForCausalLM, template)
    draw.note("tokenizer", {"chat_template": template})
    write_settings(folder, task="sentence-embeddings")
    model = SentenceTransformer(str(folder), **FP32)
    # A text that spells a control token is kept as text, where the library takes the token.
    inputs, prompt = texts(draw, [], long=draw.chance(0.3)), prompt_parameters(draw, {})
    return Case(
        {"text_inputs": inputs},
        prompt | {"truncate": True},
        model,
        lambda: model.encode(inputs, **prompt, **ALONE).flatten(),
        lambda outputs: outputs["embedding"],
    )


def ranking(draw: Draw, family: str, folder: Path) -> Case:
    with tempfile.TemporaryDirectory() as base:
        template = draw.choice([None, TAGGED, BY_ROLE, BY_ROLE, OF_PARTS])
        tokenizer = save_encoder(draw, family, Path(base), transformers.AutoModelForCausalLM, template)
        draw.note("tokenizer", {"chat_template": template})
        answers = draw.sample(range(len(tokenizer)), draw.choice([1, 2, 2]))
        draw.note("LogitScore", {"answers": answers})
        stack = [transformer(draw, base, "text-generation"), LogitScore(*answers)]
        saved = draw.note("CrossEncoder", prompt_options(draw, 0.5))
        CrossEncoder(modules=stack, device="cpu", **saved).save(str(folder), create_model_card=False)
    model = CrossEncoder(str(folder), **FP32)
    query, passages, prompt = text(draw), texts(draw, [], long=draw.chance(0.3)), prompt_parameters(draw, saved)
    return Case(
        {"query": [query], "texts": passages},
        prompt | {"truncate": True},
        model,
        lambda: model.predict([(query, passage) for passage in passages], **prompt, **ALONE),
        lambda outputs: outputs["score"],
    )
