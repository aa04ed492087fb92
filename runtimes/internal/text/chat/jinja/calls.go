package jinja

import "slices"

type function func(r *renderer, a arguments) any

type arguments struct {
	list  []any
	named *Dict
}

// get is the argument at a position or of a name.
func (a arguments) get(position int, name string, fallback any) any {
	if position < len(a.list) {
		return a.list[position]
	}
	if value, found := a.named.Get(name); found {
		return value
	}
	return fallback
}

func (a arguments) need(position int, name string) any {
	if _, found := a.named.Get(name); !found && position >= len(a.list) {
		fail("the argument %s is missing", name)
	}
	return a.get(position, name, nil)
}

func (a arguments) from(position int) arguments { return arguments{a.list[position:], a.named} }

// arguments reads a call's arguments, after its opening bracket.
func (p *parser) arguments() func(*renderer) arguments {
	var parts []func(*renderer, *arguments)
	p.separated(")", func() {
		var name string
		spreadsNamed := p.accept("**")
		spreadsList := p.accept("*")
		if p.atName() && p.tokens[1].text == "=" {
			name = p.name()
			p.expect("=")
		}
		e := p.expression()
		parts = append(parts, func(r *renderer, a *arguments) {
			if a.named == nil && (spreadsNamed || name != "") {
				a.named = &Dict{}
			}
			switch value := r.eval(e); {
			case spreadsNamed:
				r.update(a.named, value)
			case spreadsList:
				a.list = r.join(a.list, r.items(value))
			case name != "":
				r.set(a.named, name, value)
			default:
				a.list = append(a.list, value)
			}
		})
	})
	return func(r *renderer) (a arguments) {
		for _, part := range parts {
			part(r, &a)
		}
		return a
	}
}

func noArguments(*renderer) arguments { return arguments{} }

func (r *renderer) call(callee any, a arguments) any {
	switch f := defined(callee).(type) {
	case function:
		return f(r, a)
	case *loop:
		return f.recurse(r, a)
	}
	fail("%s cannot be called", typeName(callee))
	return nil
}

// signature is a macro's parameters. A default may be nil.
type signature struct {
	names    []string
	defaults []expression
}

func (p *parser) signature() (s signature) {
	p.expect("(")
	p.separated(")", func() {
		s.names = append(s.names, p.name())
		var fallback expression
		if p.accept("=") {
			fallback = p.expression()
		}
		s.defaults = append(s.defaults, fallback)
	})
	return s
}

// macro reads a body, and gives the expression that closes it over its scope.
func (p *parser) macro(name string, s signature, end string) expression {
	body, _ := p.bodyWithLoop(false, end)
	takesMore, takesMoreNamed := p.names["varargs"], p.names["kwargs"]
	return func(r *renderer) any {
		const closureBytes = 512 // It keeps a scope alive.
		r.allocate(1, closureBytes)
		outer := r.scope
		return function(func(r *renderer, a arguments) any {
			if len(a.list) > len(s.names) && !takesMore {
				fail("macro %s takes %d arguments, not %d", name, len(s.names), len(a.list))
			}
			inner, more := outer.child(), &Dict{}
			inner.names["varargs"], inner.names["kwargs"] = tuple(a.list[min(len(s.names), len(a.list)):]), more
			for key, value := range a.named.all {
				r.step(1 + len(s.names)/8)
				switch parameter := r.text(key); {
				case parameter == "caller":
					inner.names[parameter] = value
				case slices.Contains(s.names, parameter):
				case takesMoreNamed:
					r.set(more, key, value)
				default:
					fail("macro %s has no parameter %.40s", name, parameter)
				}
			}
			s.bind(r, inner, a)
			line := r.line
			text := r.capture(func() { r.runIn(inner, body) })
			r.line = line
			return text
		})
	}
}

func (s signature) bind(r *renderer, inner *scope, a arguments) {
	r.step(len(s.names) + 4)
	for i, name := range s.names {
		if _, isNamed := a.named.Get(name); i >= len(a.list) && !isNamed && s.defaults[i] != nil {
			inner.names[name] = r.evalIn(inner, s.defaults[i])
		} else {
			inner.names[name] = a.get(i, name, undefined{name})
		}
	}
}

func (p *parser) callTag() func(*renderer) flow {
	var s signature
	if p.at("(") {
		s = p.signature()
	}
	name := p.name()
	p.expect("(")
	args := p.arguments()
	caller := p.macro("caller", s, "endcall")
	return plain(func(r *renderer) {
		a := args(r)
		if a.named == nil {
			a.named = &Dict{}
		}
		r.set(a.named, "caller", r.eval(caller))
		r.write(r.text(r.call(r.scope.lookUp(name), a)))
	})
}
