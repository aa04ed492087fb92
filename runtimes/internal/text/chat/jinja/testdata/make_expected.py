"""Writes expected.json: what transformers makes of each template below.

"$(.ci/python reference)" runtimes/internal/text/chat/jinja/testdata/make_expected.py
"""

# A template is one line.
# ruff: noqa: E501

import json
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import _compile_jinja_template

VARIABLES = r"""{
  "text": " Añil <b>😀</b> it's\t\"so\"\n\nnext line\u001f",
  "nothing": null,
  "numbers": [3, 1, 2.5, 1.0, 1e21, 0.00001, -7],
  "huge": 123456789012345678901234567890,
  "schema": {"type": "object", "items": {}, "b": [], "a": [true, null, {"z": 1, "é": "\u0001\u007f"}]},
  "people": [
    {"name": "bo", "age": 30, "pet": {"kind": "cat"}},
    {"name": "Al", "age": 4, "pet": {"kind": "dog"}},
    {"name": "Cy", "age": 30, "pet": null, "admin": true}
  ]
}"""

WHITESPACE = [
    "a\n  {% if true %}\n  b\n  {% endif %}\nc\n",
    "  {% if true %}x{% endif %}  {% if true %}y{% endif %}\n\n",
    "a \n {%- if true -%} \n b \n {%- endif -%} \n c",
    "a\n  {%+ if true +%}\nb{% endif %}\r\nc\r\nd",
    "a\n  {{ 1 }}\n  {{- 2 -}}\n  3\n\t{# note #}\nb {#- note -#} c",
    "{% if true %}\n\t{% if true %}\nx{% endif %}{% endif %}",
    "a\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{{ '}} %}' }}{{ {'a': {'b': 1}} }}{ {{ 'x' }} }{# ' #}",
    "<\n  {% generation %}\n  said\n  {% endgeneration %}\n>",
]

STATEMENTS = [
    "{% for n in [0, 1, 2] %}{% if n == 0 %}a{% elif n == 1 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for p in people if p.age > 5 %}{{ loop.index }}/{{ loop.length }} {{ loop.revindex0 }} {{ loop.last }};{% endfor %}",
    "{% for n in 'añb' %}{{ loop.previtem }}{{ n }}{{ loop.nextitem }}{{ loop.cycle('-', '+') }}{% endfor %}",
    "{% for p in people|sort(attribute='age') %}{{ loop.changed(p.age) }}{% endfor %}",
    "{% for n in missing %}x{% else %}empty{% endfor %}",
    "{% for n in range(9) %}{% if n is odd %}{% continue %}{% elif n > 4 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for k, (a, b) in [('x', (1, 2))] %}{{ k }}{{ a }}{{ b }}{% endfor %}{% for k in schema %}{{ k }}{% endfor %}",
    "{% for n in [1, [2, [3]]] recursive %}{{ loop(n) if n is iterable else n ~ '@' ~ loop.depth }} {% endfor %}",
    "{% set x = 1 %}{% for n in [1, 2] %}{{ x }}{% set x = 5 %}{{ x }}{% endfor %}{{ x }}",
    "{% set ns = namespace(items=[], n=0) %}{% for p in people %}{% set ns.items = ns.items + [p.name] %}{% endfor %}{{ ns.items }}",
    "{% set a, b = 1, 2 %}{% set c %} {{ a }}{{ b }} {% endset %}{% set d | trim | upper %} x {% endset %}[{{ c }}{{ d }}]",
    "{% with a = 1, b = 2 %}{{ a + b }}{% endwith %}{{ a }}{% filter upper %}loud{% endfilter %}",
    "{% macro m(a, b=a + 1, c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ m(1, c=3) }} {{ m(*[4, 5], **{'c': 6}) }}",
    "{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{{ later }}{% endmacro %}{% set later = '.' %}{{ m(3) }}",
    "{% macro m() %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, z=2, a=3) }}",
    "{% macro box() %}[{{ caller(7) }}]{% endmacro %}{% call(n) box() %}in {{ n }}{% endcall %}",
]

