package grammar

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// schemaCases give texts that must be reachable, and texts that must not, split at " | ".
var schemaCases = []struct{ schema, reachable, unreachable string }{
	{`{}`, `null | -1.5E+10 | "\u00e9\ud83d\udc4b\/" | [[], {"a": {"": [true]}}] | { }`, `01 | 1. | "\ud83d" | "\x" | [1,] | {"a"} |  1 | 1e100`},
	{`{"type": "object"}`, `{} | {"a":1,"b":[]}`, `[] | {,}`},
	{`{"type": "object", "properties": {}}`, `{}`, `{"a":1}`},
	{`{"type": ["string", "null"], "title": "t", "x-any": 1}`, `null | ""`, "1 | \"\n\" | \"\xff\" | \"\xed\xa0\x80\" | \"\xc0\x80\""},
	{`{"properties": {"z": {"const": 1}, "y": {"const": 2}, "x": {"const": 3}}, "required": ["y"]}`,
		`{"y":2} | {"z":1,"y":2,"x":3} | {"y": 2, "x": 3}`, `{} | {"z":1} | {"y":2,"z":1} | {"y":2,} | {"y":2,"w":0}`},
	{`{"properties": {"ab": {"type": "null"}, "no": false}, "required": ["r"], "additionalProperties": {"type": "boolean"}}`,
		`{"r":true} | {"ab":null,"r":true,"a":true,"abc":false}`, `{"r":1} | {"r":true,"ab":true} | {"r":true,"\u0061b":true} | {"r":true,"no":true}`},
	{`{"properties": {"a": {"const": 0}, "b": {"const": 0}, "c": {"const": 0}}, "required": ["c"], "maxProperties": 2}`,
		`{"a":0,"c":0} | {"c":0}`, `{"a":0,"b":0,"c":0}`},
	{`{"propertyNames": {"maxLength": 2}, "minProperties": 1, "maxProperties": 2}`, `{"ab":1} | {"a":1,"b":2}`, `{} | {"abc":1} | {"a":1,"b":2,"c":3}`},
	{`{"patternProperties": {"^k[0-9]$": {"type": "integer"}}}`, `{"k1":1,"k2":2}`, `{"k":1} | {"k1":"a"}`},
	{`{"items": {"type": "null"}, "minItems": 2, "maxItems": 3}`, `[null,null] | [ null, null, null ]`, `[] | [null] | [null,null,null,null]`},
	{`{"prefixItems": [{"const": "a"}, {"type": "integer"}], "items": false}`, `[] | ["a"] | ["a",1]`, `[1] | ["a",1,2]`},
	{`{"prefixItems": [true, false], "minItems": 1}`, `[0]`, `[] | [0,0]`},
	{`{"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"const": 1}], "additionalItems": {"const": 2}}`, `[1,2,2]`, `[2] | [1,1]`},
	{`{"maxItems": 0}`, `[]`, `[0]`},
	{`{"enum": ["a\"\n<é", 1.50, null, {"b": [1, 2], "a": {}}]}`, `"a\"\n<é" | 1.50 | null | {"b": [1,2],"a":{}}`, `"a" | 1`},
	{`{"type": ["string", "integer"], "enum": ["a", "abc", 1, 2.5, 7, null], "minLength": 2, "maximum": 5}`, `"abc" | 1`, `"a" | 2.5 | 7 | null`},
	{`{"anyOf": [{"type": "string"}, {"type": "null"}, {"const": "abc"}], "maxLength": 2}`, `"é\n" | null`, `"abc"`},
	{`{"anyOf": [{"maxLength": 1}, {"const": "abc"}, {"minLength": 12, "maxLength": 13}]}`, `"abc" | "aaaaaaaaaaaa"`, `"ab"`},
	{`{"oneOf": [{"type": "integer"}, {"enum": ["a", 1.5]}, {"const": "b"}]}`, `1 | "a" | 1.5 | "b"`, `"c"`},
	{`{"type": "object", "oneOf": [{"properties": {"a": {}}, "required": ["a"], "additionalProperties": false}, {"required": ["b"], "properties": {}}]}`, `{"a":1} | {"b":1}`, `{}`},
	{`{"$ref": "#/$defs/e", "$defs": {"e": {"oneOf": [{"type": "null"},
		{"type": "object", "properties": {"op": {"const": "not"}, "in": {"$ref": "#/$defs/e"}}, "required": ["in", "op"]},
		{"type": "object", "properties": {"op": {"const": "id"}, "in": {"$ref": "#/$defs/e"}}, "required": ["in", "op"]}]}}}`,
		`{"op":"not","in":{"op":"id","in":null}}`, `{"in":null}`},
	{`{"allOf": [{"$ref": "#/definitions/a~1b%20c"}], "minimum": 3, "definitions": {"a/b c": {"type": "integer", "maximum": 4}}}`, `3 | 4`, `2 | 5 | 3.5`},
	{`{"type": "array", "items": {"$ref": "#"}, "maxItems": 2}`, `[[[],[]],[[[]]]]`, `[[[],[],[]]]`},
	{`{"minLength": 40, "maxLength": 90}`, `"` + strings.Repeat("é", 90) + `"`, `"` + strings.Repeat("é", 39) + `" | "` + strings.Repeat("a", 91) + `"`},
	{`{"pattern": "[0-9]x"}`, `"1x" | "a\n1x\\"`, `"x1"`},
	{`{"pattern": "^\\S+ [^\\s\\]][\\S].$"}`, `"a bcé"`, "\"\u3000 bcd\" | \"a \u00a0cd\" | \"a b\ufeffd\" | \"a bc\u2028\" | " + `"a bc\r" | "a ]cd"`},
	{`{"pattern": "^[\\s\\S]{2}$"}`, "\"\u00a0\\n\"", `"a"`},
	{`{"pattern": "^a|b$"}`, `"ac" | "cb"`, `"ca" | "bc"`},
	{`{"pattern": "^[\"\\\\\\t\\x01]+$"}`, `"\"\\\t\u0001"`, `"a"`},
	{`{"pattern": "^(abc)*(d|eeeee)$", "minLength": 5, "maxLength": 7}`, `"eeeee" | "abcabcd"`, `"abcd" | "abceeeee"`},
	{`{"pattern": "^(ab)+c?$", "minLength": 60, "maxLength": 60}`, `"` + strings.Repeat("ab", 30) + `"`, `"abc"`},
	{`{"format": "date", "pattern": "^19"}`, `"1996-02-29"`, `"1900-02-29" | "2001-01-01" | "1999-04-31"`},
	{`{"type": "integer", "exclusiveMinimum": -10, "exclusiveMaximum": 10.5}`, `-9 | 0 | 10`, `-10 | 11 | 1.0 | -0`},
	{`{"type": "integer", "minimum": 1e25}`, `10000000000000000000000000`, `9`},
	{`{"type": "integer"}`, `-9223372036854775808`, `12345678901234567890`},
	{`{"exclusiveMinimum": 0, "exclusiveMaximum": 1}`, `0.001 | 0.9999999999999999`, `0 | 0.0 | 1 | 0.99999999999999999`},
	{`{"exclusiveMinimum": 0, "maximum": 1e-30}`, `0.000000000000000000000000000001`, `0.1`},
	{`{"id": "x", "name": 5, "self": {"$ref": 1}, "maxlength": 0, "type": "string", "format": "colour"}`, `"red"`, `1`},
	{`{"$schema": "http://json-schema.org/draft-04/schema#", "id": "http://a.test/b", "minimum": 1, "exclusiveMinimum": true, "allOf": [{"$ref": "c#/definitions/d"}, {"$ref": "#e"}],
		"definitions": {"c": {"id": "c", "definitions": {"d": {"maximum": 3, "exclusiveMaximum": false}}}, "e": {"id": "#e", "type": "integer"}}}`, `2 | 3`, `1 | 4 | 2.5`},
	{`{"$ref": "urn:a", "$defs": {"n": {"const": 1}, "a": {"$id": "urn:a", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"$ref": "#m"}, "m": {"$anchor": "m", "const": 2}}}}}`, `[2]`, `[1]`},
	{`{"$schema": "http://json-schema.org/draft-07/schema#", "not": {"$ref": "#/definitions/n", "maximum": 3}, "definitions": {"n": {"type": "number"}}}`, `null`, `4`},
	{`{"$schema": "http://json-schema.org/draft-07/schema#", "prefixItems": [{"minimum": 1}], "items": {"type": "integer"}}`, `[1,0]`, `[1.5]`},
	{`{"allOf": [{"properties": {"a": {"type": "integer"}}, "required": ["a"]}], "properties": {"b": {"type": "null"}, "a": {"minimum": 3}}}`, `{"a":3,"b":null}`, `{"a":2} | {"a":3.5}`},
	{`{"allOf": [{"properties": {"a": {}}, "additionalProperties": false}, {"properties": {"b": {}}}]}`, `{"a":1}`, `{"b":1}`},
	{`{"allOf": [{"items": {"type": "integer"}}, {"prefixItems": [{"minimum": 5}]}]}`, `[5,1]`, `[1] | [5,""]`},
	{`{"allOf": [{"properties": {"a": {"const": 1}}}], "unevaluatedProperties": {"type": "null"}}`, `{"a":1,"b":null}`, `{"b":1}`},
	{`{"allOf": [{"prefixItems": [{"const": 1}]}], "unevaluatedItems": false}`, `[1]`, `[1,1]`},
	{`{"properties": {"ab": {"type": "integer"}}, "patternProperties": {"^a": {"minimum": 1}, "b$": {"maximum": 2}}, "additionalProperties": {"type": "null"}}`,
		`{"ab":1,"a":9,"b":-9,"axb":1.5,"c":null}`, `{"ab":3} | {"axb":0} | {"c":1} | {"b\n":null}`},
	{`{"properties": {"a": {"const": 0}, "b": {"const": 0}, "c": {"const": 0}, "d": false}, "minProperties": 2}`, `{"a":0,"c":0} | {"a":0,"b":0,"c":0}`, `{"c":0} | {"b":0}`},
	{`{"type": "object", "properties": {"a": {"const": 0}, "b": {"const": 0}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}`, `{"a":0} | {"b":0}`, `{} | {"a":0,"b":0}`},
	{`{"oneOf": [{"properties": {"a": {"const": 0}}, "additionalProperties": false}, {"properties": {"b": {"const": 0}}, "additionalProperties": false}]}`, `{"a":0} | {"b":0}`, `{}`},
	{`{"oneOf": [{"type": "integer"}, {"minimum": 1}]}`, `0 | 1.5 | -3`, `1 | 2.0 | 0.5`},
	{`{"oneOf": [{"type": "string"}, {"enum": ["a", 1]}]}`, `"b" | "ab" | 1`, `"a"`},
	{`{"type": "array", "oneOf": [{"items": {"type": "string"}}, {"items": {"type": "integer"}}]}`, `["a"] | [1,2]`, `[] | [1,"a"]`},
	{`{"type": ["integer", "boolean", "string"], "not": {"enum": [0, 7, true, ""]}}`, `1 | 8 | -1 | false | "a"`, `0 | 7 | true | ""`},
	{`{"type": "string", "not": {"pattern": "^\\w+$"}}`, `"" | "a b"`, `"a" | "é" | "a\n"`},
	{`{"properties": {"k": {"enum": ["a", "b"]}, "n": {"type": "integer"}}, "required": ["k"],
		"if": {"properties": {"k": {"const": "a"}}}, "then": {"required": ["n"]}, "else": {"properties": {"n": {"maximum": 0}}}}`,
		`{"k":"a","n":1} | {"k":"b"} | {"k":"b","n":0}`, `{"k":"a"} | {"k":"b","n":1}`},
	{`{"properties": {"a": {"const": 0}, "b": {"enum": [0, 1]}}, "dependentRequired": {"a": ["b"]}, "dependentSchemas": {"a": {"properties": {"b": {"const": 1}}}}}`,
		`{} | {"b":0} | {"a":0,"b":1}`, `{"a":0} | {"a":0,"b":0}`},
	{`{"items": {"enum": ["a", "b", 1, 1.0]}, "uniqueItems": true, "minItems": 2}`, `["b", "a"] | [1,"a","b"]`, `["a"] | ["a","b","a"] | [1,1.0]`},
	{`{"items": {"type": "integer"}, "contains": {"const": 1}, "maxItems": 3}`, `[1] | [0,0,1] | [1,1,0]`, `[] | [0] | [0,0,0,1]`},
	{`{"enum": [{"a": 1}, {"a": "x"}, {}, [1, 1], [1]], "required": ["a"], "properties": {"a": {"type": "integer"}}, "uniqueItems": true}`, `{"a":1} | [1]`, `{"a":"x"} | {} | [1,1]`},
	{`{"type": "integer", "multipleOf": 15, "allOf": [{"multipleOf": 0.4}]}`, `0 | -30 | 3000000000000000030`, `15 | 2`},
	{`{"multipleOf": 0.25, "minimum": 0}`, `0.5 | 0.50 | 7 | 1.75`, `0.3 | 0.2 | -1`},
	{`{"minimum": 0}`, `1e-07`, `-1e-07`},
	{`{"type": "array"}`, "[\n" + strings.Repeat(" ", maxIndent) + "]", "[\n" + strings.Repeat(" ", maxIndent+1) + "] | [  ] | [\n\n] | [] "},
}

