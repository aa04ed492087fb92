package grammar

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// JSON Schema's patterns are ECMAScript's, and package syntax reads Go's.

var (
	// patternItem matches what respell rewrites, tracks or must step over.
	patternItem = regexp.MustCompile(`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\u\{|` +
		`\\Q.*?(?:\\E|$)|\\.|\[:\^?[a-z]+:\]|\[\^?\]?|\]`)

	scriptDot = []rune{0, '\n' - 1, '\n' + 1, '\r' - 1, '\r' + 1, 0x2027, 0x202A, unicode.MaxRune}
)

// These go between a class's brackets. Each ends with a range, so that a hyphen after it stays a hyphen.
const (
	scriptSpace = " \u00a0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000\ufeff\t-\r"
	scriptOther = "\u000e-\u001f!-\u009f\u00a1-\u167f\u1681-\u1fff\u200b-\u2027\u202a-\u202e\u2030-\u205e\u2060-\u2fff\u3001-\ufefe\uff00-\U0010ffff\u0000-\b"
)

// respell writes \u escapes in Go's way and, in a schema, spells out \s and \S.
func respell(pattern string, inSchema bool) string {
	inClass := false
	return patternItem.ReplaceAllStringFunc(pattern, func(item string) string {
		switch {
		case inSchema && item == `\s` && inClass:
			return scriptSpace
		case inSchema && item == `\S` && inClass:
			return scriptOther
		case inSchema && item == `\s`:
			return "[" + scriptSpace + "]"
		case inSchema && item == `\S`:
			return "[^" + scriptSpace + "]"
		case item == `\u{`:
			return `\x{`
		case strings.HasPrefix(item, `\u`) && item != `\u`:
			var units []rune
			for digits := range strings.SplitSeq(item[2:], `\u`) {
				unit, _ := strconv.ParseUint(digits, 16, 16)
				units = append(units, rune(unit))
			}
			if len(units) == 2 {
				units[0] = utf16.DecodeRune(units[0], units[1])
			}
			return fmt.Sprintf(`\x{%x}`, units[0])
		case item == "]":
			inClass = false
		case item[0] == '[' && !strings.HasPrefix(item, "[:"):
			// In "[]" the ] is a member, unless it closes a class that is open already.
			inClass = !inClass || !strings.HasSuffix(item, "]")
		}
		return item
	})
}

// narrowDots keeps "." from all of ECMAScript's line ends, not only from \n.
func narrowDots(tree *syntax.Regexp) {
	if tree.Op == syntax.OpAnyCharNotNL {
		tree.Op, tree.Rune = syntax.OpCharClass, scriptDot
	}
	for _, sub := range tree.Sub {
		narrowDots(sub)
	}
}
