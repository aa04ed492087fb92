package grammar

import "slices"

// names lists the declared properties, and then the required ones that are not.
func (k keywords) names() (names []string, required map[string]bool) {
	seen, required := map[string]bool{}, map[string]bool{}
	add := func(name string) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	for _, keyword := range k.all("properties") {
		for _, property := range keyword.children {
			add(property.name)
		}
	}
	for _, name := range k.required() {
		add(name)
		required[name] = true
	}
	return names, required
}

// isOpenEnded says whether properties are generated that no name or pattern
// describes. A schema that describes some gets no others unless it asks for them.
func (k keywords) isOpenEnded() bool {
	if others := k.all("additionalProperties", "unevaluatedProperties"); len(others) > 0 {
		return !slices.ContainsFunc(others, (*value).isFalse)
	}
	return !slices.ContainsFunc(k.all("properties", "patternProperties"), func(keyword *value) bool { return !keyword.isDerived })
}

// memberSchemas are those that surely, or possibly, apply to a property.
func (c *schemaCompiler) memberSchemas(k keywords, name string, r reading) []*value {
	return c.applicable(k, r, func(keyword *value, r reading) (found []*value) {
		if keyword.name == "properties" && keyword.members[name] != nil {
			return []*value{keyword.members[name]}
		} else if keyword.name == "patternProperties" {
			for _, schema := range keyword.children {
				if c.matches(c.pattern(schema, schema.name, r), name) {
					found = append(found, schema)
				}
			}
		}
		return found
	})
}

// applicable adds the schemas for other properties to those that describe one by its name or a pattern.
func (c *schemaCompiler) applicable(k keywords, r reading, describing func(keyword *value, r reading) []*value) (all []*value) {
	c.spend(1 + len(k))
	describes := func(keyword *value) bool { return keyword != nil && len(describing(keyword, r.opposite())) > 0 }
	for _, keyword := range k {
		switch keyword.name {
		case "additionalProperties":
			if !describes(keyword.parent.members["properties"]) && !describes(keyword.parent.members["patternProperties"]) {
				all = append(all, keyword)
			}
		case "unevaluatedProperties":
			// A branch or a condition that is not in its scope may yet describe the property.
			c.spend(len(keyword.scope))
			if r == possibly && !slices.ContainsFunc(keyword.scope, describes) && len(keyword.scope.all("additionalProperties", keyword.name)) == 0 {
				all = append(all, keyword)
			}
		default:
			all = append(all, describing(keyword, r)...)
		}
	}
	return all
}

// region is the names that match some of the patterns of patternProperties, and none of the others.
type region struct {
	names   language
	matched []*value
}

func (c *schemaCompiler) regions(k keywords) []region {
	var patterns []*value
	for _, keyword := range k.all("patternProperties") {
		patterns = append(patterns, keyword.children...)
	}
	if len(patterns) == 1 && !k.isOpenEnded() { // The usual case needs no complement.
		return []region{{c.pattern(patterns[0], patterns[0].name, surely), patterns}}
	}
	regions := []region{{names: anyString}}
	for _, schema := range patterns {
		inside, outside := c.pattern(schema, schema.name, surely), c.complement(c.pattern(schema, schema.name, possibly))
		var split []region
		for _, r := range regions {
			split = append(split,
				region{c.intersection(r.names, inside), append(slices.Clip(r.matched), schema)},
				region{c.intersection(r.names, outside), r.matched})
		}
		regions = slices.DeleteFunc(split, func(r region) bool { return r.names.isEmpty() })
	}
	return slices.DeleteFunc(regions, func(r region) bool { return r.matched == nil && !k.isOpenEnded() })
}

func (c *schemaCompiler) regionSchemas(k keywords, r region) []*value {
	return c.applicable(k, possibly, func(keyword *value, _ reading) []*value {
		return slices.DeleteFunc(slices.Clone(r.matched), func(schema *value) bool { return schema.parent != keyword })
	})
}

// keyShapes are the names that propertyNames allows.
func (c *schemaCompiler) keyShapes(k keywords) (shapes []stringShape) {
	for _, key := range c.cases(k.all("propertyNames")...) {
		c.spend(key.size())
		if literals, listed := c.literals(key); listed {
			shapes = append(shapes, stringShape{c.wordTrie(stringsAmong(literals)), uncounted})
		} else if key.allowedTypes()&texts != 0 {
			shapes = append(shapes, c.stringShape(key))
		}
	}
	return shapes
}