// checkWalks has the validator judge random texts.
func checkWalks(t *testing.T, schema string, walks int) (validate func(string) error) {
	validate, err := newValidator(schema)
	require.NoError(t, err)
	c, random, ended := mustStart(t, schemaSpec(t, schema)), rand.New(rand.NewPCG(1, 2)), 0
	for range walks {
		if text, finished := randomText(t, c, random); finished {
			ended++
			require.True(t, utf8.ValidString(text), "%q", text)
			require.NoError(t, validate(text), text)
		}
	}
	assert.Greater(t, ended, walks/20)
	return validate
}

func TestSchemas(t *testing.T) {
	for _, c := range schemaCases {
		t.Run(c.schema, func(t *testing.T) {
			validate, constraint := checkWalks(t, c.schema, 100), mustStart(t, schemaSpec(t, c.schema))
			for text := range strings.SplitSeq(c.reachable, " | ") {
				assert.NoError(t, validate(text), text)
				assert.True(t, accepts(t, constraint, text), text)
			}
			for text := range strings.SplitSeq(c.unreachable, " | ") {
				assert.False(t, accepts(t, constraint, text), text)
			}
		})
	}
}

func TestFormats(t *testing.T) {
	examples := map[string]string{
		"date": "2000-02-29", "time": "23:59:59.5Z", "date-time": "1999-12-31T00:00:00-08:00", "duration": "P1DT2H",
		"email": "a.b+c@mail.example.com", "hostname": "a-b.example", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "ipvanyaddress": "::",
		"uri": "https://example.com:8080/a%20b?c=d#e", "uri-reference": "/a/b", "uuid": "00000000-0000-0000-0000-00000000000A",
	}
	maps.Copy(examples, map[string]string{
		"idn-email": "a@example.com", "idn-hostname": "a.example", "url": "s3://bucket/key", "iri": "mailto:a@example.com", "iri-reference": "a/b#c",
		"uri-template": "https://example.com/{a}{?b,c}", "json-pointer": "/a~1b/0", "relative-json-pointer": "1/a",
		"regex": "^[a-z]+-[0-9]{4}$", "byte": "YQ==", "base64": "YWJj",
	})
	for _, version := range "1345" {
		examples["uuid"+string(version)] = "00000000-0000-" + string(version) + "000-8000-000000000000"
	}
	for _, format := range slices.Sorted(maps.Keys(formats)) {
		t.Run(format, func(t *testing.T) {
			schema := fmt.Sprintf(`{"format": %q}`, format)
			checkWalks(t, schema, 200)
			assert.True(t, accepts(t, mustStart(t, schemaSpec(t, schema)), `"`+examples[format]+`"`))
		})
	}
}

