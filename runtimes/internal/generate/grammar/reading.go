package grammar

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// definition says which types a keyword concerns, what its value is, and which draft brought it.
type definition struct {
	concerns, kind types
	since          draft
}

const schemas = objects | booleans

var definitions = map[string]definition{
	"$ref": {kind: texts}, "allOf": {kind: arrays}, "anyOf": {kind: arrays}, "oneOf": {kind: arrays}, "not": {kind: schemas},
	"if":   {kind: schemas, since: draft7},
	"type": {kind: texts | arrays}, "enum": {kind: arrays}, "const": {kind: allTypes, since: draft6}, "discriminator": {kind: allTypes},

	"minLength": {texts, numbers, 0}, "maxLength": {texts, numbers, 0}, "pattern": {texts, texts, 0}, "format": {texts, texts, 0},

	"minimum": {numbers, numbers, 0}, "maximum": {numbers, numbers, 0}, "multipleOf": {numbers, numbers, 0},
	"exclusiveMinimum": {numbers, numbers | booleans, 0}, "exclusiveMaximum": {numbers, numbers | booleans, 0},

	"items": {arrays, schemas | arrays, 0}, "prefixItems": {arrays, arrays, draft2020}, "additionalItems": {arrays, schemas, 0},
	"unevaluatedItems": {arrays, schemas, draft2019}, "contains": {arrays, schemas, draft6},
	"minItems": {arrays, numbers, 0}, "maxItems": {arrays, numbers, 0}, "uniqueItems": {arrays, booleans, 0},

	"properties": {objects, objects, 0}, "patternProperties": {objects, objects, 0}, "additionalProperties": {objects, schemas, 0},
	"unevaluatedProperties": {objects, schemas, draft2019}, "propertyNames": {objects, schemas, draft6},
	"required": {objects, arrays, 0}, "minProperties": {objects, numbers, 0}, "maxProperties": {objects, numbers, 0},
	"dependencies": {objects, objects, 0}, "dependentRequired": {objects, objects, draft2019}, "dependentSchemas": {objects, objects, draft2019},
}

// These keywords appear only in derived schemas.
const (
	// notListed and notMatching are the opposites of enum and pattern.
	notListed   = "!enum"
	notMatching = "!pattern"
	// noOtherBranch rules out the siblings of a branch of oneOf.
	noOtherBranch = "!oneOf"
	// condition is a schema whose alternatives multiply only once the rest is known.
	condition = "!if"
)

// annotations rule no value out by themselves.
var annotations = []string{
	"$schema", "$id", "$comment", "$defs", "definitions", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary",
	"title", "description", "default", "example", "examples", "deprecated", "readOnly", "writeOnly",
	"contentEncoding", "contentMediaType", "contentSchema", "nullable", "then", "else",
}

var unsupported = []string{"$dynamicRef", "$recursiveRef", "minContains", "maxContains"}

// keywordsOf lists the keywords of one schema that are enforced, and reports or refuses the others.
func (c *schemaCompiler) keywordsOf(schema *value) keywords {
	own, known := c.read[schema]
	if known || !c.passes(schema, func() { schema.must(schemas, "a schema: an object or a boolean") }) {
		return own
	}
	c.spend(len(schema.children))
	for _, keyword := range schema.children {
		switch {
		case keyword.isDerived && keyword.name[0] == '!':
			own = append(own, keyword)
		case !c.isAssertion(keyword):
		case c.passes(keyword, func() { c.check(keyword) }):
			own = append(own, c.rewrite(keyword)...)
		default:
			delete(schema.members, keyword.name)
		}
	}
	c.read[schema] = own
	return own
}

// isAssertion also finds out whether the keyword is moot.
func (c *schemaCompiler) isAssertion(keyword *value) bool {
	name := keyword.name
	defined, isDefined := definitions[name]
	// Until 2019, a $ref hid its siblings.
	isHidden := c.draft <= draft7 && name != "$ref" && keyword.parent.members["$ref"] != nil
	keyword.isMoot = !keyword.isDerived && (isHidden || c.draft < defined.since || name == "dependencies" && c.draft > draft7)
	switch {
	case slices.Contains(annotations, name) || strings.HasPrefix(name, "x-"):
	case name == "minContains" && keyword.text == "1" || name == "uniqueItems" && keyword.text == "false":
	case slices.Contains(unsupported, name):
		c.cannot(keyword, "the keyword %s is not enforced; remove it", excerpt(name))
	case !isDefined:
		c.report.add(undefined, excerpt(name))
	case name == "format" && slices.Contains(descriptiveFormats, keyword.text):
	case name == "format" && formats[keyword.text] == "", name == "required" && keyword.kind == booleans, isHidden && strings.HasSuffix(name, "Of"):
		c.remark(unenforced, keyword)
	default:
		return true
	}
	return false
}

var nouns = map[types]string{
	texts: "a string", arrays: "an array", objects: "an object", booleans: "a boolean", numbers: "a number", numbers | booleans: "a number",
	schemas: "a schema: an object or a boolean", schemas | arrays: "a schema: an object or a boolean", texts | arrays: "a string or an array",
}

// check refuses a keyword that is malformed, so that nothing after it has to.
func (c *schemaCompiler) check(keyword *value) {
	kind := definitions[keyword.name].kind
	if keyword.target != nil || keyword.types != 0 {
		return
	}
	switch keyword.must(kind, nouns[kind]); keyword.name {
	case "$ref":
		keyword.referent = c.resolve(keyword)
	case "type":
		keyword.types = keyword.namedTypes()
	case "pattern":
		c.pattern(keyword, keyword.text, surely)
	case "patternProperties":
		for _, schema := range keyword.children {
			c.pattern(schema, schema.name, surely)
		}
	case "required":
		keyword.strings()
	case "multipleOf":
		if keyword.number().Sign() <= 0 {
			keyword.refuse("must be more than 0")
		}
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		if keyword.kind == numbers {
			keyword.number()
		}
	default:
		if kind == numbers {
			keyword.count()
		}
	}
}

// rewrite turns the keywords that depend on the value into conditions.
func (c *schemaCompiler) rewrite(keyword *value) (conditions keywords) {
	add := func(either, or any) {
		derived := c.derive(keyword, has(condition, has("anyOf", jsontree.Array{either, or}))).children[0]
		derived.isMoot, conditions = keyword.isMoot, append(conditions, derived)
	}
	switch keyword.name {
	case "if":
		add(allOf(keyword, keyword.parent.members["then"]), allOf(c.not(keyword), keyword.parent.members["else"]))
	case "dependencies", "dependentRequired", "dependentSchemas":
		for _, entry := range keyword.children {
			var needs any = entry
			if entry.kind == arrays {
				needs = requiring(entry.strings()...)
			}
			add(has("properties", has(entry.name, false)), has("allOf", jsontree.Array{requiring(entry.name), needs}))
		}
	default:
		return keywords{keyword}
	}
	return conditions
}
