package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matcher reports each match in text, in order, as a range of bytes.
type matcher func(text []byte, found func(start, end int))

// pattern is a literal or a regular expression in Oniguruma's syntax.
type pattern struct {
	String *string
	Regex  *string
}

func (p pattern) compile() (matcher, error) {
	switch {
	case p.String != nil && *p.String != "":
		return literalMatcher([]byte(*p.String)), nil
	case p.Regex == nil:
		return nil, errors.New("pattern needs a Regex or a String that is not empty")
	}
	if scanner, ok := scanners[*p.Regex]; ok {
		return scanner, nil
	}
	find, err := regexMatcher(*p.Regex)
	if err != nil {
		return nil, fmt.Errorf("regular expression %.200q: %w", *p.Regex, err)
	}
	return find, nil
}

func literalMatcher(literal []byte) matcher {
	return func(text []byte, found func(start, end int)) {
		for at := 0; ; {
			i := bytes.Index(text[at:], literal)
			if i < 0 {
				return
			}
			at += i + len(literal)
			found(at-len(literal), at)
		}
	}
}

// runeMatcher makes a match of every rune that passes test.
func runeMatcher(test func(rune) bool) matcher {
	return func(text []byte, found func(start, end int)) {
		for at := 0; at < len(text); {
			r, size := utf8.DecodeRune(text[at:])
			if test(r) {
				found(at, at+size)
			}
			at += size
		}
	}
}

func regexMatcher(source string) (matcher, error) {
	translated, err := translateRegex(source)
	if err != nil {
		return nil, err
	}
	re, err := regexp2.Compile(translated, regexp2.Multiline, regexp2.OptionMaxBacktrackingStackSize(-1))
	if err != nil {
		// The message quotes the translation, which can run to many kilobytes.
		return nil, errors.New(strings.ReplaceAll(err.Error(), translated, source))
	}
	re.MatchTimeout = maxRegexTime
	return func(text []byte, found func(start, end int)) {
		runes, started := bytes.Runes(text), time.Now()
		atRune, atByte, lastEnd := 0, 0, -1
		advance := func(to int) int {
			for ; atRune < to; atRune++ {
				atByte += utf8.RuneLen(runes[atRune])
			}
			return atByte
		}
		err := re.FindRunesMatches(runes, 0, func(m regexp2.MatchView) bool {
			if time.Since(started) > re.MatchTimeout { // The library times each match alone.
				panic(tooSlow())
			}
			index, length, _ := m.GroupRange(0)
			if length > 0 || index != lastEnd { // Oniguruma skips an empty match that touches the last
				found(advance(index), advance(index+length))
			}
			lastEnd = index + length
			return true
		})
		if err != nil {
			panic(tooSlow())
		}
	}, nil
}

var (
	regexEscape   = regexp.MustCompile(`(?s)^\\(?:[pP]\{[^}]*\}|x\{[[:xdigit:]]+\}|x[0-7][[:xdigit:]]|u[[:xdigit:]]{4}|.)`)
	regexGroup    = regexp.MustCompile(`^\((?:\?(?:i?:|[=!>]|<[=!]))?`)
	regexInterval = regexp.MustCompile(`^\{(?:\d+(?:,\d*)?|,\d+)\}`)
)

// translateRegex rewrites Oniguruma's syntax as regexp2's, spelling out Unicode
// classes from our tables. It refuses what the two might read differently.
func translateRegex(source string) (string, error) {
	var out strings.Builder
	if rest, ok := strings.CutPrefix(source, "(?i)"); ok {
		source = "(?i:" + rest + ")"
	}
	depth := 0 // of character classes, which nest in Oniguruma
	for rest := source; rest != ""; {
		_, size := utf8.DecodeRuneInString(rest)
		item := rest[:size]
		translated, supported := item, true
		switch {
		case item == `\` && len(rest) > 1:
			item = regexEscape.FindString(rest)
			translated, supported = translateEscape(item, depth > 0)
		case depth > 0 && (strings.HasPrefix(rest, "&&") || strings.HasPrefix(rest, "[:") || strings.HasPrefix(rest, "[^")),
			strings.HasPrefix(rest, "[]"), strings.HasPrefix(rest, "[^]"):
			item, supported = rest[:2], false
		case item == "[":
			if depth++; depth > 1 {
				translated = ""
			}
		case item == "]" && depth > 0:
			if depth--; depth > 0 {
				translated = ""
			}
		case item == "(" && depth == 0:
			item = regexGroup.FindString(rest)
			if translated = item; item == "(" && strings.HasPrefix(rest, "(?") {
				item, supported = rest[:min(3, len(rest))], false
			}
		case item == "{" && depth == 0 && regexInterval.MatchString(rest):
			item = regexInterval.FindString(rest)
			translated = strings.Replace(item, "{,", "{0,", 1)
			// In Oniguruma these repeat the interval; elsewhere they make it possessive or lazy.
			if after := rest[len(item):]; strings.HasPrefix(after, "+") || strings.HasPrefix(after, "?") && !strings.Contains(item, ",") {
				item, supported = rest[:len(item)+1], false
			}
		}
		if !supported {
			return "", fmt.Errorf("%s is not supported", item)
		}
		if out.WriteString(translated); out.Len() > maxRegexBytes {
			return "", fmt.Errorf("with its Unicode classes spelled out, it exceeds the limit of %d MiB", maxRegexBytes>>20)
		}
		rest = rest[len(item):]
	}
	return out.String(), nil
}

func translateEscape(escape string, inClass bool) (translated string, supported bool) {
	letter := escape[1]
	var test func(properties) bool
	switch letter {
	case 'p', 'P':
		name := strings.Trim(escape[2:], "{}")
		if !isCategory(name) {
			return "", false
		}
		test = func(p properties) bool { return strings.HasPrefix(p.category(), name) }
	case 'd', 'D':
		test = func(p properties) bool { return p.category() == "Nd" }
	case 'w', 'W':
		// Oniguruma reads six Latin-1 numbers as word characters only outside a class.
		test = func(p properties) bool { return p&regexWord != 0 && (!inClass || p.category() != "No") }
	case 'b':
		word, _ := translateEscape(`\w`, false)
		return strings.ReplaceAll(`(?:(?<=W)(?!W)|(?<!W)(?=W))`, "W", word), !inClass
	case 'x', 'u':
		return escape, len(escape) > 2
	case 's', 'S', 'r', 'n', 't', 'f', 'v', 'A', 'z', 'Z':
		return escape, true
	default:
		r, _ := utf8.DecodeRuneInString(escape[1:])
		class := classOf(r)
		return fmt.Sprintf(`\x{%x}`, r), r >= utf8.RuneSelf || class != classLetter && class != classNumber
	}
	var ranges strings.Builder
	negated := letter < 'a'
	for first, last := range rangesWhere(func(p properties) bool { return test(p) != negated }) {
		fmt.Fprintf(&ranges, `\x{%x}-\x{%x}`, first, last)
	}
	if inClass {
		return ranges.String(), true
	}
	return "[" + ranges.String() + "]", true
}