EXPRESSIONS = r"""
text, [text], nothing, numbers, huge, schema, (1,), (), missing
'a\n\'\u00e9\x41\d' "b", ['\\', '\u200b']
1 + 2 * 3 ** 2, -2 ** 2, 7 // -2, 7 % -2, 7 / 2, 7.5 // 2, 2 ** -1, true + 1, 1_000, 1e3
'ab' * 2 ~ 1 ~ none ~ missing, 2 * [1], (1,) + (2,), 'x' * -1
1 < 2 < 2, 1 == 1.0, [1, 2] < [1, 3], 'a' >= 'a', (1,) == [1], {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == none
'il' in text, 'a' in schema, 4 not in numbers, 1 in missing, not 1 in [2]
0 or '' or 'c', 1 and [] and 2, 'y' if numbers else 'n', ('y' if false) is undefined
text[1], text[-3:], text[::-1], text[2:9:3], numbers[1:], numbers[:-5], numbers[5:1:-2], numbers[9] is defined, people.0.name
schema.items is callable, schema['items'], schema.type, people[0]['get'] is defined, nothing.x is defined, text.role is defined
schema.get('x'), schema.get('x', 1), schema.keys()|list, people[0].values()|list, people[0].items()|list
numbers.index(2.5), numbers.count(1), {1: 'a', none: 2}, {1: 'a'}[1], dict({'a': 1}, b=2), dict([('k', 1)])
text.strip(), text.lstrip(' A'), text.rstrip(), 'xxaxx'.strip('x')
text.split(), text.split(' ', 1), 'a,b,,c'.split(','), ' a b c '.split(none, 1), 'a::b::c'.rsplit('::', 1), 'a\r\nb\n'.splitlines()
text.startswith((' A', 'z')), text.endswith('x'), 'abc'.startswith('b', 1), 'ñab'.find('b'), 'abab'.rfind('a'), 'abab'.find('a', 1)
'aaa'.count('a'), 'ab'.removeprefix('a'), 'ab'.removesuffix('b'), 'a=b=c'.partition('='), 'ab'.partition('=')
"it's a_b".title(), 'éA b'.capitalize(), 'É'.lower(), 'é'.upper(), '12'.isdigit(), ''.isalpha(), 'a1'.isalnum(), ' '.isspace()
'aaa'.replace('a', 'bb', 2), 'ab'.replace('', '-'), '-'.join(['a', 'b'])
'{} {{}} {}'.format(1, 'a'), '{1}{0}{k}'.format('a', 'b', k=none), '%s %03d %.2f %% %r' % ('a', 7, 2.5, 'b'), '%(k)s'|format(k=1)
schema|tojson, text|tojson, numbers|tojson, huge|tojson, {1: none}|tojson
schema|tojson(indent=2), schema|tojson(sort_keys=true, separators=(',', ':')), text|tojson(ensure_ascii=true), [[]]|tojson(indent=0)
text|length, schema|count, missing|length, text|trim, nothing|trim, 1.0|string, "it's a-b"|title, 'aB'|capitalize, text|e|string|list|join
missing|default('d'), ''|d('d'), ''|default('d', true), nothing|default('d')
'12'|int, '2.7'|int, 'x'|int(5), 2.9|int, '2.5'|float, nothing|float, -3|abs, 2.5|round, 2.675|round(2), 2.1|round(0, 'ceil'), 1250|round(-2)
'a\n\nb\n'|indent, 'a\n\nb'|indent(2, true, true), 'a\nb'|indent('> ')
numbers|first, numbers|last, []|first is defined, numbers|reverse|list, 'ab'|reverse, numbers|sort, numbers|min, numbers|max, [1, 2]|sum
people|join(', ', attribute='name'), people|sort(attribute='age', reverse=true)|map(attribute='name')|list, ['a', 'A', 'b']|unique|list
people|map(attribute='name')|sort, people|map(attribute='admin', default=false)|list, ['a']|map('replace', 'a', 'b')|list
people|selectattr('age', 'equalto', 30)|rejectattr('admin')|map(attribute='pet.kind')|list, numbers|select('>', 2)|list, [0, 1]|reject|list
people|selectattr('name', 'in', ['Al'])|list|length, 'truthy' if []|select else 'falsy', nothing|map('upper')|list
schema|dictsort|map('first')|list, {'a': 2, 'B': 1}|dictsort(by='value'), people[0]|items|first, missing|items|list
1 is number, true is integer, 1.0 is float, true is boolean, 1 is true, schema is mapping, text is sequence, nothing is iterable
missing is iterable, 4 is even, 9 is divisibleby 3, 'a' is lower, 'a' is not upper, 0 is sameas false, 1 is in [1], nothing is none
3 ** 39, (-1) ** 1001, 1 % 0.1, 1 // 0.1, -1 % 0.75, 6.0 % -3, (1, 2) * 2, '\0\12\101\1011\8'
'9007199254740993'|int, ' -007 '|int, huge|int, huge|string|int, huge|float, 1e20|int, 'nan'|int
'straße ŉ'|upper, 'İ ΟΔΟΣ'|lower, 'a\r\nb\nc'.splitlines(true), '%5r|' % 'a'
range(3)|list, range(5, 0, -2)|list, range(0)|list, strftime_now('%% %Y')|length
""".strip().splitlines()

FAILURES = [
    "{{ raise_exception('no') }}",
    "{{ 'a' + nothing }}",
    "{{ 'a' + missing }}",
    "{{ 'a' + [1] }}",
    "{{ missing.key }}",
    "{{ missing() }}",
    "{{ missing|tojson }}",
    "{{ nothing|length }}",
    "{{ 'a' in nothing }}",
    "{{ 1 < 'a' }}",
    "{{ 1 // 0 }}",
    "{{ 0 ** -1 }}",
    "{{ '%s' % (1, 2) }}",
    r"{{ '\x4' }}",
    "{{ numbers[::0] }}",
    "{{ numbers.append(1) }}",
    "{{ schema.pop('a') }}",
    "{{ text.missing() }}",
    "{{ text|missing }}",
    "{{ text is missing }}",
    "{{ range(100001) }}",
    "{% for x in nothing %}{% endfor %}",
    "{% set schema.a = 1 %}",
    "{% set a, b = [1] %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(b=2) }}",
    "{% include '/etc/hostname' %}",
    "{% break %}",
    "{% if true %}",
    "{% endif %}",
    "{{ 1 + }}",
    "{{ 'open }}",
    "{{ (1 }}",
    "{# open",
]


def render(template: str) -> dict[str, Any]:
    try:
        return {"template": template, "text": _compile_jinja_template(template).render(**json.loads(VARIABLES))}
    except Exception as error:
        assert template in FAILURES, (template, error)
        return {"template": template, "error": str(error)}


def main() -> None:
    shown = [f"{{% for value in ({line}) %}}{{{{ value }}}}|{{% endfor %}}" for line in EXPRESSIONS]
    cases = [render(template) for template in WHITESPACE + STATEMENTS + shown + FAILURES]
    assert sum("error" in case for case in cases) == len(FAILURES)
    text = json.dumps({"variables": VARIABLES, "cases": cases}, indent=1, ensure_ascii=False)
    Path(__file__).with_name("expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