type libraryCase struct {
	Name             string
	Schema, Instance json.RawMessage
}

func libraryCases(t *testing.T) (all []libraryCase) {
	for _, library := range []string{"pydantic", "openai", "zod"} {
		data, err := os.ReadFile("testdata/" + library + ".json")
		require.NoError(t, err)
		var cases []libraryCase
		require.NoError(t, json.Unmarshal(data, &cases))
		all = append(all, cases...)
	}
	return all
}

func TestLibrariesSchemas(t *testing.T) {
	for _, c := range libraryCases(t) {
		t.Run(c.Name, func(t *testing.T) {
			if !bytes.Contains(c.Schema, []byte("(?!")) && !bytes.Contains(c.Schema, []byte("(?=")) { // Only Python judges lookahead.
				checkWalks(t, string(c.Schema), 50)
			}
			constraint := mustStart(t, schemaSpec(t, string(c.Schema)))
			var compact, indented bytes.Buffer
			require.NoError(t, json.Compact(&compact, c.Instance))
			require.NoError(t, json.Indent(&indented, c.Instance, "", "    "))
			for _, text := range []string{string(c.Instance), compact.String(), indented.String()} {
				assert.True(t, accepts(t, constraint, text), text)
			}
		})
	}
}

// The validator cannot judge these, since its \s is Go's.
func TestSpacesInAPatternAreECMAScripts(t *testing.T) {
	c := mustStart(t, schemaSpec(t, `{"pattern": "(?i)^[\\s-_]\\s{9}$"}`))
	for first, want := range map[string]bool{"-": true, "\u3000": true, `\u000b`: true, "a": false, "\u200b": false} {
		assert.Equal(t, want, accepts(t, c, `"`+first+strings.Repeat("\u00a0", 9)+`"`), "%q", first)
	}
	assert.False(t, accepts(t, mustStart(t, codecs.Constraint{Regex: `\s`}), "\u3000"))
}

