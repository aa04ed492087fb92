package jinja

// forLoop is a compiled for tag.
type forLoop struct {
	bind            target
	condition       expression
	recursive       bool
	body, otherwise block
}

func (p *parser) forTag() func(*renderer) flow {
	f := &forLoop{bind: p.target()}
	p.expect("in")
	source := p.tuple(p.or)
	if p.accept("if") {
		f.condition = p.expression()
	}
	f.recursive = p.accept("recursive")
	var end string
	if f.body, end = p.bodyWithLoop(true, "else", "endfor"); end == "else" {
		f.otherwise, _ = p.body("endfor")
	}
	return func(r *renderer) flow { return f.run(r, r.scope, r.eval(source), 0) }
}

func (f *forLoop) run(r *renderer, outer *scope, source any, depth int) flow {
	state := &loop{forLoop: f, outer: outer, items: r.items(source), depth: depth}
	if f.condition != nil {
		state.items = r.keep(state.items, func(item any) bool {
			inner := outer.child()
			f.bind(r, inner, item)
			return truth(r.evalIn(inner, f.condition))
		})
	}
	if len(state.items) == 0 {
		return r.runIn(outer.child(), f.otherwise)
	}
	for index, item := range state.items {
		const stepsPerScope = 4
		r.step(stepsPerScope)
		inner := outer.child()
		state.index, inner.names["loop"] = index, state
		f.bind(r, inner, item)
		if r.runIn(inner, f.body) == breakLoop {
			break
		}
	}
	return proceed
}

// loop is the variable of that name.
type loop struct {
	*forLoop
	outer        *scope
	items        []any
	index, depth int
	lastSeen     any
}

func (l *loop) attribute(r *renderer, name string) any {
	switch name {
	case "index":
		return l.index + 1
	case "index0":
		return l.index
	case "revindex":
		return len(l.items) - l.index
	case "revindex0":
		return len(l.items) - l.index - 1
	case "first":
		return l.index == 0
	case "last":
		return l.index == len(l.items)-1
	case "length":
		return len(l.items)
	case "depth":
		return l.depth + 1
	case "depth0":
		return l.depth
	case "previtem":
		if l.index > 0 {
			return l.items[l.index-1]
		}
	case "nextitem":
		return r.item(l.items, l.index+1)
	case "cycle":
		return function(func(_ *renderer, a arguments) any { return a.need(l.index%max(len(a.list), 1), "value") })
	case "changed":
		return function(func(r *renderer, a arguments) any {
			before := l.lastSeen
			l.lastSeen = a.list
			return !r.equal(before, a.list)
		})
	}
	return undefined{name}
}

func (l *loop) recurse(r *renderer, a arguments) any {
	if !l.recursive {
		fail("loop can only be called in a loop that is marked recursive")
	}
	return r.capture(func() { l.run(r, l.outer, a.need(0, "iterable"), l.depth+1) })
}
