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

// reading says which strings a pattern is taken to match. JSON Schema's patterns
// are ECMAScript's, but validators in Python and Rust give \d, \s, \w, "." and $
// other meanings. So a string is generated only if they all agree on it.
type reading int8

const (
	asInGo   reading = 0
	surely   reading = 1
	possibly reading = -1
)

func (r reading) opposite() reading { return -r }

var (
	// patternItem matches what respell rewrites, tracks or must step over.
	patternItem = regexp.MustCompile(`(?s)\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\u\{|` +
		`\\Q.*?(?:\\E|$)|\\[pPx]\{[^}]*\}|\\.|\[:\^?[a-z]+:\]|\[(?:\\s\\S|\\S\\s|\\w\\W|\\W\\w|\\d\\D|\\D\\d)\]|\[\^?\]?|\]|\(\?[=!]|[()]|\{\d{1,3},[1-9]\d{3,}\}`)

	scriptDot = []rune{0, '\n' - 1, '\n' + 1, '\r' - 1, '\r' + 1, 0x2027, 0x202A, unicode.MaxRune}

	sureSpaces = newClass(runeRange{'\t', '\r'}, runeRange{' ', ' '}, runeRange{0xA0, 0xA0}, runeRange{0x1680, 0x1680}, runeRange{0x2000, 0x200A},
		runeRange{0x2028, 0x2029}, runeRange{0x202F, 0x202F}, runeRange{0x205F, 0x205F}, runeRange{0x3000, 0x3000})
	possibleSpaces = newClass(append([]runeRange{{0x1C, 0x1F}, {0x85, 0x85}, {0xFEFF, 0xFEFF}}, sureSpaces.ranges...)...)

	// classEscapes go between a class's brackets. None ends with a character, so a hyphen after it stays a hyphen.
	classEscapes = map[reading]map[string]string{
		surely: {
			`\s`: sureSpaces.pattern(), `\S`: anyCharacter.without(possibleSpaces).pattern(),
			`\D`: `\P{Nd}`, `\W`: `\p{Cc}\pZ\pS\p{Pd}\p{Po}\p{Ps}\p{Pe}\p{Pi}\p{Pf}`,
		},
		possibly: {
			`\s`: possibleSpaces.pattern(), `\S`: anyCharacter.without(sureSpaces).pattern(),
			`\d`: `\p{Nd}`, `\w`: `\w\pL\pN`,
		},
	}
)

func (c *class) pattern() string {
	var text strings.Builder
	for _, r := range c.ranges {
		fmt.Fprintf(&text, `\x{%x}-\x{%x}`, r.low, r.high)
	}
	return text.String()
}

// maxRepeat is the largest count that package syntax takes.
const maxRepeat = "1000"

// respell writes a pattern so that package syntax reads it as r says.
func respell(pattern string, r reading) string {
	// A negated class and a negative lookahead turn the reading round until they end.
	var outer []reading
	inClass := false
	leave := func() {
		if len(outer) > 0 {
			r, outer = outer[len(outer)-1], outer[:len(outer)-1]
		}
	}
	return patternItem.ReplaceAllStringFunc(pattern, func(item string) string {
		switch spelled := classEscapes[r][item]; {
		case spelled != "" && inClass:
			return spelled
		case spelled != "":
			return "[" + spelled + "]"
		case strings.HasPrefix(item, `\u`) && item != `\u`:
			return respellUnicode(item)
		case inClass:
			if strings.HasSuffix(item, "]") && item[0] != '\\' && !strings.HasPrefix(item, "[:") {
				inClass = false
				leave()
			}
		case item == "[^]" && r != asInGo:
			return `(?s:.)`
		case item[0] == '[' && !strings.HasPrefix(item, "[:") && !strings.HasPrefix(item, `[\`):
			// In "[]" the ] is a member.
			if inClass, outer = true, append(outer, r); strings.HasPrefix(item, "[^") {
				r = r.opposite()
			}
		case item == "(?!":
			outer, r = append(outer, r), r.opposite()
			return "(?P<" + notAheadGroup + ">"
		case item == "(?=":
			outer = append(outer, r)
			return "(?P<" + aheadGroup + ">"
		case item == "(":
			outer = append(outer, r)
		case item == ")":
			leave()
		case item[0] == '{' && r == surely:
			return item[:strings.Index(item, ",")+1] + maxRepeat + "}"
		case item[0] == '{' && r == possibly:
			return item[:strings.Index(item, ",")+1] + "}"
		}
		return item
	})
}

func respellUnicode(item string) string {
	if item == `\u{` {
		return `\x{`
	}
	var units []rune
	for digits := range strings.SplitSeq(item[2:], `\u`) {
		unit, _ := strconv.ParseUint(digits, 16, 16)
		units = append(units, rune(unit))
	}
	if len(units) == 2 {
		units[0] = utf16.DecodeRune(units[0], units[1])
	}
	return fmt.Sprintf(`\x{%x}`, units[0])
}

// adapt keeps "." from all of ECMAScript's line ends, and lets Python's $ match before a last newline.
func adapt(tree *syntax.Regexp, r reading) {
	if tree.Name == notAheadGroup {
		r = r.opposite()
	}
	for _, sub := range tree.Sub {
		adapt(sub, r)
	}
	if tree.Op == syntax.OpAnyCharNotNL && r == surely {
		tree.Op, tree.Rune = syntax.OpCharClass, scriptDot
	} else if tree.Op == syntax.OpEndText && r == possibly {
		newline := &syntax.Regexp{Op: syntax.OpQuest, Sub: []*syntax.Regexp{{Op: syntax.OpLiteral, Rune: []rune{'\n'}}}}
		*tree = *concat(newline, &syntax.Regexp{Op: syntax.OpEndText})
	}
}