func TestPatternsThatPackageRegexpCannotJudge(t *testing.T) {
	for _, c := range []struct{ schema, reachable, unreachable string }{
		{`{"pattern": "^(?!\\.)(?!.*\\.\\.)(?=.*\\d)[a-z0-9.]{2,4}$"}`, `"a.1" | "12"`, `".1" | "1..a" | "ab"`},
		{`{"pattern": "^(?:(?!ab)[ab])+T(?=\\d)\\d?c?$"}`, `"bbaT1c"`, `"abT1" | "aTc"`},
		{`{"pattern": "^\\W\\D[^\\w][\\w\\W][^]x{2,5000}$"}`, `"-é é\nxx"`, `"éa-aaxx" | "-٣-aaxx" | "-aéaaxx"`},
	} {
		checkTexts(t, mustStart(t, schemaSpec(t, c.schema)), c.reachable, c.unreachable)
		checkMasks(t, mustStart(t, schemaSpec(t, c.schema)), c.schema)
	}
}

func TestTheDecimalOfPydantic212(t *testing.T) {
	c := mustStart(t, schemaSpec(t, `{"type": "string", "pattern": "^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}`))
	for text, want := range map[string]bool{`"-19.99"`: true, `".5"`: true, `"-."`: false, `""`: false} {
		assert.Equal(t, want, accepts(t, c, text), text)
	}
}

