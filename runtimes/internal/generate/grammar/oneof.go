package grammar

import "slices"

// oneOf is generated as anyOf, which is right if no value fits two branches.
type oneOf struct {
	keyword  *value
	siblings keywords
}

func (c *schemaCompiler) checkExclusive(o oneOf) {
	var branches [][]keywords
	for i, branch := range o.keyword.children {
		branches = append(branches, c.product([]keywords{o.siblings}, c.alternatives(branch)))
		c.spend(i)
		for j := range i {
			if !c.disjoint(branches[j], branches[i], true) {
				o.keyword.refuse("cannot be enforced, since a value might match both branch %d and branch %d; "+
					"use anyOf, or give the branches different types or a required property with different constants", j, i)
			}
		}
	}
}

// disjoint errs towards false. With descend, it compares objects by their properties.
func (c *schemaCompiler) disjoint(left, right []keywords, descend bool) bool {
	for _, a := range left {
		for _, b := range right {
			c.spend(a.size() + b.size())
			both := a.and(b)
			literals, listed := c.literals(both.all("type", "enum", "const"))
			switch common := both.allowedTypes(); {
			case common == 0 || listed && len(literals) == 0:
			case common == objects && descend && (c.differ(a, b) || c.differ(b, a)):
			default:
				return false
			}
		}
	}
	return true
}

// differ reports whether a requires a property that b cannot have with the same value.
func (c *schemaCompiler) differ(a, b keywords) bool {
	ours, theirs := a.group(memberKeywords...), b.group(memberKeywords...)
	// A tag is required only of what is generated, so it counts only if both have it.
	names, theirTags := a.tags(), b.tags()
	c.spend(len(names) * len(theirTags))
	names = slices.DeleteFunc(names, func(tag string) bool { return !slices.Contains(theirTags, tag) })
	names = append(names, a.all("required").required()...)
	c.spend(len(names))
	return slices.ContainsFunc(names, func(name string) bool {
		return c.disjoint(c.alternatives(memberSchema(ours, name)), c.alternatives(memberSchema(theirs, name)), false)
	})
}
