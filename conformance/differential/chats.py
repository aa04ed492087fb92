"""Draws chat templates, chats, and the options of apply_chat_template."""

from typing import Any

from draw import Draw, Options
from texts import text

TAGGED = """
{%- for message in messages %}
    {%- if loop.first and message.role != 'system' %}{{ '<|im_start|>system\\nBe brief.' + eos_token }}{% endif %}
    {{- '<|im_start|>' + message['role'] + '\\n' + message['content'] + eos_token + '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is defined and not enable_thinking %}{{ '<think></think>' }}{% endif %}
{%- endif %}"""
BRACKETED = """{{ bos_token }}
{% set state = namespace(system='') %}
{% for message in messages %}
  {% if message.role == 'system' %}
    {% set state.system = message.content | trim ~ '\\n\\n' %}
  {% elif message.role == 'user' %}
[INST] {{ state.system if loop.index0 < 2 }}{{ message.content.strip() }} [/INST]
  {% else %}
{% generation %} {{ message.content }}{% endgeneration %}{{ eos_token }}
  {% endif %}
{% endfor %}"""
HEADED = """
{{- bos_token | default('', true) }}{{ persona | default('helper') | upper }}
{% for document in documents or [] %}{{ loop.index }}. {{ document | tojson }}
{% endfor %}
{%- for message in messages | rejectattr('role', 'equalto', 'system') %}
### {{ message.role | capitalize }}{{ pad_token }}: {{ message.content.split('</think>')[-1].lstrip('\\n') }}
{% endfor %}
{{- '### Assistant:' if add_generation_prompt else unk_token }}"""


def template(draw: Draw) -> str | dict[str, str]:
    default, other = draw.sample([TAGGED, BRACKETED, HEADED], 2)
    return default if draw.chance(0.85) else {"default": default, "tool_use": other}


def chat(draw: Draw, template: str) -> tuple[list[dict[str, Any]], Options, Options]:
    """Messages, the options for rendering them, and the template's own variables."""
    roles = ["system"] * draw.randint(0, 1) + ["user", "assistant"] * draw.randint(0, 1) + ["user"]
    options: Options = {"add_generation_prompt": draw.chance(0.9)}
    if draw.chance(0.15):
        roles.append("assistant")
        options = {"add_generation_prompt": False, "continue_final_message": True}
    # Few callers send documents to a template that cannot show them.
    share = 0.5 if "documents" in template else 0.03
    options |= draw.some(documents=(share, [[{"text": "Zoë <b>&</b> 猫", "title": "Mills"}]]))
    variables = draw.some(enable_thinking=(0.3, [True, False]), persona=(0.2, ["miller", "straße"]))
    return [{"role": role, "content": text(draw)} for role in roles], options, variables