func TestNumbersAreReachableExactlyWithinTheirBounds(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		number := rapid.Custom(func(r *rapid.T) string {
			return strconv.FormatFloat(float64(rapid.IntRange(-12000, 12000).Draw(r, "n"))/rapid.SampledFrom([]float64{1, 10, 1000}).Draw(r, "unit"), 'f', -1, 64)
		})
		low, high := number.Draw(r, "low"), number.Draw(r, "high")
		schema := fmt.Sprintf(`{"type": %q, %q: %s, %q: %s%s}`, rapid.SampledFrom([]string{"integer", "number"}).Draw(r, "type"),
			rapid.SampledFrom([]string{"minimum", "exclusiveMinimum"}).Draw(r, "from"), low,
			rapid.SampledFrom([]string{"maximum", "exclusiveMaximum"}).Draw(r, "to"), high,
			rapid.SampledFrom([]string{"", "", `, "multipleOf": 3`, `, "multipleOf": 0.02`, `, "multipleOf": 2.5`}).Draw(r, "step"))
		validate, err := newValidator(schema)
		require.NoError(r, err)
		c, err := start(t.Context(), newTestCompiler(), schemaSpec(t, schema))
		for _, text := range append(rapid.SliceOfN(number, 20, 20).Draw(r, "texts"), low, high) {
			require.Equal(r, validate(text) == nil, err == nil && accepts(t, c, text), "%s in %s", text, schema)
		}
	})
}

