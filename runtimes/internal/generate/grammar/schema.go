package grammar

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// maxIndent bounds whitespace, on which a model could otherwise spend every token.
const maxIndent = 32

// schemaCompiler turns a JSON Schema into rules. They make only values that the
// schema accepts, though not every way to write one.
type schemaCompiler struct {
	*builder
	root *value
	// gap is the rule for whitespace.
	gap nodeID

	expanded  map[*value][]keywords
	expanding map[*value]bool
	rules     map[string]nodeID
	languages map[string]language
	numbers   map[string]nodeID
	freeText  nodeID
	// unchecked holds each oneOf until the schemas that it may refer to are expanded.
	unchecked []oneOf
}

func (b *builder) schema(tree jsontree.Object) nodeID {
	b.spend(jsontree.SizeOf(tree).Bytes / 2) // For its values.
	c := &schemaCompiler{
		builder: b, root: new(value).place(tree, 0, new(int64)),
		expanded: map[*value][]keywords{}, expanding: map[*value]bool{},
		rules: map[string]nodeID{}, languages: map[string]language{}, numbers: map[string]nodeID{},
	}
	indent := done
	for range maxIndent {
		indent = b.either(done, b.literal(" ", indent), b.literal("\t", indent))
	}
	c.gap = b.either(done, b.literal(" ", done), b.literal("\n", indent))
	c.freeText = b.text(anyString, uncounted, true)
	start := c.rule(c.root)
	for ; len(c.unchecked) > 0; c.unchecked = c.unchecked[1:] {
		c.checkExclusive(c.unchecked[0])
	}
	return start
}

// alternatives rewrites a schema as a plain choice, with no $ref, allOf, anyOf
// or oneOf at its top. A nil schema accepts anything.
func (c *schemaCompiler) alternatives(schema *value) []keywords {
	if schema == nil || schema.kind == booleans && schema.text == "true" {
		return []keywords{nil}
	} else if known, ok := c.expanded[schema]; ok || schema.kind == booleans {
		return known
	} else if c.expanding[schema] {
		schema.refuse("refers to itself with no array or object in between")
	}
	c.expanding[schema] = true
	var own keywords
	var factors [][]keywords
	for _, keyword := range schema.must(objects, "a schema: an object or a boolean").children {
		switch _, enforced := assertions[keyword.name]; {
		case enforced:
			own = append(own, keyword)
		case keyword.name == "$ref":
			factors = append(factors, c.alternatives(c.root.resolve(keyword)))
		case keyword.name == "allOf":
			for _, part := range keyword.list() {
				factors = append(factors, c.alternatives(part))
			}
		case keyword.name == "anyOf" || keyword.name == "oneOf":
			var branches []keywords
			for _, branch := range keyword.list() {
				c.spend(len(c.alternatives(branch)))
				branches = append(branches, c.alternatives(branch)...)
			}
			factors = append(factors, branches)
		case !isAnnotation(keyword):
			keyword.refuse("the keyword %s is not enforced; remove it", excerpt(keyword.name))
		}
	}
	if keyword := schema.members["oneOf"]; keyword != nil {
		c.unchecked = append(c.unchecked, oneOf{keyword, own})
	}
	alternatives := []keywords{own}
	for _, factor := range factors {
		alternatives = c.product(alternatives, factor)
	}
	c.expanded[schema] = alternatives
	return alternatives
}

func (c *schemaCompiler) product(left, right []keywords) (all []keywords) {
	for _, a := range left {
		for _, b := range right {
			c.spend(8 + len(a) + len(b))
			all = append(all, a.and(b))
		}
	}
	return all
}

// rule makes the values of a schema.
func (c *schemaCompiler) rule(schema *value) nodeID {
	var forks []nodeID
	for _, k := range c.alternatives(schema) {
		c.spend(1 + len(k))
		key := k.key()
		if _, known := c.rules[key]; !known {
			c.rules[key] = c.placeholder()
			c.define(c.rules[key], c.values(k)...)
		}
		forks = append(forks, c.rules[key])
	}
	return c.either(forks...)
}

