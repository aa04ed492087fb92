package jinja

import "slices"

func constant(value any) expression { return func(*renderer) any { return value } }

// separated reads items with commas between them, and then the closing bracket.
func (p *parser) separated(closer string, item func()) {
	for !p.accept(closer) {
		if item(); !p.at(closer) {
			p.expect(",")
		}
	}
}

func (r *renderer) evalAll(expressions []expression) []any {
	r.allocate(len(expressions)+1, itemBytes)
	values := make([]any, len(expressions))
	for i, e := range expressions {
		values[i] = r.eval(e)
	}
	return values
}

// tuple reads one item, or several with commas and no brackets.
func (p *parser) tuple(item func() expression) expression {
	items := []expression{item()}
	if !p.at(",") {
		return items[0]
	}
	for p.accept(",") && !p.at(")") && !p.at("%}") && !p.at("}}") {
		items = append(items, item())
	}
	return func(r *renderer) any { return tuple(r.evalAll(items)) }
}

// expression and the methods after it run from the loosest operator to the tightest.
func (p *parser) expression() expression {
	defer p.nest()()
	result := p.or()
	for p.accept("if") {
		then, condition, otherwise := result, p.or(), constant(undefined{"the missing else"})
		if p.accept("else") {
			otherwise = p.expression()
		}
		result = func(r *renderer) any {
			if truth(r.eval(condition)) {
				return r.eval(then)
			}
			return r.eval(otherwise)
		}
	}
	return result
}

func (p *parser) or() expression {
	return p.shortCircuit("or", true, func() expression { return p.shortCircuit("and", false, p.not) })
}

func (p *parser) shortCircuit(operator string, decisive bool, operand func() expression) expression {
	result := operand()
	for p.accept(operator) {
		left, right := result, operand()
		result = func(r *renderer) any {
			if value := r.eval(left); truth(value) == decisive {
				return value
			}
			return r.eval(right)
		}
	}
	return result
}

func negate(e expression) expression { return func(r *renderer) any { return !truth(r.eval(e)) } }

func (p *parser) not() expression {
	if !p.accept("not") {
		return p.comparison()
	}
	defer p.nest()()
	return negate(p.not())
}

func (p *parser) acceptAny(words ...string) string {
	if slices.ContainsFunc(words, func(word string) bool { return p.at(word) }) {
		return p.next().text
	}
	return ""
}

func (p *parser) comparison() expression {
	first := p.arithmetic(0)
	var operators []string
	var operands []expression
	for {
		operator := p.acceptAny("==", "!=", "<", "<=", ">", ">=", "in")
		if operator == "" && p.accept("not", "in") {
			operator = "not in"
		} else if operator == "" {
			break
		}
		operators, operands = append(operators, operator), append(operands, p.arithmetic(0))
	}
	if operators == nil {
		return first
	}
	return func(r *renderer) any {
		left := r.eval(first)
		for i, operator := range operators {
			right := r.eval(operands[i])
			if !r.holds(left, operator, right) {
				return false
			}
			left = right
		}
		return true
	}
}

var precedence = [][]string{{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}

func (p *parser) arithmetic(level int) expression {
	if level == len(precedence) {
		return p.filtered(p.unary())
	}
	result := p.arithmetic(level + 1)
	for {
		operator := p.acceptAny(precedence[level]...)
		if operator == "" {
			return result
		}
		left, right := result, p.arithmetic(level+1)
		result = func(r *renderer) any { return r.operate(r.eval(left), operator, r.eval(right)) }
	}
}

func (p *parser) unary() expression {
	sign := p.acceptAny("-", "+")
	if sign == "" {
		return p.postfix(p.primary())
	}
	defer p.nest()()
	operand := p.unary()
	return func(r *renderer) any { return r.operate(0, sign, r.eval(operand)) }
}

func (p *parser) filtered(result expression) expression {
	for {
		switch {
		case p.accept("|"):
			result = p.filter(result)
		case p.accept("is", "not"):
			result = negate(p.predicate(result))
		case p.accept("is"):
			result = p.predicate(result)
		default:
			return result
		}
	}
}

func (p *parser) filter(input expression) expression {
	name, args := p.name(), noArguments
	if p.accept("(") {
		args = p.arguments()
	}
	return func(r *renderer) any { return r.filter(name, r.eval(input), args(r)) }
}

func (p *parser) predicate(input expression) expression {
	name, args := p.name(), noArguments
	startsOperand := p.atName() || p.tokens[0].kind == literalToken || p.at("[") || p.at("{")
	if p.accept("(") {
		args = p.arguments()
	} else if startsOperand && !p.at("else") && !p.at("or") && !p.at("and") {
		operand := p.postfix(p.primary())
		args = func(r *renderer) arguments { return arguments{list: []any{r.eval(operand)}} }
	}
	return func(r *renderer) any { return r.satisfies(name, r.eval(input), args(r)) }
}

func (p *parser) postfix(result expression) expression {
	for {
		object := result
		switch {
		case p.accept("."):
			if p.tokens[0].kind == literalToken {
				index := p.next().value
				result = func(r *renderer) any { return r.item(r.eval(object), index) }
			} else {
				name := p.name()
				result = func(r *renderer) any { return r.attribute(r.eval(object), name) }
			}
		case p.accept("["):
			result = p.subscript(object)
		case p.accept("("):
			args := p.arguments()
			result = func(r *renderer) any { return r.call(r.eval(object), args(r)) }
		default:
			return result
		}
	}
}

func (p *parser) subscript(object expression) expression {
	bounds := []expression{constant(nil), constant(nil), constant(nil)}
	colons := 0
	for ; ; colons++ {
		if !p.at(":") && !p.at("]") {
			bounds[colons] = p.expression()
		}
		if colons == 2 || !p.accept(":") {
			break
		}
	}
	p.expect("]")
	if colons == 0 {
		return func(r *renderer) any { return r.item(r.eval(object), r.eval(bounds[0])) }
	}
	return func(r *renderer) any {
		return r.slice(r.eval(object), r.eval(bounds[0]), r.eval(bounds[1]), r.eval(bounds[2]))
	}
}

var keywords = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

func (p *parser) primary() expression {
	var items []expression
	switch {
	case p.tokens[0].kind == literalToken:
		return constant(p.literal())
	case p.accept("(", ")"):
		return constant(tuple{})
	case p.accept("("):
		inner := p.tuple(p.expression)
		p.expect(")")
		return inner
	case p.accept("["):
		p.separated("]", func() { items = append(items, p.expression()) })
		return func(r *renderer) any { return r.evalAll(items) }
	case p.accept("{"):
		p.separated("}", func() {
			key := p.expression()
			p.expect(":")
			items = append(items, key, p.expression())
		})
		return func(r *renderer) any {
			d := &Dict{}
			for pair := range slices.Chunk(r.evalAll(items), 2) {
				r.set(d, pair[0], pair[1])
			}
			return d
		}
	case !p.atName():
		fail("expected a value, not %.40s", p.next().text)
	}
	name := p.name()
	if value, isKeyword := keywords[name]; isKeyword {
		return constant(value)
	}
	return func(r *renderer) any { return r.scope.lookUp(name) }
}

// literal joins neighbouring strings, as Python does.
func (p *parser) literal() any {
	value := p.next().value
	text, isText := value.(string)
	if !isText {
		return value
	}
	joined := []byte(text)
	for {
		more, isText := p.tokens[0].value.(string)
		if !isText {
			p.names[string(joined)] = true
			return string(joined)
		}
		joined = append(joined, more...)
		p.next()
	}
}
