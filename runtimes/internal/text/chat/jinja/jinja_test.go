package jinja

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// expectation is written by testdata/make_expected.py.
type expectation struct{ Template, Text, Error string }

func readExpected(t testing.TB) (variables map[string]any, cases []expectation) {
	data, err := os.ReadFile("testdata/expected.json")
	require.NoError(t, err)
	var file struct {
		Variables string
		Cases     []expectation
	}
	require.NoError(t, json.Unmarshal(data, &file))
	parsed, err := jsontree.Parser{}.Tree([]byte(file.Variables))
	require.NoError(t, err)
	variables = map[string]any{}
	for name, value := range ValueOf(parsed).(*Dict).all {
		variables[name.(string)] = value
	}
	return variables, file.Cases
}

func render(ctx context.Context, source string, variables map[string]any) (string, error) {
	template, err := Compile(source)
	if err != nil {
		return "", err
	}
	return template.Render(ctx, variables, 0)
}

func TestRendersAsTransformersDoes(t *testing.T) {
	variables, cases := readExpected(t)
	for _, c := range cases {
		text, err := render(t.Context(), c.Template, variables)
		if c.Error != "" {
			assert.Error(t, err, "%s\nPython says: %s", c.Template, c.Error)
		} else if assert.NoError(t, err, c.Template) {
			assert.Equal(t, c.Text, text, c.Template)
		}
	}
}

func TestRunawayTemplatesFail(t *testing.T) {
	const (
		steps, depth, memory, text = "it takes more than", "levels deep", "bytes of memory", "a text of more than"
		repeatedly                 = "{% set ns = namespace(v='x', l=[1]) %}{% for i in range(5000) %}"
	)
	for _, c := range []struct{ want, source string }{
		{depth, "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"},
		{depth, "{% macro m(a=m()) %}{% endmacro %}{{ m() }}"},
		{depth, "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"},
		{depth, repeatedly + "{% set ns.l = [ns.l] %}{% endfor %}{{ ns.l | tojson }}"},
		{depth, "{{ " + strings.Repeat("(", 10_000) + strings.Repeat(")", 10_000) + " }}"},
		{depth, "{{ " + strings.Repeat("not ", 10_000) + " }}"},
		{depth, "{{ 1" + strings.Repeat("+1", 10_000) + " }}"},
		{depth, strings.Repeat("{% if x %}", 10_000)},
		{steps, "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"},
		{steps, "{% set s = 'x' * 999999 %}{% for i in range(99999) %}{{ s.count('y') }}{% endfor %}"},
		{steps, "{% set pairs = [(1, 2)] * 999999 %}{% for i in range(200) %}{% set d = dict(pairs) %}{% endfor %}"},
		{text, "{% for i in range(99999) %}{{ 'x' * 1000 }}{% endfor %}"},
		{text, repeatedly + "{% set ns.v = ns.v ~ ns.v %}{% endfor %}"},
		{text, repeatedly + "{% set ns.v = ns.v.replace('x', 'xxx') %}{% endfor %}"},
		{text, repeatedly + "{% set ns.l = [ns.l, ns.l] if i < 99 else ns.l %}{% endfor %}{{ ns.l }}"},
		{text, "{{ 'x' * 10 ** 18 }}"},
		{text, "{{ range(99999) | join('x' * 99999) }}"},
		{text, "{{ [[[1]]] | tojson(indent=10 ** 12) }}"},
		{text, "{{ ('\n' * 9999) | indent(9999, blank=true) }}"},
		{memory, repeatedly + "{% set ns.l = ns.l + ns.l %}{% endfor %}"},
		{memory, repeatedly + "{% set ns.l = [ns.l, 'x' * 999999 ~ i] %}{% endfor %}"},
		{memory, "{{ [1] * 10 ** 18 }}"},
		{"not UTF-8", "{{ '\xff\xff' | tojson(ensure_ascii=true) }}"},
		{"64 bits", "{{ 9 ** 9 ** 9 }}"},
		{"the limit is", strings.Repeat("x", maxSourceBytes+1)},
	} {
		_, err := render(t.Context(), c.source, nil)
		assert.ErrorContains(t, err, c.want, "%.100s", c.source)
	}
}

func TestRenderEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := render(ctx, "{{ 1 }}", nil)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestErrorsGiveTheLine(t *testing.T) {
	_, err := render(t.Context(), "a\n{% if true %}\n{{ missing.key }}{% endif %}", nil)
	assert.Equal(t, &Error{Line: 3, Message: `"missing" is undefined`}, err)
	_, err = render(t.Context(), "\n{{ raise_exception('no ' ~ 1) }}", nil)
	assert.Equal(t, &Error{Line: 2, Message: "no 1", Raised: true}, err)
	_, err = Compile("\n\n\n{% import 'x' as y %}")
	assert.EqualError(t, err, `line 4: unexpected tag "import"`)
}

func TestStrftime(t *testing.T) {
	r := &renderer{ctx: t.Context(), started: time.Now(), maxOutput: 100, maxAllocated: 100}
	now := time.Date(2024, time.July, 6, 15, 4, 5, 0, time.UTC)
	assert.Equal(t, "06 Jul 2024, Saturday July 6, 03:04:05 PM, 2024-07-06", r.strftime("%d %b %Y, %A %B %-d, %I:%M:%S %p, %F", now))
}

func FuzzRenderNeverPanics(f *testing.F) {
	variables, cases := readExpected(f)
	for _, c := range cases {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, source string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // The fuzzer takes 10 s for a hang.
		defer cancel()
		text, _ := render(ctx, source, variables)
		require.LessOrEqual(t, len(text), baseOutputBytes)
		require.True(t, utf8.ValidString(text), "%q", text)
	})
}