func (c *schemaCompiler) values(k keywords) (forks []nodeID) {
	c.spend(k.size())
	if literals, listed := c.literals(k); listed {
		for _, literal := range literals {
			forks = append(forks, c.constant(literal, done))
		}
		return forks
	}
	wanted := k.intendedTypes()
	if wanted&nulls != 0 {
		forks = append(forks, c.literal("null", done))
	}
	if wanted&booleans != 0 {
		forks = append(forks, c.literal("true", done), c.literal("false", done))
	}
	if wanted&numbers != 0 {
		forks = append(forks, c.number(k, wanted&fractions != 0))
	}
	if wanted&texts != 0 {
		forks = append(forks, c.string(c.stringShape(k)))
	}
	if wanted&arrays != 0 {
		forks = append(forks, c.array(k))
	}
	if wanted&objects != 0 {
		forks = append(forks, c.object(k))
	}
	return forks
}

// literals are the values of enum and const that the other keywords accept.
func (c *schemaCompiler) literals(k keywords) (literals []*value, listed bool) {
	lists := k.all("enum", "const")
	if len(lists) == 0 {
		return nil, false
	}
	for i, keyword := range lists {
		values := []*value{keyword}
		if keyword.name == "enum" {
			values = slices.Clone(keyword.list())
		}
		if c.spend(len(values) * len(k)); i > 0 {
			known := map[string]bool{}
			for _, v := range literals {
				known[c.identity(v)] = true
			}
			values = slices.DeleteFunc(values, func(v *value) bool { return !known[c.identity(v)] })
		}
		literals = values
	}
	allowed, bounds := k.allowedTypes(), k.numberRange()
	var shape *stringShape
	return slices.DeleteFunc(literals, func(v *value) bool {
		switch {
		case v.exactType()&allowed == 0:
			return true
		case v.kind == numbers:
			c.spend(len(bounds) * (v.number().Num().BitLen() + v.number().Denom().BitLen()) / 128)
			return !bounds.has(v.number())
		case v.kind == texts:
			if shape == nil {
				shape = new(c.stringShape(k))
			}
			return !c.fits(*shape, v.text)
		}
		for _, keyword := range k {
			if assertions[keyword.name] == v.kind {
				keyword.refuse("cannot be enforced together with %s", lists[0].path())
			}
		}
		return false
	}), true
}

func (v *value) exactType() types {
	switch {
	case v.kind != numbers:
		return v.kind
	case v.number().IsInt():
		return integers
	default:
		return fractions
	}
}

// identity is the same for values that JSON Schema holds equal.
func (c *schemaCompiler) identity(v *value) string {
	c.spend(1 + len(v.name) + len(v.text))
	if v.kind == numbers {
		identity := v.number().String()
		c.spend(len(identity))
		return identity
	}
	var parts []string
	for _, child := range v.children {
		parts = append(parts, quote(child.name)+c.identity(child))
	}
	slices.Sort(parts)
	return fmt.Sprintf("(%d%q%s)", v.kind, v.text, strings.Join(parts, ","))
}

func (c *schemaCompiler) constant(v *value, next nodeID) nodeID {
	brackets := "[]"
	switch v.kind {
	case texts:
		return c.literal(quote(v.text), next)
	case objects:
		brackets = "{}"
	case arrays:
	default:
		return c.literal(v.text, next)
	}
	next = c.literal(brackets[1:], next)
	for i, child := range slices.Backward(v.children) {
		if i == len(v.children)-1 {
			next = c.call(c.gap, next)
		}
		if next = c.constant(child, next); v.kind == objects {
			next = c.literal(quote(child.name), c.colon(next))
		}
		if next = c.call(c.gap, next); i > 0 {
			next = c.literal(",", next)
		}
	}
	return c.literal(brackets[:1], next)
}

// quote escapes only what JSON requires, as a model would.
func quote(text string) string {
	quoted := []byte{'"'}
	for _, char := range text {
		if plainCharacters.has(char) {
			quoted = utf8.AppendRune(quoted, char)
		} else {
			quoted = append(quoted, `\`+escape(char)...)
		}
	}
	return string(append(quoted, '"'))
}
