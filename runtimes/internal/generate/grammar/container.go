package grammar

import (
	"cmp"
	"slices"
)

func (c *schemaCompiler) colon(next nodeID) nodeID {
	return c.literal(":", c.either(next, c.literal(" ", next)))
}

func (c *schemaCompiler) comma(next nodeID) nodeID { return c.literal(",", c.call(c.gap, next)) }

func (c *schemaCompiler) array(k keywords) nodeID {
	group := k.group("items", "prefixItems", "additionalItems")
	prefix, rest := group["prefixItems"], group["items"]
	if rest != nil && rest.kind == arrays && prefix == nil { // A tuple, before draft 2020-12.
		prefix, rest = rest, group["additionalItems"]
	}
	size, each := k.bounds("minItems", "maxItems"), &gate{}
	if size.room == 0 {
		return c.limit(size, c.literal("[]", done))
	}
	end := c.literal("]", done)
	after := func(item nodeID, mayEnd bool) nodeID {
		more := c.tick(each, c.comma(item))
		if !mayEnd {
			return more
		}
		return c.either(more, c.enough(c.call(c.gap, end)))
	}
	loop := c.placeholder()
	item := c.call(c.rule(rest), loop)
	c.define(loop, after(item, true))
	// Pruning cannot count, so it is shown which of the first items must be there.
	for i, schema := range slices.Backward(prefix.list()) {
		item = c.call(c.rule(schema), after(item, i+1 >= int(size.need)))
	}
	body := c.tick(each, item)
	if size.need == 0 {
		body = c.either(body, end)
	}
	return c.limit(size, c.literal("[", c.call(c.gap, body)))
}

var memberKeywords = []string{"properties", "additionalProperties", "patternProperties"}

// memberSchema is a schema that the property must satisfy, or nil.
func memberSchema(group map[string]*value, name string) *value {
	if properties := group["properties"]; properties != nil && properties.members[name] != nil {
		return properties.members[name]
	} else if group["patternProperties"] != nil {
		return nil
	}
	return group["additionalProperties"]
}

// object makes the named properties in the schema's order, and then any others.
func (c *schemaCompiler) object(k keywords) nodeID {
	group := k.group(memberKeywords...)
	names, required := propertyNames(k, group)
	size := k.bounds("minProperties", "maxProperties")
	for _, keyword := range k.all("minProperties") {
		if int(keywords{keyword}.bounds("minProperties", "").need) > max(len(required), 1) {
			keyword.refuse("is enforced only up to 1, or the number of required properties")
		}
	}
	if len(required) > int(size.room) || size.need > size.room {
		return never
	}
	keys := c.keyShapes(k)
	end, optional := c.literal("}", done), &gate{}

	// Going backwards, member starts any of the members that may come next.
	var member nodeID
	mayEnd := true
	after := func() nodeID {
		if !mayEnd {
			return c.comma(member)
		}
		// The tick of the member itself would come too late to rule out the comma.
		return c.either(c.add(node{op: opRoom, next: c.comma(member)}), c.call(c.gap, end))
	}
	loop := c.placeholder()
	member = c.tick(optional, c.otherMembers(group, names, keys, loop))
	c.define(loop, after())
	for _, name := range slices.Backward(names) {
		this := c.literal(quote(name), c.colon(c.call(c.rule(memberSchema(group, name)), after())))
		if !slices.ContainsFunc(keys, func(key stringShape) bool { return c.fits(key, name) }) {
			this = never
		}
		if required[name] {
			member, mayEnd = this, false
		} else {
			member = c.either(c.tick(optional, this), member)
		}
	}
	if mayEnd && size.need == 0 {
		member = c.either(member, end)
	}
	if size.room != unbounded {
		size.room -= int32(len(required))
	}
	return c.limit(count{room: size.room}, c.literal("{", c.call(c.gap, member)))
}

// propertyNames lists the declared properties, and then the required ones that are not.
func propertyNames(k keywords, group map[string]*value) (names []string, required map[string]bool) {
	declared := cmp.Or(group["properties"], &value{kind: objects}).must(objects, "an object")
	for _, property := range declared.children {
		names = append(names, property.name)
	}
	required = map[string]bool{}
	for _, name := range k.required() {
		if declared.members[name] == nil && !required[name] {
			names = append(names, name)
		}
		required[name] = true
	}
	if patterns := group["patternProperties"]; patterns != nil && (len(names) > 0 || len(patterns.must(objects, "an object").children) != 1) {
		patterns.refuse("is enforced only with one pattern, and no named properties beside it")
	}
	return names, required
}

// keyShapes are the names that propertyNames allows.
func (c *schemaCompiler) keyShapes(k keywords) (shapes []stringShape) {
	alternatives := []keywords{nil}
	for _, keyword := range k.all("propertyNames") {
		alternatives = c.product(alternatives, c.alternatives(keyword))
	}
	for _, key := range alternatives {
		c.spend(key.size())
		if literals, listed := c.literals(key); listed {
			var words []string
			for _, literal := range literals {
				if literal.kind == texts {
					words = append(words, literal.text)
				}
			}
			shapes = append(shapes, stringShape{c.wordTrie(words), uncounted})
		} else if key.allowedTypes()&texts != 0 {
			shapes = append(shapes, c.stringShape(key))
		}
	}
	return shapes
}

// otherMembers makes a member that is not named. A schema that names its
// properties gets none unless it asks for them.
func (c *schemaCompiler) otherMembers(group map[string]*value, names []string, keys []stringShape, next nodeID) nodeID {
	schema, allowed := group["additionalProperties"], anyString
	if patterns := group["patternProperties"]; patterns != nil {
		schema = patterns.children[0]
		allowed = c.pattern(schema, schema.name)
	} else if schema == nil && group["properties"] != nil || len(c.alternatives(schema)) == 0 {
		return never
	}
	allowed = c.intersection(allowed, c.allBut(names))
	var forks []nodeID
	for _, key := range keys {
		forks = append(forks, c.string(stringShape{c.intersection(key.language, allowed), key.length}))
	}
	return c.call(c.either(forks...), c.colon(c.call(c.rule(schema), next)))
}
