package grammar

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"sync"
)

// listed gives the values of an enum or a const.
func (v *value) listed() []*value {
	if v = v.actual(); v.name == "enum" {
		return v.children
	}
	return []*value{v}
}

// candidates are the values that every enum and const lists, and that no opposite of one does.
func (c *schemaCompiler) candidates(k keywords) (candidates []*value, listed bool) {
	lists := k.all("enum", "const")
	if len(lists) == 0 {
		return nil, false
	}
	shortest := slices.MinFunc(lists, func(a, b *value) int { return len(a.listed()) - len(b.listed()) })
	c.spend(len(shortest.listed()) * len(k))
	others := k.without(shortest)
	return slices.DeleteFunc(slices.Clone(shortest.listed()), func(v *value) bool { return !c.fitsLists(others, v) }), true
}

func (c *schemaCompiler) fitsLists(k keywords, v *value) bool {
	for _, keyword := range k {
		if keyword.name != "enum" && keyword.name != "const" && keyword.name != notListed {
			continue
		}
		list := keyword.actual()
		if list.identities == nil {
			list.identities = map[string]bool{}
			for _, member := range list.listed() {
				list.identities[c.identity(member)] = true
			}
		}
		if c.spend(len(c.identity(v)) / 64); list.identities[c.identity(v)] == (keyword.name == notListed) {
			return false
		}
	}
	return true
}

// literals are the values of enum and const that the other keywords accept.
func (c *schemaCompiler) literals(k keywords) (literals []*value, listed bool) {
	if literals, listed = c.candidates(k); listed {
		accepts := c.judge(k)
		literals = slices.DeleteFunc(literals, func(v *value) bool { return !accepts(v) })
	}
	return literals, listed
}

// unlisted are the values that are ruled out one by one.
func (c *schemaCompiler) unlisted(k keywords) (values []*value) {
	for _, keyword := range k.all(notListed) {
		c.spend(len(keyword.listed()))
		values = append(values, keyword.listed()...)
	}
	return values
}

// judge tells whether a value surely fits a case, apart from its lists.
func (c *schemaCompiler) judge(k keywords) func(*value) bool {
	allowed, bounds, unit := k.allowedTypes(), k.numberRange(), c.unit(k)
	shape := sync.OnceValue(func() stringShape { return c.stringShape(k) })
	return func(v *value) bool {
		switch {
		case v.exactType()&allowed == 0:
			return false
		case v.kind == numbers:
			c.spend((1 + len(bounds)) * (v.number().Num().BitLen() + v.number().Denom().BitLen()) / 128)
			return bounds.has(v.number()) && (unit == nil || new(big.Rat).Quo(v.number(), unit).IsInt())
		case v.kind == texts:
			return c.fits(shape(), v.text)
		case v.kind == arrays:
			return c.fitsArray(k, v)
		case v.kind == objects:
			return c.fitsObject(k, v)
		}
		return true
	}
}

func (c *schemaCompiler) accept(v *value, schemas ...*value) bool {
	return slices.ContainsFunc(c.cases(schemas...), func(k keywords) bool {
		c.spend(8 + len(k))
		return c.fitsLists(k, v) && c.judge(k)(v)
	})
}

func (c *schemaCompiler) fitsArray(k keywords, v *value) bool {
	distinct := map[string]bool{}
	for i, item := range v.children {
		if distinct[c.identity(item)] = true; !c.accept(item, c.itemSchemas(k, i)...) {
			return false
		}
	}
	for _, schema := range k.all("contains") {
		if !slices.ContainsFunc(v.children, func(item *value) bool { return c.accept(item, schema) }) {
			return false
		}
	}
	return k.bounds("minItems", "maxItems").has(len(v.children)) && (len(distinct) == len(v.children) || len(k.all("uniqueItems")) == 0)
}

func (c *schemaCompiler) fitsObject(k keywords, v *value) bool {
	c.spend(k.size())
	keys := c.keyShapes(k)
	for _, member := range v.children {
		if !c.fitsAny(keys, member.name) || !c.accept(member, c.memberSchemas(k, member.name, possibly)...) {
			return false
		}
	}
	return k.bounds("minProperties", "maxProperties").has(len(v.children)) &&
		!slices.ContainsFunc(k.required(), func(name string) bool { return v.members[name] == nil })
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
	if v.identity != "" {
		return v.identity
	}
	var parts []string
	for _, child := range v.children {
		parts = append(parts, fmt.Sprintf("%q%s", child.name, c.identity(child)))
	}
	if slices.Sort(parts); v.kind == numbers {
		v.identity = v.number().String()
	} else {
		v.identity = fmt.Sprintf("(%d%q%s)", v.kind, v.text, strings.Join(parts, ","))
	}
	c.spend(len(v.identity))
	return v.identity
}

func (c *schemaCompiler) constant(v *value, strings []quoting, next nodeID) nodeID {
	switch v.kind {
	case texts:
		return c.quoted(v.text, strings, next)
	case objects:
		return c.constantObject(v, c.braces, next)
	case arrays:
		next = c.gap(c.literal("]", next))
		for i, item := range slices.Backward(v.children) {
			if next = c.gap(c.constant(item, c.braces.strings, next)); i > 0 {
				next = c.literal(",", next)
			}
		}
		return c.literal("[", next)
	default:
		return c.scalar(v.text, next)
	}
}

func (c *schemaCompiler) constantObject(v *value, l *layout, next nodeID) nodeID {
	if len(v.children) == 0 {
		return c.call(l.empty, next)
	}
	next = c.call(l.close, next)
	for i, member := range slices.Backward(v.children) {
		if next = c.member(l, member.name, c.constant(member, l.strings, done), next); i > 0 {
			next = c.call(l.between, next)
		}
	}
	return c.call(l.open, next)
}
