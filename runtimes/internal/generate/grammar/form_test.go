package grammar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

func tool(t *testing.T, schema string, strict bool, notation Notation) Arguments {
	tree := schemaSpec(t, schema).JSONSchema
	return Arguments{"f", tree, strict, notation, func(name string) func(string) bool { return parse.StringTest(tree, name) }}
}

func startForm(t *testing.T, form Form) (sample.Constraint, []string) {
	t.Helper()
	g, err := newTestCompiler().CompileForm(t.Context(), "tools", form, "")
	require.NoError(t, err)
	c, err := g.Start(t.Context(), false)
	require.NoError(t, err)
	return c, g.Warnings()
}

func checkTexts(t *testing.T, c sample.Constraint, reachable, unreachable string) {
	t.Helper()
	for text := range strings.SplitSeq(reachable, " | ") {
		assert.True(t, accepts(t, c, text), text)
	}
	for text := range strings.SplitSeq(unreachable, " | ") {
		assert.False(t, accepts(t, c, text), text)
	}
}

func TestForms(t *testing.T) {
	item := Choice{Text("a"), Constraint{codecs.Constraint{Regex: `\d+`}}, Constraint{schemaSpec(t, `{"type": "null"}`)}}
	c, _ := startForm(t, Sequence{Text("<"), item, Repeat{Sequence{Text("; "), item}}, Choice{Sequence{}, Text(">")}})
	checkTexts(t, c, `<a | <12; null; a>`, `< | <a; | <a>>`)
}

func TestNotations(t *testing.T) {
	const schema = `{"properties": {"s": {"type": "string", "maxLength": 20}, "o": {"properties": {"e": {"enum": ["x", true]}}},
		"u": {"type": ["string", "integer"], "maximum": 5}}, "required": ["s"]}`
	elements := List{BeforeName: "<p=", AfterName: ">\n", AfterValue: "\n</p>", StringEnd: "\n</p>"}
	for name, c := range map[string]struct {
		notation               Notation
		reachable, unreachable string
	}{
		"JSON": {Notation{}, `{"s": ""} | {"u":1,"o":{},"s":"a"}`, `{} | {"u":1} | {"s":"","s":""} | {"s":"",} | {"s":"","o":{"e":True}}`},
		"Python": {
			Notation{Python: true, List: List{AfterName: "=", Between: ","}},
			`s='it\'s "a"' | o={'e': True}, s="a" | s="",o={"e":'x'}`, ` | s='it's' | {"s":""} | s="",`,
		},
		"quotes": {Notation{Quote: "<q>", BareKeys: true}, "{o:{e:<q>x<q>},s:<q>\"\\\n<q<q>} | {s:<q>" + strings.Repeat("a", 20) + "<q>}", `{s:""} | {s:<q>a<q>b<q>}`},
		"elements": {
			Notation{List: elements},
			"<p=s>\n\"a\"\nb\n</p><p=o>\n{\"e\": \"x\"}\n</p> | <p=u>\n5\n</p><p=s>\n\n</p> | <p=u>\n6 pm\n</p><p=s>\n\n</p>",
			"<p=s>\na\n</p>b\n</p> | <p=u>\n6\n</p><p=s>\n\n</p>",
		},
	} {
		t.Run(name, func(t *testing.T) {
			constraint, _ := startForm(t, tool(t, schema, true, c.notation))
			checkTexts(t, constraint, c.reachable, c.unreachable)
			checkMasks(t, constraint, name)
		})
	}
}

func TestARawStringIsNotReadAsAValueThatDoesNotFit(t *testing.T) {
	for _, c := range []struct{ schema, reachable, unreachable string }{
		{`{"anyOf": [{"properties": {"k": {"const": "s"}, "v": {"type": "string"}}, "required": ["k"]},
			{"properties": {"k": {"const": "n"}, "v": {"type": "integer"}}, "required": ["k"]}]}`, `k=s;v=2024-01-01; | k=n;v=7;`, `k=s;v=7;`},
		{`{"properties": {"v": {"anyOf": [{"type": "string"}, {"const": true}]}}}`, `v=true; | v=7; | v=null;`, `v=false; | v=False;`},
		{`{"properties": {"v": {"enum": ["1", "[a]", "None"]}}}`, `v=1; | v=[a]; | v=None;`, `v=2;`},
		{`{"properties": {"v": {"type": ["string", "null"], "maxLength": 4}}}`, `v=None; | v=1234;`, `v=12345;`},
	} {
		constraint, _ := startForm(t, tool(t, c.schema, true, Notation{List: List{AfterName: "=", AfterValue: ";", StringEnd: ";"}}))
		checkTexts(t, constraint, c.reachable, c.unreachable)
	}
}

