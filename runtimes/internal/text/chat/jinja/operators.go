package jinja

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

func (r *renderer) operate(left any, operator string, right any) any {
	if operator == "~" {
		return r.concatenate(r.text(left), r.text(right))
	}
	if format, ok := left.(string); ok && operator == "%" {
		return r.interpolate(format, right)
	}
	if result := calculate(defined(left), operator, defined(right)); result != nil {
		return result
	}
	if _, isCount := asInt(left); isCount && operator == "*" {
		left, right = right, left
	}
	count, isCount := asInt(right)
	count = max(count, 0)
	items, isList := asList(left)
	more, addsList := asList(right)
	switch text, isText := left.(string); {
	case operator == "+" && isText && is[string](right):
		return r.concatenate(text, right.(string))
	case operator == "+" && is[tuple](left) && is[tuple](right):
		return tuple(r.join(items, more))
	case operator == "+" && isList && addsList:
		return r.join(items, more)
	case operator == "*" && isText && isCount:
		return r.repeat(text, count)
	case operator == "*" && isList && isCount:
		r.allocate(count, max(len(items), 1)*itemBytes)
		if is[tuple](left) {
			return slices.Repeat(tuple(items), count)
		}
		return slices.Repeat(items, count)
	}
	fail("%s cannot be applied to %s and %s", operator, typeName(left), typeName(right))
	return nil
}

func (r *renderer) concatenate(a, b string) string {
	r.allocateText(0, len(a)+len(b))
	return a + b
}

func (r *renderer) repeat(text string, count int) string {
	count = min(max(count, 0), r.maxOutput+1)
	r.allocateText(0, count*len(text))
	return strings.Repeat(text, count)
}

// calculate is nil unless both operands are numbers.
func calculate(left any, operator string, right any) any {
	x, leftIsNumber := asFloat(left)
	y, rightIsNumber := asFloat(right)
	if !leftIsNumber || !rightIsNumber {
		return nil
	}
	if y == 0 && (operator[0] == '/' || operator == "%") || x == 0 && y < 0 && operator == "**" {
		fail("division by zero")
	}
	a, _ := asInt(left)
	b, _ := asInt(right)
	var whole int
	var approximate float64
	switch operator {
	case "+":
		whole, approximate = a+b, x+y
	case "-":
		whole, approximate = a-b, x-y
	case "*":
		whole, approximate = a*b, x*y
	case "/":
		return x / y
	case "**":
		if approximate = math.Pow(x, y); y < 0 {
			return approximate
		}
		whole = power(a, b)
	case "//":
		whole, _ = floorDivide(a, cmp.Or(b, 1))
		approximate = math.Round((x - modulo(x, y)) / y)
	case "%":
		_, whole = floorDivide(a, cmp.Or(b, 1))
		approximate = modulo(x, y)
	}
	if is[float64](left) || is[float64](right) {
		return approximate
	}
	if math.Abs(approximate) >= math.MaxInt64 {
		fail("the result of %s does not fit in 64 bits", operator)
	}
	return whole
}

// power is exact unless it overflows, where a float64 keeps only 53 bits.
func power(base, exponent int) int {
	result := 1
	for ; exponent > 0; base, exponent = base*base, exponent/2 {
		if exponent%2 == 1 {
			result *= base
		}
	}
	return result
}

// modulo has the sign of y, as in Python.
func modulo(x, y float64) float64 {
	remainder := math.Mod(x, y)
	if remainder != 0 && (remainder < 0) != (y < 0) {
		remainder += y
	}
	return math.Copysign(remainder, y)
}

func floorDivide(a, b int) (quotient, remainder int) {
	if a%b != 0 && (a < 0) != (b < 0) {
		return a/b - 1, a%b + b
	}
	return a / b, a % b
}

// holds evaluates a comparison.
func (r *renderer) holds(left any, operator string, right any) bool {
	switch operator {
	case "==":
		return r.equal(left, right)
	case "!=":
		return !r.equal(left, right)
	case "in":
		return r.contains(right, left)
	case "not in":
		return !r.contains(right, left)
	}
	order := r.compare(left, right)
	return order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2
}

func (r *renderer) contains(container, item any) bool {
	switch v := container.(type) {
	case string:
		r.read(v)
		return strings.Contains(v, needString(item))
	case *Dict:
		r.read(item)
		_, found := v.Get(item)
		return found
	}
	return slices.ContainsFunc(r.items(container), func(other any) bool { return r.equal(item, other) })
}

func (r *renderer) equal(a, b any) bool {
	r.enter()
	defer r.leave()
	switch x := a.(type) {
	case undefined:
		return is[undefined](b)
	case string:
		y, ok := b.(string)
		r.step(min(len(x), len(y)) / bytesPerStep)
		return ok && x == y
	case bool, int, float64:
		_, isNumber := asFloat(b)
		return isNumber && r.compare(a, b) == 0
	case []any, tuple, generator:
		left, _ := asList(a)
		right, isList := asList(b)
		return isList && is[tuple](a) == is[tuple](b) && slices.EqualFunc(left, right, r.equal)
	case *Dict:
		y, ok := b.(*Dict)
		return ok && len(x.keys) == len(y.keys) && !slices.ContainsFunc(x.keys, func(key any) bool {
			r.read(key)
			other, found := y.Get(key)
			return !found || !r.equal(x.values[key], other)
		})
	case function:
		return false
	}
	return a == b
}

func (r *renderer) compare(a, b any) int {
	r.enter()
	defer r.leave()
	x, leftIsNumber := asFloat(defined(a))
	y, rightIsNumber := asFloat(defined(b))
	left, leftIsList := asList(a)
	right, rightIsList := asList(b)
	switch {
	case is[int](a) && is[int](b):
		return cmp.Compare(a.(int), b.(int))
	case leftIsNumber && rightIsNumber:
		return cmp.Compare(x, y)
	case is[string](a) && is[string](b):
		r.read(a)
		return strings.Compare(a.(string), b.(string))
	case leftIsList && rightIsList:
		return slices.CompareFunc(left, right, r.compare)
	}
	fail("%s cannot be compared with %s", typeName(a), typeName(b))
	return 0
}
