package codecs_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/v2/jsontree"
)

func TestConstraintSpellings(t *testing.T) {
	const schema = `{"properties":{"b":{},"a":{}},"required":["b","a"]}`
	for _, c := range []struct {
		want       codecs.Constraint
		parameters []string
	}{
		{codecs.Constraint{JSONSchema: treeOf[jsontree.Object](t, schema)}, []string{
			`"json_schema": ` + schema,
			`"guided_json": ` + strconv.Quote(" "+strings.ReplaceAll(schema, ",", ", ")),
			`"grammar": {"type": "json", "value": ` + schema + `}`,
			`"grammar": {"type": "json_schema", "value": {"name": "n", "schema": ` + schema + `}}`,
			`"structured_outputs": {"json": ` + schema + `, "regex": null, "disable_fallback": false}`,
		}},
		{codecs.Constraint{JSONSchema: treeOf[jsontree.Object](t, `{"type":"object"}`)}, []string{`"structured_outputs": {"json_object": true}`}},
		{codecs.Constraint{Regex: "a+"}, []string{
			`"regex": "a+"`, `"guided_regex": "a+", "json_schema": "", "choices": ""`,
			`"grammar": {"type": "regex", "value": "a+"}`, `"structured_outputs": "{\"regex\": \"a+\"}"`,
		}},
		{codecs.Constraint{Choices: []string{"a", "b"}}, []string{
			`"choices": ["a", "b"]`, `"guided_choice": "[\"a\", \"b\"]"`, `"structured_outputs": {"choice": ["a", "b"]}`,
		}},
		{codecs.Constraint{}, []string{`"json_schema": null, "regex": "", "grammar": "", "structured_outputs": {}`}},
	} {
		for _, parameters := range c.parameters {
			call, _ := accepted(t, resolve.Config{Strict: true}, promptWith(t, "{"+parameters+"}"))
			assert.Equal(t, c.want, call.Options.Constraint, parameters)
		}
	}
}

func TestOrderOfProperties(t *testing.T) {
	const schema = `{"items":{"properties":{"z":{},"y":{},"x":{},"w":{}},"required":["y","x"]}}`
	for parameters, want := range map[string]string{
		`"json_schema": ` + strconv.Quote(schema):                           schema,
		`"grammar": ` + strconv.Quote(`{"type":"json","value":`+schema+`}`): schema,
		`"json_schema": ` + schema:                                          `{"items":{"properties":{"y":{},"x":{},"w":{},"z":{}},"required":["y","x"]}}`,
	} {
		call, _ := accepted(t, resolve.Config{}, promptWith(t, "{"+parameters+"}"))
		assert.Equal(t, want, jsontree.Text(call.Options.Constraint.JSONSchema), parameters)
	}
}

func TestConstraintRefusals(t *testing.T) {
	for parameters, want := range map[string]string{
		`"json_schema": 5`:           "json_schema: must be a JSON Schema",
		`"json_schema": "{\"type\""`: "json_schema: the schema is not JSON",
		`"regex": ["a"]`:             "regex: must be a regular expression",
		`"regex": "` + strings.Repeat("a", 256<<10+1) + `"`: "regex: 262145 bytes exceed the limit of 262144",
		`"choices": []`:                                         "choices: must be a list of one or more strings",
		`"grammar": "root ::= \"a\""`:                           "grammar: must be an object with a type",
		`"grammar": {"type": [], "value": "a"}`:                 "grammar: must be an object with a type",
		`"structured_outputs": {"grammar": "a"}`:                `"grammar" is not supported`,
		`"structured_outputs": {"regex": "a", "choice": ["a"]}`: "only one of",
		`"regex": "a", "choices": ["a"]`:                        "choices cannot be combined with regex",
		`"regex": "a", "ignore_eos": true`:                      "ignore_eos cannot be combined with regex",
		`"regex": "a", "forced_eos_token_id": 2`:                "forced_eos_token_id cannot be combined with regex",
		`"regex": "a", "clean_up_tokenization_spaces": true`:    "clean_up_tokenization_spaces cannot be combined with regex",
	} {
		assert.Contains(t, refusal(t, resolve.Config{}, promptWith(t, "{"+parameters+"}")), want)
	}
}

func TestConstraintOverridesDefaults(t *testing.T) {
	config := resolve.Config{
		ModelDefaults: kwargs(t, `{"eos_token_id": 2, "forced_eos_token_id": 2, "ignore_eos": true, "clean_up_tokenization_spaces": true}`),
		Settings:      kwargs(t, `{"regex": "a"}`),
	}
	call, _ := accepted(t, config, promptWith(t, `{}`))
	assert.Equal(t, codecs.Constraint{Regex: "a"}, call.Options.Constraint)
	assert.Equal(t, []int32{2}, call.Options.EOSTokenIDs)
	assert.Empty(t, call.Options.ForcedEOS)
	assert.False(t, call.Options.CleanUpTokenizationSpaces)

	call, _ = accepted(t, config, promptWith(t, `{"choices": ["b"]}`))
	assert.Equal(t, codecs.Constraint{Choices: []string{"b"}}, call.Options.Constraint)
	call, _ = accepted(t, config, promptWith(t, `{"regex": ""}`))
	assert.True(t, call.Options.Constraint.IsZero())
}