func randomSchema(r *rapid.T, depth int) any {
	if depth > 0 && rapid.IntRange(0, 9).Draw(r, "boolean") == 9 {
		return rapid.Bool().Draw(r, "accepts")
	}
	sub := func() any { return randomSchema(r, depth+1) }
	small := func() any { return rapid.IntRange(0, 4).Draw(r, "count") }
	oneOf := func(values ...any) func() any {
		return func() any { return rapid.SampledFrom(values).Draw(r, "value") }
	}
	two := func() any { return []any{sub(), sub()} }
	makers := map[string]func() any{
		"type": oneOf("string", "integer", "number", "array", "object", []any{"null", "object"}), "const": oneOf("a", 1),
		"enum": oneOf([]any{"a", "abc", 1, 2.5, nil}, []any{true, []any{1}, map[string]any{"a": 1}}), "pattern": oneOf("^(ab)*$", "b"), "required": oneOf([]any{"a"}, []any{"b", "c"}),
		"minLength": small, "maxLength": small, "minimum": small, "exclusiveMaximum": small, "minItems": small, "maxItems": small,
		"minProperties": small, "maxProperties": small, "$ref": oneOf("#"), "multipleOf": oneOf(2, 0.5), "uniqueItems": oneOf(true),
		"dependentRequired": oneOf(map[string]any{"a": []any{"b"}}), "format": oneOf("date"),
	}
	if depth < 3 {
		maps.Copy(makers, map[string]func() any{
			"items": sub, "additionalProperties": sub, "propertyNames": sub, "prefixItems": two, "anyOf": two, "oneOf": two, "allOf": two,
			"not": sub, "if": sub, "then": sub, "else": sub, "contains": sub, "unevaluatedProperties": sub, "unevaluatedItems": sub,
			"properties":        func() any { return map[string]any{"a": sub(), "b": sub()} },
			"patternProperties": func() any { return map[string]any{"^a": sub(), "c": sub()} },
			"dependentSchemas":  func() any { return map[string]any{"b": sub()} },
		})
	}
	schema := map[string]any{}
	if depth == 0 {
		schema["$schema"] = oneOf("https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#")()
	}
	for _, name := range rapid.SliceOfN(rapid.SampledFrom(slices.Sorted(maps.Keys(makers))), 0, 5).Draw(r, "keywords") {
		schema[name] = makers[name]()
	}
	return schema
}

func TestEveryWalkThroughARandomSchemaValidates(t *testing.T) {
	compiler := newTestCompiler()
	rapid.Check(t, func(r *rapid.T) {
		schema, err := json.Marshal(randomSchema(r, 0))
		require.NoError(r, err)
		c, err := start(t.Context(), compiler, schemaSpec(t, string(schema)))
		if err != nil {
			require.ErrorAs(r, err, new(*codecs.FieldError))
			return
		}
		validate, err := newValidator(string(schema))
		require.NoError(r, err)
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			if text, finished := randomText(t, c, random); finished {
				require.NoError(r, validate(text), "%s in %s", text, schema)
			}
		}
	})
}

