package jinja

import (
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxNesting bounds the parser's own recursion.
const maxNesting = 200

type parser struct {
	tokens  []token
	line    int
	nesting int
	// inLoop says that break and continue have a loop to act on.
	inLoop bool
	names  map[string]bool
}

func (p *parser) next() token {
	t := p.tokens[0]
	if p.line = t.line; t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

// at reports whether these words come next.
func (p *parser) at(words ...string) bool {
	for i, word := range words {
		if p.tokens[i].kind != wordToken || p.tokens[i].text != word {
			return false
		}
	}
	return true
}

func (p *parser) accept(words ...string) bool {
	found := p.at(words...)
	for i := 0; found && i < len(words); i++ {
		p.next()
	}
	return found
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		fail("expected %s, not %.40s", word, p.next().text)
	}
}

func (p *parser) atName() bool {
	first, _ := utf8.DecodeRuneInString(p.tokens[0].text)
	return p.tokens[0].kind == wordToken && (first == '_' || unicode.IsLetter(first))
}

func (p *parser) name() string {
	if !p.atName() {
		fail("expected a name, not %.40s", p.next().text)
	}
	name := p.next().text
	p.names[name] = true
	return name
}

func (p *parser) nest() (leave func()) {
	if p.nesting++; p.nesting > maxNesting {
		fail("it nests more than %d levels deep", maxNesting)
	}
	return func() { p.nesting-- }
}

// block reads up to the name of one of the tags, which it returns.
func (p *parser) block(ends ...string) (body block, end string) {
	defer p.nest()()
	for {
		t := p.next()
		switch {
		case t.kind == endToken && len(ends) > 0:
			fail("{%% %s %%} is missing", ends[len(ends)-1])
		case t.kind == endToken:
			return body, ""
		case t.kind == textToken:
			if t.text != "" {
				body = append(body, statement{t.line, plain(func(r *renderer) { r.write(t.text) })})
			}
		case t.text == "{{":
			value := p.tuple(p.expression)
			p.expect("}}")
			body = append(body, statement{t.line, plain(func(r *renderer) { r.write(r.text(r.eval(value))) })})
		default:
			tag := p.name()
			if slices.Contains(ends, tag) {
				return body, tag
			}
			body = append(body, statement{t.line, p.tag(tag)})
			p.expect("%}")
		}
	}
}

// body ends the open tag, and reads the block that follows it.
func (p *parser) body(ends ...string) (block, string) {
	p.accept(":")
	p.expect("%}")
	return p.block(ends...)
}

// bodyWithLoop is body for a tag that starts a loop, or that hides one.
func (p *parser) bodyWithLoop(inLoop bool, ends ...string) (block, string) {
	outer := p.inLoop
	p.inLoop = inLoop
	defer func() { p.inLoop = outer }()
	return p.body(ends...)
}

func plain(run func(*renderer)) func(*renderer) flow {
	return func(r *renderer) flow {
		run(r)
		return proceed
	}
}

func (p *parser) tag(name string) func(*renderer) flow {
	switch name {
	case "if":
		return p.ifTag()
	case "for":
		return p.forTag()
	case "set":
		return p.setTag()
	case "with":
		return p.withTag()
	case "macro":
		name := p.name()
		define := p.macro(name, p.signature(), "endmacro")
		return plain(func(r *renderer) { r.scope.names[name] = r.eval(define) })
	case "call":
		return p.callTag()
	case "filter":
		text := p.filteredBlock(true, "endfilter")
		return plain(func(r *renderer) { r.write(r.text(r.eval(text))) })
	case "generation": // It marks the assistant's words for training.
		body, _ := p.bodyWithLoop(false, "endgeneration")
		return func(r *renderer) flow { return r.runIn(r.scope.child(), body) }
	case "break", "continue":
		if !p.inLoop {
			fail("%s is outside a loop", name)
		}
		f := map[string]flow{"break": breakLoop, "continue": continueLoop}[name]
		return func(*renderer) flow { return f }
	}
	fail("unexpected tag %.40q", name)
	return nil
}

func (p *parser) ifTag() func(*renderer) flow {
	var conditions []expression
	var bodies []block
	var body, otherwise block
	end := "elif"
	for end == "elif" {
		conditions = append(conditions, p.tuple(p.expression))
		body, end = p.body("elif", "else", "endif")
		bodies = append(bodies, body)
	}
	if end == "else" {
		otherwise, _ = p.body("endif")
	}
	return func(r *renderer) flow {
		for i, condition := range conditions {
			if truth(r.eval(condition)) {
				return r.run(bodies[i])
			}
		}
		return r.run(otherwise)
	}
}

// target binds a value to a name, or unpacks it into several.
type target func(r *renderer, s *scope, value any)

func (p *parser) target() target {
	defer p.nest()()
	var parts []target
	for more := true; more; more = p.accept(",") {
		if p.accept("(") {
			parts = append(parts, p.target())
			p.expect(")")
			continue
		}
		name := p.name()
		if !p.accept(".") {
			parts = append(parts, func(_ *renderer, s *scope, value any) { s.names[name] = value })
			continue
		}
		attribute := p.name()
		parts = append(parts, func(r *renderer, s *scope, value any) {
			space, ok := s.lookUp(name).(namespace)
			if !ok {
				fail("%s is not a namespace, so its attributes cannot be set", name)
			}
			r.set(space.Dict, attribute, value)
		})
	}
	if len(parts) == 1 {
		return parts[0]
	}
	return func(r *renderer, s *scope, value any) {
		items := r.items(value)
		if len(items) != len(parts) {
			fail("cannot unpack %d values into %d names", len(items), len(parts))
		}
		r.step(len(parts))
		for i, part := range parts {
			part(r, s, items[i])
		}
	}
}

func (p *parser) setTag() func(*renderer) flow {
	bind := p.target()
	var value expression
	if p.accept("=") {
		value = p.tuple(p.expression)
	} else {
		value = p.filteredBlock(p.accept("|"), "endset")
	}
	return plain(func(r *renderer) { bind(r, r.scope, r.eval(value)) })
}

// filteredBlock is the text of a block, through the filters of its opening tag.
func (p *parser) filteredBlock(hasFilter bool, end string) expression {
	var body block
	text := expression(func(r *renderer) any { return r.capture(func() { r.runIn(r.scope.child(), body) }) })
	for ; hasFilter; hasFilter = p.accept("|") {
		text = p.filter(text)
	}
	body, _ = p.bodyWithLoop(false, end)
	return text
}

func (p *parser) withTag() func(*renderer) flow {
	var targets []target
	var values []expression
	for !p.at("%}") {
		targets = append(targets, p.target())
		p.expect("=")
		values = append(values, p.expression())
		p.accept(",")
	}
	body, _ := p.body("endwith")
	return func(r *renderer) flow {
		inner := r.scope.child()
		for i, bind := range targets {
			bind(r, inner, r.eval(values[i]))
		}
		return r.runIn(inner, body)
	}
}
