package grammar

import "slices"

// maxCases bounds the ways in which one alternative's conditions are met. Leaving one out is safe.
const maxCases = 128

// cases rewrites what all the schemas accept as a choice with no condition or negation at its top.
func (c *schemaCompiler) cases(schemas ...*value) (all []keywords) {
	for _, k := range c.conjunction(schemas) {
		s := c.settle(k)
		if c.spend(len(s.cases)); len(s.cases) == 0 && s.doubt != nil {
			c.cannot(s.doubt, "no value that is sure to fail this schema can be generated; remove the not or if, or use anyOf for oneOf")
			all = append(all, slices.DeleteFunc(slices.Clone(k), isOpen))
		}
		all = append(all, s.cases...)
	}
	return all
}

type settlement struct {
	cases []keywords
	// doubt is a keyword that some values meet in a way that no case has.
	doubt *value
}

func isOpen(keyword *value) bool {
	return keyword.name == "not" || keyword.name == noOtherBranch || keyword.name == condition
}

// settle replaces each open keyword in turn with the ways to meet it that the others leave.
func (c *schemaCompiler) settle(start keywords) *settlement {
	// While it is worked out, a look into its own members takes it to have a case.
	s := &settlement{cases: []keywords{start}}
	if c.spend(len(start)); !slices.ContainsFunc(start, isOpen) {
		return s
	} else if known := c.settled[start.key()]; known != nil {
		return known
	}
	c.settled[start.key()] = s
	var cases []keywords
	for stack := []keywords{start}; len(stack) > 0; {
		k := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		at := slices.IndexFunc(k, isOpen)
		if at < 0 {
			if cases = append(cases, k); len(cases) == maxCases && len(stack) > 0 {
				c.remark(narrowed, start[slices.IndexFunc(start, isOpen)])
				break
			}
			continue
		}
		open, rest := k[at], k.without(k[at])
		ways, isExact := c.waysToMeet(open, rest)
		if free := slices.IndexFunc(ways, func(way keywords) bool { return c.changesNothing(rest, way) }); free >= 0 {
			stack = append(stack, c.and(rest, ways[free]))
			continue
		}
		for _, way := range slices.Backward(ways) {
			both := c.and(rest, way)
			isViable, isSure := c.isViable(both, way)
			if isExact = isExact && isSure; isViable {
				stack = append(stack, both)
			}
		}
		if !isExact {
			s.doubt = open
		}
	}
	s.cases = cases
	return s
}

func (c *schemaCompiler) waysToMeet(open *value, k keywords) (ways []keywords, isExact bool) {
	banned := []*value{open}
	switch open.name {
	case condition:
		return c.alternatives(open), true
	case noOtherBranch:
		banned = keywords(open.target.parent.children).without(open.target)
	}
	var shared types
	intended := k.intendedTypes()
	banned = slices.DeleteFunc(banned, func(schema *value) bool {
		overlap := c.overlap(k, schema)
		shared |= overlap
		return overlap&intended == 0
	})
	var way keywords
	if shared&^intended != 0 {
		way = append(way, c.keywordsOf(c.derive(open, only(intended)))...)
	}
	switch {
	case len(banned) == 0:
	case open.name == "not":
		return c.negation(open, k)
	case c.isLenient():
		// Few who write oneOf mean more than anyOf, and to hold them to it can force odd values.
		c.remark(unenforced, open)
	default:
		for _, schema := range banned {
			way = append(way, c.keywordsOf(c.not(schema))...)
		}
	}
	return []keywords{way}, true
}

// changesNothing reports whether a way only forbids properties that k would not generate.
func (c *schemaCompiler) changesNothing(k, way keywords) bool {
	for _, keyword := range way {
		switch keyword.name {
		case "type":
			if k.intendedTypes()&^keyword.types != 0 {
				return false
			}
		case "properties":
			c.spend(k.size())
			names, _ := k.names()
			isGenerated := func(member *value) bool { return !member.isFalse() || slices.Contains(names, member.name) }
			if !keyword.isDerived || k.isOpenEnded() || len(k.all("patternProperties")) > 0 || slices.ContainsFunc(keyword.children, isGenerated) {
				return false
			}
		default:
			return false
		}
	}
	return true
}

// isViable saves the work on a case that would turn out to have no value.
func (c *schemaCompiler) isViable(k, added keywords) (isViable, isSure bool) {
	if c.possibleTypes(k, k.tags(), comparedDepth)&k.intendedTypes() == 0 {
		return false, true
	}
	for _, name := range added.required() {
		isViable, isSure = false, true
		for _, member := range c.conjunction(c.memberSchemas(k, name, possibly)) {
			s := c.settle(member)
			isViable, isSure = isViable || len(s.cases) > 0, isSure && s.doubt == nil
		}
		if !isViable {
			return false, isSure
		}
	}
	return true, true
}

// comparedDepth is how many levels of required properties may tell two schemas apart at a glance.
const comparedDepth = 2

// overlap has every type in which a value that is generated for k might fit the schema.
func (c *schemaCompiler) overlap(k keywords, schema *value) (shared types) {
	for _, other := range c.alternatives(schema) {
		// A tag is required only of what is generated.
		shared |= c.possibleTypes(c.and(k, other), k.tags(), comparedDepth)
	}
	return shared
}

// possibleTypes leaves a type out only if no validator would accept a value of it that has the tags.
func (c *schemaCompiler) possibleTypes(k keywords, tags []string, depth int) types {
	c.spend(1 + len(k))
	k = k.binding()
	possible := k.allowedTypes()
	if candidates, listed := c.candidates(k); listed {
		var found types
		for _, v := range candidates {
			found |= v.exactType()
		}
		possible &= found
	}
	if length := k.bounds("minLength", "maxLength"); length.need > length.room {
		possible &^= texts
	}
	if k.numberRange().isEmpty() {
		possible &^= numbers
	}
	if possible&objects == 0 || depth == 0 {
		return possible
	}
	required := slices.Concat(tags, k.all("required").required())
	c.spend(k.all("required").size())
	for _, name := range required {
		members := c.conjunction(c.memberSchemas(k, name, surely))
		if !slices.ContainsFunc(members, func(member keywords) bool { return c.possibleTypes(member, nil, depth-1) != 0 }) {
			return possible &^ objects
		}
	}
	return possible
}
