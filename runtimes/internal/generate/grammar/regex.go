package grammar

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
)

const maxPatternBytes = 32 << 10

var (
	lookbehind = regexp.MustCompile(`^\(\?<[=!]`)
	foldFlag   = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideRange  = regexp.MustCompile(`-(?:[^[:ascii:]]|\\x\{)`)
)

// parsingSteps is what package syntax may spend, where it cannot be interrupted:
// it copies a table for each \p, and folds the case of a range one by one.
func parsingSteps(pattern string) int {
	const table, foldedRange = 5_000, 50_000
	steps := len(pattern) + table*(strings.Count(pattern, `\p`)+strings.Count(pattern, `\P`))
	if foldFlag.MatchString(pattern) {
		steps += foldedRange * len(wideRange.FindAllStringIndex(pattern, -1))
	}
	return steps
}

// regex is the language of the strings that pattern matches: as a whole or, in a
// schema, anywhere inside.
func (b *builder) regex(pattern string, r reading) (language, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("the expression's %d bytes exceed the limit of %d", len(pattern), maxPatternBytes)
	}
	pattern = respell(pattern, r)
	b.spend(parsingSteps(pattern))
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok && lookbehind.MatchString(bad.Expr) {
		return nil, errors.New("lookbehind is not supported")
	} else if ok {
		return nil, fmt.Errorf("%s: %s", bad.Code, excerpt(bad.Expr))
	} else if err != nil {
		return nil, err
	}
	if r != asInGo {
		adapt(tree, r)
		tree = concat(anyText, tree, anyText)
	}
	size := expandedSize(tree)
	if size > maxNodes {
		return nil, fmt.Errorf("its automaton exceeds the limit of %d states; simplify it", maxNodes)
	}
	b.spend(size)
	if hasBoundary(tree) {
		return nil, errors.New(`\b, \B, and ^ or $ under (?m) are not supported`)
	}
	return b.languageOf(tree, b.newLookaheads(tree), true), nil
}

var anyText = &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}

func concat(parts ...*syntax.Regexp) *syntax.Regexp {
	return &syntax.Regexp{Op: syntax.OpConcat, Sub: parts}
}

func hasBoundary(tree *syntax.Regexp) bool {
	return slices.Contains([]syntax.Op{syntax.OpBeginLine, syntax.OpEndLine, syntax.OpWordBoundary, syntax.OpNoWordBoundary}, tree.Op) ||
		slices.ContainsFunc(tree.Sub, hasBoundary)
}

// expandedSize estimates the instructions that a tree makes, before they are made.
func expandedSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += expandedSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(tree.Min, tree.Max, 1)
	}
	return min(size, maxNodes+1)
}

// languageOf has a place for the start, and for each instruction that follows a
// character. With atStart, no text comes before its own.
func (b *builder) languageOf(tree *syntax.Regexp, ahead *lookaheads, atStart bool) language {
	type thread struct {
		pc uint32
		// ended says that it has passed a $, and can take no more characters.
		ended   bool
		pending promises
	}
	compiled, err := syntax.Compile(tree.Simplify())
	if err != nil {
		refuse("%w", err)
	}
	b.spend(len(compiled.Inst))
	var l language
	entries, places, classes := []thread{{pc: uint32(compiled.Start)}}, map[thread]int{}, classCache{}
	for len(l) < len(entries) {
		var p place
		seen, isFirst := map[thread]bool{}, atStart && len(l) == 0
		for stack := []thread{entries[len(l)]}; len(stack) > 0; {
			t := stack[len(stack)-1]
			if stack = stack[:len(stack)-1]; seen[t] {
				continue
			}
			seen[t] = true
			b.spend(1)
			switch inst := &compiled.Inst[t.pc]; inst.Op {
			case syntax.InstFail:
			case syntax.InstMatch:
				p.accepts = p.accepts || ahead.areKept(t.pending)
			case syntax.InstAlt, syntax.InstAltMatch:
				stack = append(stack, thread{inst.Out, t.ended, t.pending}, thread{inst.Arg, t.ended, t.pending})
			case syntax.InstNop:
				stack = append(stack, thread{inst.Out, t.ended, t.pending})
			case syntax.InstCapture:
				stack = append(stack, thread{inst.Out, t.ended, ahead.enter(t.pending, inst.Arg, isFirst)})
			case syntax.InstEmptyWidth:
				if atEnd := syntax.EmptyOp(inst.Arg) == syntax.EmptyEndText; atEnd || isFirst {
					stack = append(stack, thread{inst.Out, t.ended || atEnd, t.pending})
				}
			default:
				if c := classes.of(b, inst); !t.ended && len(c.ranges) > 0 {
					ahead.step(c, t.pending, "", func(c *class, pending promises) {
						to := thread{pc: inst.Out, pending: pending}
						if places[to] == 0 {
							b.spend(4)
							places[to], entries = len(entries), append(entries, to)
						}
						p.edges = append(p.edges, edge{c, places[to]})
					})
				}
			}
		}
		l = append(l, p)
	}
	return l
}

// classCache gives the copies of a repeated class one identity.
type classCache map[*rune]*class

func (cache classCache) of(b *builder, inst *syntax.Inst) *class {
	if len(inst.Rune) == 0 {
		return &class{}
	}
	key := &inst.Rune[0]
	if cache[key] != nil {
		return cache[key]
	}
	var ranges []runeRange
	for pair := range slices.Chunk(inst.Rune, 2) {
		ranges = append(ranges, runeRange{pair[0], pair[len(pair)-1]})
	}
	if char := *key; len(inst.Rune) == 1 && syntax.Flags(inst.Arg)&syntax.FoldCase != 0 {
		for other := unicode.SimpleFold(char); other != char; other = unicode.SimpleFold(other) {
			ranges = append(ranges, runeRange{other, other})
		}
	}
	cache[key] = b.canonical(newClass(ranges...))
	return cache[key]
}
