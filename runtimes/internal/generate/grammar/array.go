package grammar

import "slices"

// tuple lists the schemas that a keyword gives the first items, one each.
func (v *value) tuple() []*value {
	if v != nil && v.kind == arrays && (v.name == "prefixItems" || v.name == "items") {
		return v.children
	}
	return nil
}

func (k keywords) tupleLength() (length int) {
	for _, keyword := range k {
		length = max(length, len(keyword.tuple()))
	}
	return length
}

// itemSchemas are those that the item at an index must fit.
func (c *schemaCompiler) itemSchemas(k keywords, index int) (all []*value) {
	c.spend(len(k))
	for _, keyword := range k {
		if schema := keyword.itemSchema(index); schema != nil {
			all = append(all, schema)
		} else if keyword.name == "unevaluatedItems" {
			c.spend(len(keyword.scope))
			if !slices.ContainsFunc(keyword.scope, func(other *value) bool { return other.itemSchema(index) != nil || other.name == keyword.name }) {
				all = append(all, keyword)
			}
		}
	}
	return all
}

func (v *value) itemSchema(index int) *value {
	switch prefix, items := v.parent.members["prefixItems"], v.parent.members["items"]; {
	case index < len(v.tuple()):
		return v.tuple()[index]
	case v.name == "items" && v.kind != arrays && (index >= len(prefix.tuple()) || prefix.isMoot && !v.isMoot),
		v.name == "additionalItems" && items != nil && items.kind == arrays && index >= len(items.children):
		return v
	}
	return nil
}

func (c *schemaCompiler) array(k keywords) nodeID {
	size, width := k.bounds("minItems", "maxItems"), k.tupleLength()
	contains := k.all("contains")
	if len(contains) > 0 {
		size.need = max(size.need, 1)
	}
	if size.room == 0 {
		return c.limit(size, c.literal("[]", done))
	}
	if unique := k.all("uniqueItems"); len(unique) > 0 && size.room > 1 {
		if width == 0 && len(contains) == 0 {
			if set, isEnforced := c.uniqueItems(k, size); isEnforced {
				return set
			}
		}
		c.cannot(unique[0], "is enforced only where the items are strings of unbounded length, or an enum of up to %d values; remove it", maxMarks)
	}
	if len(contains) > 1 || len(contains) == 1 && width > 0 {
		c.cannot(contains[0], "is enforced only once in an array, and not in a tuple")
		contains = nil
	}
	each := &gate{}
	after := func(item nodeID, mayEnd bool) nodeID {
		more := c.tick(each, c.comma(item))
		if !mayEnd {
			return more
		}
		return c.either(more, c.arrayEnd())
	}
	rest, loop := c.itemSchemas(k, width), c.placeholder()
	other := c.rule(c.braces.strings, rest...)
	item := c.call(other, loop)
	c.define(loop, after(item, true))
	// Pruning cannot count, so it is shown which of the first items must be there.
	for i := width - 1; i >= 0; i-- {
		item = c.call(c.rule(c.braces.strings, c.itemSchemas(k, i)...), after(item, i+1 >= int(size.need)))
	}
	if len(contains) == 0 {
		return c.brackets(size, c.tick(each, item))
	}
	search := c.placeholder()
	match := c.call(c.rule(c.braces.strings, append(rest, contains[0])...), loop)
	c.define(search, c.tick(each, match), c.tick(&gate{rest: 1}, c.call(other, c.comma(search))))
	return c.brackets(size, search)
}

func (c *schemaCompiler) arrayEnd() nodeID { return c.enough(c.gap(c.literal("]", done))) }

func (c *schemaCompiler) brackets(size count, items nodeID) nodeID {
	if size.need == 0 {
		items = c.either(items, c.literal("]", done))
	}
	return c.limit(size, c.literal("[", c.gap(items)))
}