// plainSchema has only keywords whose opposites are exact, and leaves no type or property to be guessed.
func plainSchema(schema any) any {
	switch schema := schema.(type) {
	case []any:
		for _, item := range schema {
			plainSchema(item)
		}
	case map[string]any:
		for _, name := range []string{"$schema", "$ref", "format", "multipleOf", "uniqueItems", "propertyNames", "patternProperties", "unevaluatedProperties", "unevaluatedItems"} {
			delete(schema, name)
		}
		for name, value := range schema {
			if members, _ := value.(map[string]any); name == "properties" || name == "dependentSchemas" {
				plainSchema(slices.Collect(maps.Values(members)))
			} else if name == "enum" {
				schema[name] = []any{"a", 1, nil}
			} else if name != "dependentRequired" {
				plainSchema(value)
			}
		}
		if schema["type"] == nil {
			schema["type"] = []any{"null", "boolean", "number", "string", "array", "object"}
		}
		if schema["properties"] == nil {
			schema["properties"] = map[string]any{"a": true, "b": true}
		}
		schema["additionalProperties"] = true
	}
	return schema
}

func TestARandomSchemaAllowsEachSmallValueThatIsValid(t *testing.T) {
	compiler := newTestCompiler()
	rapid.Check(t, func(r *rapid.T) {
		schema, err := json.Marshal(plainSchema(randomSchema(r, 0)))
		require.NoError(r, err)
		validate, err := newValidator(string(schema))
		require.NoError(r, err)
		c, err := start(t.Context(), compiler, schemaSpec(t, string(schema)))
		if err != nil && !strings.Contains(err.Error(), "no text can satisfy it") || err == nil && c.(*position).matcher.report[narrowed] != nil {
			return
		}
		for text := range strings.FieldsSeq(`null true 0 1 3 2.5 "" "a" "ab" "abc" [] [1] ["a"] {} {"a":1} {"b":"a"} {"a":null}`) {
			require.Equal(r, validate(text) == nil, err == nil && accepts(t, c, text), "%s in %s", text, schema)
		}
	})
}

var refusedSchemas = map[string]string{
	`{"items": {"maxLength": 1}, "uniqueItems": true}`:       `#/uniqueItems: is enforced only where`,
	`{"items": {"pattern": "^a+b?$"}, "uniqueItems": true}`:  `#/uniqueItems: is enforced only where`,
	`{"properties": {"a/b": {"uniqueItems": true}}}`:         `json_schema: #/properties/a~1b/uniqueItems: is enforced only where`,
	`{"anyOf": [{"maxContains": 2}]}`:                        `#/anyOf/0/maxContains: the keyword "maxContains" is not enforced`,
	`{"type": "integer", "not": {"multipleOf": 2}}`:          `#/not: no value that is sure to fail this schema`,
	`{"$schema": "http://json-schema.org/draft-03/schema#"}`: `#/$schema: draft 3 is not supported`,
	`{"pattern": "(?<=a)"}`:                                  `#/pattern: lookbehind is not supported`,
	`{"multipleOf": 0}`:                                      `#/multipleOf: must be more than 0`,
	`{"type": "text"}`:                                       `#/type: "text" is not a type`,
	`{"minItems": -1}`:                                       `#/minItems: must be an integer of 0 or more`,
	`{"minimum": 1e999999999}`:                               `#/minimum: is outside the range`,
	`{"items": 5}`:                                           `#/items: must be a schema`,
	`{"minProperties": 2}`:                                   `#/minProperties: is enforced only up to one more`,
	`{"type": "null", "type": "string"}`:                     `#/type: appears twice`,
	`{"$ref": "other.json"}`:                                 `#/$ref: "other.json" is another document`,
	`{"$ref": "#/$defs/gone"}`:                               `the schema has nothing at "#/$defs/gone"`,
	`{"anyOf": [{"$ref": "#"}]}`:                             `#: refers to itself`,
	`{"oneOf": [{"format": "date"}, {"format": "time"}]}`:    `#/oneOf/1: no value that is sure to fail`,
	`{"minLength": 3, "maxLength": 2}`:                       `no text can satisfy it`,
	`{"items": {"$ref": "#"}, "minItems": 1}`:                `no text can satisfy it`,
	`{"allOf": [` + strings.Repeat(`{"anyOf": [{"minimum": 1}, {"minimum": 2}]},`, 40) + `{}]}`: `exceeds the limit of 4000000 steps`,
	`{"pattern": "a", "minLength": 1000000000}`:                                                 `exceeds the limit of 4000000 steps`,
	strings.Repeat(`{"items":`, 200) + `{}` + strings.Repeat("}", 200):                          `exceeds the limit of 128 levels`,
}

