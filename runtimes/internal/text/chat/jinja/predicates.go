package jinja

import "strings"

var comparisons = map[string]string{
	"eq": "==", "equalto": "==", "==": "==", "ne": "!=", "!=": "!=", "in": "in",
	"lt": "<", "lessthan": "<", "<": "<", "le": "<=", "<=": "<=",
	"gt": ">", "greaterthan": ">", ">": ">", "ge": ">=", ">=": ">=",
}

// satisfies applies one of Jinja's tests, as in "value is name".
func (r *renderer) satisfies(name string, value any, a arguments) bool {
	_, isList := asList(value)
	isIterable := isList || is[string](value) || is[*Dict](value) || is[undefined](value)
	switch name {
	case "defined":
		return !is[undefined](value)
	case "undefined":
		return is[undefined](value)
	case "none":
		return value == nil
	case "true":
		return value == true
	case "false":
		return value == false
	case "boolean":
		return is[bool](value)
	case "integer":
		return is[int](value) || is[longInteger](value)
	case "float":
		return is[float64](value)
	case "number":
		_, isNumber := asFloat(value)
		return isNumber || is[longInteger](value)
	case "string":
		return is[string](value)
	case "mapping":
		return is[*Dict](value)
	case "iterable":
		return isIterable
	case "sequence":
		return isIterable && !is[generator](value)
	case "callable":
		return is[function](value) || is[undefined](value)
	case "odd":
		return r.equal(r.operate(value, "%", 2), 1)
	case "even":
		return r.equal(r.operate(value, "%", 2), 0)
	case "divisibleby":
		return r.equal(r.operate(value, "%", a.need(0, "num")), 0)
	case "lower", "upper":
		text := r.text(value)
		return r.filter(name, text, arguments{}) == text && strings.ToLower(text) != strings.ToUpper(text)
	case "sameas":
		return is[bool](value) == is[bool](a.need(0, "other")) && r.equal(value, a.need(0, "other"))
	}
	if comparisons[name] == "" {
		fail("unknown test %.40q", name)
	}
	return r.holds(value, comparisons[name], a.need(0, "other"))
}
