package grammar

import "slices"

type members struct {
	named []property
	// other is the rule for any member that is not named.
	other nodeID
}

type property struct {
	name       string
	value      nodeID
	isRequired bool
}

func (c *schemaCompiler) object(k keywords, l *layout) nodeID {
	names, required := k.names()
	size, keys := k.bounds("minProperties", "maxProperties"), c.keyShapes(k)
	if len(required) > int(size.room) || size.need > size.room {
		return never
	}
	m := members{other: c.otherMember(k, l, names, keys)}
	for _, name := range names {
		p := property{name, never, required[name]}
		if c.fitsAny(keys, name) {
			p.value = c.memberValue(l, name, c.memberSchemas(k, name, possibly))
		}
		m.named = append(m.named, p)
	}
	if m.other != never && int(size.need) > len(names)+1 { // The others may all have one name.
		c.cannot(k.all("minProperties")[0], "is enforced only up to one more than the number of named properties")
		size.need = 1
	} else if int(size.need) > len(names)+1 {
		return never
	}
	// From here on, size counts the optional members.
	if size.need = max(size.need-int32(len(required)), 0); size.room != unbounded {
		size.room -= int32(len(required))
	}
	var body nodeID
	if c.tool != nil && size == uncounted && len(names) <= maxMarks {
		body = c.inAnyOrder(m, l)
	} else {
		body = c.inOrder(m, l, int(size.need))
	}
	if body = c.call(l.open, body); len(required) == 0 && size.need == 0 {
		body = c.either(body, l.empty)
	}
	return c.limit(count{room: size.room}, body)
}

// member spells its name in place, since a call for each name that may come next would slow a mask.
func (c *schemaCompiler) member(l *layout, name string, value, next nodeID) nodeID {
	if next = c.afterName(l, value, next); next == never {
		return never
	}
	return c.call(l.beforeName, c.name(name, l, next))
}

func (b *builder) afterName(l *layout, value, next nodeID) nodeID {
	return b.call(l.afterName, b.call(value, b.call(l.afterValue, next)))
}

// inOrder makes the named members in the schema's order, and then any others. At least need are optional ones.
func (c *schemaCompiler) inOrder(m members, l *layout, need int) nodeID {
	// Going backwards, starts[n] starts any member that may come next while n more are needed.
	starts, optional, mayEnd := make([]nodeID, need+1), &gate{}, true
	after := func(need int) nodeID {
		more := c.call(l.between, starts[need])
		if !mayEnd || need > 0 {
			return more
		}
		// The tick of the member itself would come too late to rule out the comma.
		return c.either(c.add(node{op: opRoom, next: more}), l.close)
	}
	loop := c.placeholder()
	starts[0] = c.tick(optional, c.call(m.other, loop))
	if c.define(loop, after(0)); need > 0 {
		starts[1] = starts[0]
	}
	for _, p := range slices.Backward(m.named) {
		c.spend(need)
		for n := need; n >= 0; n-- {
			if p.isRequired {
				starts[n] = c.member(l, p.name, p.value, after(n))
			} else {
				starts[n] = c.either(c.tick(optional, c.member(l, p.name, p.value, after(max(n-1, 0)))), starts[n])
			}
		}
		mayEnd = mayEnd && !p.isRequired
	}
	return starts[need]
}

func (c *schemaCompiler) inAnyOrder(m members, l *layout) nodeID {
	required := &gate{}
	end := c.add(node{op: opMarked, gate: required, next: l.close})
	loop, starts := c.placeholder(), make([]nodeID, len(m.named))
	for i, p := range m.named {
		if starts[i] = c.member(l, p.name, p.value, loop); p.isRequired {
			required.marks |= 1 << i
			end = c.add(node{op: opProvided, callee: c.member(l, p.name, p.value, done), next: end})
		}
	}
	first, later := c.eachOnce(starts, l.between)
	other := c.call(m.other, loop)
	c.define(loop, later, c.call(l.between, other), end)
	return c.either(first, other)
}

func (c *schemaCompiler) otherMember(k keywords, l *layout, names []string, keys []stringShape) nodeID {
	var forks []nodeID
	for _, r := range c.regions(k) {
		value := c.memberValue(l, "", c.regionSchemas(k, r))
		if value == never {
			continue
		}
		allowed, quotings := c.intersection(r.names, c.allBut(names)), l.names
		if quotings == nil {
			allowed, quotings = c.intersection(allowed, bareNames), []quoting{{}}
		}
		for _, key := range keys {
			name := c.string(stringShape{c.intersection(key.language, allowed), key.length}, quotings)
			forks = append(forks, c.call(l.beforeName, c.call(name, c.afterName(l, value, done))))
		}
	}
	return c.either(forks...)
}
