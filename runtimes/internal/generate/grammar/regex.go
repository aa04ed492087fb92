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
	lookaround = regexp.MustCompile(`^\(\?<?[=!]`)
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
// schema, anywhere inside and with ECMAScript's classes.
func (b *builder) regex(pattern string, inSchema bool) (language, error) {
	if len(pattern) > maxPatternBytes {
		return nil, fmt.Errorf("the expression's %d bytes exceed the limit of %d", len(pattern), maxPatternBytes)
	}
	pattern = respell(pattern, inSchema)
	b.spend(parsingSteps(pattern))
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok && lookaround.MatchString(bad.Expr) {
		return nil, errors.New("lookahead and lookbehind are not supported")
	} else if ok {
		return nil, fmt.Errorf("%s: %s", bad.Code, excerpt(bad.Expr))
	} else if err != nil {
		return nil, err
	}
	if inSchema {
		narrowDots(tree)
		padding := &syntax.Regexp{Op: syntax.OpStar, Sub: []*syntax.Regexp{{Op: syntax.OpAnyChar}}}
		tree = &syntax.Regexp{Op: syntax.OpConcat, Sub: []*syntax.Regexp{padding, tree, padding}}
	}
	size := expandedSize(tree)
	if size > maxNodes {
		return nil, fmt.Errorf("its automaton exceeds the limit of %d states; simplify it", maxNodes)
	}
	b.spend(size)
	compiled, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	for _, inst := range compiled.Inst {
		if inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0 {
			return nil, errors.New(`\b, \B, and ^ or $ under (?m) are not supported`)
		}
	}
	return b.languageOf(compiled), nil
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

// languageOf has a place for the start, and one for each instruction that follows a character.
func (b *builder) languageOf(compiled *syntax.Prog) language {
	type thread struct {
		pc uint32
		// ended says that it has passed a $, and can take no more characters.
		ended bool
	}
	var l language
	entries, places, classes := []uint32{uint32(compiled.Start)}, map[uint32]int{}, classCache{}
	for len(l) < len(entries) {
		var p place
		seen := map[thread]bool{}
		for stack := []thread{{pc: entries[len(l)]}}; len(stack) > 0; {
			t := stack[len(stack)-1]
			if stack = stack[:len(stack)-1]; seen[t] {
				continue
			}
			seen[t] = true
			b.spend(1)
			switch inst := &compiled.Inst[t.pc]; inst.Op {
			case syntax.InstFail:
			case syntax.InstMatch:
				p.accepts = true
			case syntax.InstAlt, syntax.InstAltMatch:
				stack = append(stack, thread{inst.Out, t.ended}, thread{inst.Arg, t.ended})
			case syntax.InstNop, syntax.InstCapture:
				stack = append(stack, thread{inst.Out, t.ended})
			case syntax.InstEmptyWidth:
				if atEnd := syntax.EmptyOp(inst.Arg) == syntax.EmptyEndText; atEnd || len(l) == 0 {
					stack = append(stack, thread{inst.Out, t.ended || atEnd})
				}
			default:
				if c := classes.of(inst); !t.ended && len(c.ranges) > 0 {
					if places[inst.Out] == 0 {
						places[inst.Out], entries = len(entries), append(entries, inst.Out)
					}
					p.edges = append(p.edges, edge{c, places[inst.Out]})
				}
			}
		}
		l = append(l, p)
	}
	return l
}

// classCache gives the copies of a repeated class one identity.
type classCache map[*rune]*class

func (cache classCache) of(inst *syntax.Inst) *class {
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
	cache[key] = newClass(ranges...)
	return cache[key]
}