func TestSchemaRefusals(t *testing.T) {
	for schema, want := range refusedSchemas {
		_, err := start(t.Context(), newTestCompiler(), schemaSpec(t, schema))
		assert.ErrorContains(t, err, want, schema)
		assert.ErrorAs(t, err, new(*codecs.FieldError))
	}
}

// Each of these once took seconds or hundreds of megabytes that no step counted.
func TestHiddenWorkIsCounted(t *testing.T) {
	long := strings.Repeat("a", 200_000)
	doubling := `"allOf": [` + strings.Repeat(`{"anyOf": [{"minimum": 1}, {"minimum": 2}]},`, 12) + `{}]`
	tagged := `{"allOf": [` + strings.Repeat(`{"discriminator": {"propertyName": "a"}},`, 3000) + `{}]}`
	for name, spec := range map[string]codecs.Constraint{
		"folded ranges":      {Regex: "(?i)" + strings.Repeat(`[B-\x{1e942}]`, 100)},
		"Unicode tables":     schemaSpec(t, `{"const": "a", "pattern": "a|`+strings.Repeat(`\\pL`, 8000)+`"}`),
		"a name never built": schemaSpec(t, `{"type": "object", "propertyNames": false, "properties": {"`+long+`": false}, `+doubling+`}`),
		"allowed names":      schemaSpec(t, `{"type": "object", "propertyNames": {"enum": ["`+long+`", "b`+long[:50_000]+`"]}, "additionalProperties": false}`),
		"many branches":      schemaSpec(t, `{"oneOf": [`+strings.Repeat("true,", 40_000)+`true]}`),
		"tags":               schemaSpec(t, `{"type": "object", "oneOf": [{"$ref": "#/x-"}, {"$ref": "#/x-"}], "x-": `+tagged+`}`),
	} {
		_, err := newTestCompiler().Compile(t.Context(), spec, "")
		assert.ErrorContains(t, err, "exceeds the limit of 4000000 steps", name)
	}
}

func FuzzSchema(f *testing.F) {
	for _, c := range schemaCases {
		f.Add(c.schema)
	}
	compiler := newTestCompiler()
	f.Fuzz(func(t *testing.T, schema string) {
		tree, _ := jsontree.Parser{RepeatsKeys: true}.Tree([]byte(schema))
		object, _ := tree.(jsontree.Object)
		c, err := start(briefly(t), compiler, codecs.Constraint{JSONSchema: object})
		if err != nil || object == nil {
			return
		}
		if text, finished := randomText(t, c, rand.New(rand.NewPCG(1, 2))); finished {
			require.True(t, json.Valid([]byte(text)), text)
			// An older draft gives some keywords another meaning, and the validator's \s is not ECMAScript's.
			if validate, err := newValidator(schema); err == nil && !strings.Contains(schema, "$schema") && !strings.Contains(strings.ToLower(schema), `\\s`) {
				require.NoError(t, validate(text), text)
			}
		}
	})
}

func TestTheCacheTellsConstraintsApart(t *testing.T) {
	compiler, matchers := newTestCompiler(), map[*matcher]bool{}
	specs := []codecs.Constraint{
		{}, schemaSpec(t, `{}`), schemaSpec(t, `{"const": 1}`), schemaSpec(t, `{"const": "1"}`),
		schemaSpec(t, `{"properties": {"a": {}, "b": {}}}`), schemaSpec(t, `{"properties": {"b": {}, "a": {}}}`),
	}
	for _, spec := range slices.Concat(specs, specs) {
		g, err := compiler.Compile(t.Context(), spec, "")
		require.NoError(t, err)
		matchers[g.matcher] = true
	}
	assert.Len(t, matchers, len(specs))
}
