package grammar

import (
	"encoding/json"
	"slices"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// negator lists ways for a value to fail a schema. Each is sure to, and some may be missing.
type negator struct {
	*schemaCompiler
	// beside is what the value must fit.
	beside  keywords
	ways    []keywords
	isExact bool
}

func (c *schemaCompiler) negation(schema *value, beside keywords) (ways []keywords, isExact bool) {
	n := &negator{schemaCompiler: c, beside: beside, isExact: true}
	n.negate(schema)
	return n.ways, n.isExact
}

func (n *negator) offer(origin *value, way jsontree.Object) {
	n.ways = append(n.ways, n.alternatives(n.derive(origin, way))...)
}

var opposites = map[string]string{
	"minLength": "maxLength", "maxLength": "minLength", "minItems": "maxItems", "maxItems": "minItems",
	"minProperties": "maxProperties", "maxProperties": "minProperties",
}

func (n *negator) negate(schema *value) {
	if schema = schema.actual(); schema.isFalse() {
		n.ways = append(n.ways, nil)
	}
	own := n.keywordsOf(schema).binding()
	n.spend(1 + own.size())
	for _, keyword := range own {
		n.negateKeyword(keyword)
	}
	if len(own.all("properties", "patternProperties", "additionalProperties")) > 0 {
		n.spend(n.beside.size())
		names, _ := slices.Concat(own, n.beside).names()
		for _, name := range names {
			for _, member := range n.memberSchemas(own, name, surely) {
				n.offer(member, requiring(name).With("type", objects).With("properties", has(name, n.not(member))))
			}
		}
	}
	own = own.all("items", "prefixItems", "additionalItems")
	for i := range own.tupleLength() + 1 {
		for _, item := range n.itemSchemas(own, i) {
			tuple := append(slices.Repeat(jsontree.Array{true}, i), n.not(item))
			n.offer(item, only(arrays).With("minItems", integer(i+1)).With("prefixItems", tuple))
		}
	}
}

func (n *negator) negateKeyword(keyword *value) {
	concerned := only(definitions[keyword.name].concerns)
	switch name := keyword.name; name {
	case "$ref":
		n.negate(keyword.referent)
	case condition:
		n.negate(keyword)
	case "allOf":
		for _, part := range keyword.children {
			n.negate(part)
		}
	case "anyOf", "oneOf":
		var none []*value
		for _, branch := range keyword.children {
			none = append(none, n.not(branch))
		}
		n.offer(keyword, allOf(none...))
		if name == "oneOf" {
			n.offerPairs(keyword)
		}
	case "not":
		n.offer(keyword, allOf(keyword))
	case "type":
		if others := allTypes &^ keyword.types; others != 0 {
			n.offer(keyword, only(others))
		}
	case "enum", "const":
		n.offer(keyword, has(notListed, keyword))
	case "pattern":
		n.offer(keyword, concerned.With(notMatching, keyword.text))
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		for _, b := range (keywords{keyword}).numberRange() {
			n.offer(keyword, concerned.With(b.opposite(), json.Number(keyword.text)))
		}
	case "minLength", "minItems", "minProperties":
		if least := int(keyword.count()); least > 0 {
			n.offer(keyword, concerned.With(opposites[name], integer(least-1)))
		}
	case "maxLength", "maxItems", "maxProperties":
		if most := int(keyword.count()); most < unbounded {
			n.offer(keyword, concerned.With(opposites[name], integer(most+1)))
		}
	case "required":
		for _, missing := range keyword.strings() {
			n.offer(keyword, only(objects).With("properties", has(missing, false)))
		}
	case "contains":
		n.offer(keyword, concerned.With("items", n.not(keyword)))
	case "properties", "prefixItems", "discriminator":
	case "additionalProperties", "patternProperties":
		n.isExact = n.isExact && !n.beside.isOpenEnded()
	default:
		n.isExact = false
	}
}

// offerPairs fails a oneOf by fitting two of its branches.
func (n *negator) offerPairs(union *value) {
	const maxBranches = 8
	if len(union.children) > maxBranches {
		n.isExact = false
		return
	}
	for i, branch := range union.children {
		for _, earlier := range union.children[:i] {
			n.offer(union, allOf(earlier, branch))
		}
	}
}