func TestOnlyAFormSpellsASpecialToken(t *testing.T) {
	special := int32(len(testTokens) - 1)
	c, _ := startForm(t, tool(t, `{"additionalProperties": {"maxLength": 20}}`, true, Notation{Quote: Special("<special>"), BareKeys: true}))
	c = follow(t, c, "{a:")
	ids, _ := allowedTokens(t, c)
	assert.Equal(t, []int32{' ', special}, ids)
	inside := c.After(special)
	assert.Nil(t, follow(t, inside, "<special>"))
	full := follow(t, inside, strings.Repeat("a", 20))
	ids, _ = allowedTokens(t, full)
	assert.Equal(t, []int32{special}, ids)
	assert.True(t, accepts(t, full.After(special), "}"))

	ids, _ = allowedTokens(t, follow(t, mustStart(t, schemaSpec(t, `{}`)), `"`))
	assert.NotContains(t, ids, special)
}

func TestArgumentsInAnyOrderValidate(t *testing.T) {
	for _, c := range schemaCases {
		schema := `{"type": "object", "required": ["b", "a"], "properties": {"a": {}, "never": false, "b": ` + c.schema + `}}`
		if strings.Contains(c.schema, `"$`) {
			continue
		}
		validate, err := newValidator(schema)
		require.NoError(t, err)
		constraint, _ := startForm(t, tool(t, schema, true, Notation{}))
		random := rand.New(rand.NewPCG(1, 2))
		for range 10 {
			if text, finished := randomText(t, constraint, random); finished {
				require.NoError(t, validate(text), "%s in %s", text, schema)
			}
		}
	}
}

func TestAToolThatIsNotStrictNeverFails(t *testing.T) {
	for schema := range refusedSchemas {
		c, warnings := startForm(t, tool(t, `{"required": ["a"], "properties": {"a": `+strings.ReplaceAll(schema, `"#`, `"#/properties/a`)+`}}`, false, Notation{}))
		assert.NotNil(t, follow(t, c, `{"a": `), schema)
		assert.Equal(t, !strings.Contains(schema, "$schema"), len(warnings) > 0, schema)
	}
}

func TestWhatIsNotEnforcedIsReported(t *testing.T) {
	const schema = `{"id": "x", "properties": {"a": {"type": "array", "items": {"type": "string", "maxLength": 9}, "uniqueItems": true, "enumNames": []},
		"b": {"type": "float", "minimum": 1}, "c": {"oneOf": [{"type": "integer"}, {"type": "number"}]}}}`
	c, warnings := startForm(t, tool(t, schema, false, Notation{}))
	checkTexts(t, c, `{"a": ["x", "x"], "b": 1.5, "c": 1}`, `{"a": [1]} | {"b": 0} | {"c": ""}`)
	assert.Equal(t, []string{
		`these parts of a schema are not enforced: #/properties/a/uniqueItems of "f", #/properties/b/type of "f", #/properties/c/oneOf of "f"`,
		`these keys of a schema are not keywords of today's JSON Schema, and constrain nothing: "id", "enumNames"`,
	}, warnings)

	_, err := newTestCompiler().CompileForm(t.Context(), "tools", tool(t, schema, true, Notation{}), "")
	assert.ErrorContains(t, err, `tools: the strict tool "f": #/properties/a/uniqueItems: is enforced only`)
}

func TestCostlyToolsLeaveRoomForOthers(t *testing.T) {
	var calls Choice
	for i := range 40 {
		calls = append(calls, Sequence{Text(fmt.Sprint(i)), tool(t, `{"properties": {"a": {"pattern": "a", "minLength": 1000000000}}}`, false, Notation{})})
	}
	strict := Sequence{Text("s"), tool(t, `{"required": ["a"]}`, true, Notation{})}
	c, warnings := startForm(t, append(slices.Clip(calls), strict))
	checkTexts(t, c, `39{"b": 1} | s{"a": 1}`, `39[] | s{}`)
	assert.Contains(t, warnings[0], `the whole schema of "f" (compiling it exceeds the limit`)
}

func TestAnAmbiguousToolThatIsNotStrictTakesAnyObject(t *testing.T) {
	lenient := Sequence{Text("l"), tool(t, `{"properties": {"a": `+ambiguousSchema(2500)+`}}`, false, Notation{})}
	c, warnings := startForm(t, Repeat{Choice{lenient, Sequence{Text("s"), tool(t, `{"required": ["a"]}`, true, Notation{})}}})
	require.Empty(t, warnings)
	c = AfterText(c, `s{"a":1}l{"a": "`)
	checkTexts(t, c, `é","b":1} | "}s{"a":1}`, `" | "}s{}`)
}

func TestAToolThatIsNotStrictMayListWhatNoTokenSpells(t *testing.T) {
	tokens := slices.Clone(testTokens[:256])
	tokens['~'] = Token{}
	form := tool(t, `{"properties": {"a": {"const": "~"}}}`, false, Notation{})
	g, err := NewCompiler(func() []Token { return tokens }).CompileForm(t.Context(), "tools", form, "")
	require.NoError(t, err)
	c, err := g.Start(t.Context(), false)
	require.NoError(t, err)
	checkTexts(t, c, `{"a":"-"}`, `{"a":1}`)
}
