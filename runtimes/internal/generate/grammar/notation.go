package grammar

import (
	"strings"
	"unicode/utf8"
)

// Notation is how a model writes values. The zero value is JSON, whose
// whitespace the others allow too.
type Notation struct {
	// Quote, if set, stands on both sides of a string, which then has no escapes.
	Quote    string
	BareKeys bool
	// Python allows True, False, None and single quotes, beside JSON's spellings.
	Python bool
	// List, if set, takes the place of the outermost object's braces and punctuation.
	List List
}

// List writes an object's members with bare names.
type List struct {
	BeforeName, AfterName, AfterValue string
	// Between may be followed by whitespace, unless it is empty.
	Between string
	// StringEnd, if set, makes a member that is a string raw text, which never holds it.
	StringEnd string
}

// specialMark is a byte that UTF-8 never uses.
const specialMark = "\xff"

// Special stands for the special token with this text, which nothing else can spell.
func Special(text string) string { return specialMark + text + specialMark }

// markup is a literal that may hold special tokens.
func (b *builder) markup(text string, next nodeID) nodeID {
	for i, part := range strings.Split(text, specialMark) {
		if i%2 == 1 {
			b.specials[Special(part)] = true
		}
	}
	return b.literal(text, next)
}

// maxIndent bounds whitespace, on which a model could otherwise spend every token.
const maxIndent = 32

// gap is nothing, a space, or a newline and an indent.
func (b *builder) gap(next nodeID) nodeID {
	type key struct{}
	return b.call(b.once(key{}, func() nodeID {
		indent := done
		for range maxIndent {
			indent = b.either(done, b.literal(" ", indent), b.literal("\t", indent))
		}
		return b.either(done, b.literal(" ", done), b.literal("\n", indent))
	}), next)
}

func (b *builder) comma(next nodeID) nodeID { return b.literal(",", b.gap(next)) }

// quoting is how a string is set off. The zero value is bare text.
type quoting struct {
	// mark stands on both sides.
	mark string
	// escapes says that a backslash works as in JSON. Otherwise the string never holds end.
	escapes bool
	end     string
}

// spell writes a string with only the escapes that it needs, as a model would.
func (b *builder) spell(text string, q quoting, next nodeID) nodeID {
	if q.escapes {
		var spelled []byte
		for _, char := range text {
			if q.unescaped().has(char) {
				spelled = utf8.AppendRune(spelled, char)
			} else {
				spelled = append(spelled, `\`+escape(char)...)
			}
		}
		text = string(spelled)
	} else if q.end != "" && strings.Contains(text, q.forbidden()) {
		next = never
	}
	return b.markup(q.mark, b.literal(text, b.markup(q.mark, next)))
}

func (q quoting) forbidden() string { return strings.ReplaceAll(q.end, specialMark, "") }

// unescaped are the characters that stand for themselves.
func (q quoting) unescaped() *class {
	switch {
	case !q.escapes:
		return anyCharacter
	case q.mark == "'":
		return singleQuotedCharacters
	default:
		return doubleQuotedCharacters
	}
}

func (n Notation) quotings() []quoting {
	switch {
	case n.Quote != "":
		return []quoting{{mark: n.Quote, end: n.Quote}}
	case n.Python:
		return []quoting{{mark: `"`, escapes: true}, {mark: "'", escapes: true}}
	default:
		return []quoting{{mark: `"`, escapes: true}}
	}
}

var pythonWords = map[string]string{"true": "True", "false": "False", "null": "None"}

// scalar writes a number, a boolean or null.
func (c *schemaCompiler) scalar(text string, next nodeID) nodeID {
	if word := pythonWords[text]; word != "" && c.notation.Python {
		return c.either(c.literal(text, next), c.literal(word, next))
	}
	return c.literal(text, next)
}

// layout has the rules for what surrounds an object's names and values.
type layout struct {
	empty, open, close                         nodeID
	beforeName, afterName, afterValue, between nodeID
	// names is nil where they are bare.
	names, strings []quoting
}

func (b *builder) braces(n Notation) *layout {
	l := &layout{
		empty: b.literal("{", b.gap(b.literal("}", done))), open: b.literal("{", b.gap(done)), close: b.gap(b.literal("}", done)),
		beforeName: done, afterName: b.literal(":", b.either(done, b.literal(" ", done))), afterValue: done, between: b.comma(done),
		strings: n.quotings(),
	}
	if !n.BareKeys {
		l.names = l.strings
	}
	return l
}

func (b *builder) list(n Notation) *layout {
	l := &layout{
		empty: done, open: done, close: done, between: done, strings: n.quotings(),
		beforeName: b.markup(n.List.BeforeName, done), afterName: b.markup(n.List.AfterName, done), afterValue: b.markup(n.List.AfterValue, done),
	}
	if n.List.Between != "" {
		l.between = b.markup(n.List.Between, b.gap(done))
	}
	if n.List.StringEnd != "" {
		l.strings = []quoting{{end: n.List.StringEnd}}
	}
	return l
}

// bareNames holds nothing that a notation uses for punctuation.
var bareNames = func() language {
	letters := newClass(runeRange{'0', '9'}, runeRange{'A', 'Z'}, runeRange{'_', '_'}, runeRange{'a', 'z'}, runeRange{0xC0, utf8.MaxRune})
	return language{
		{edges: []edge{{letters, 1}}},
		{edges: []edge{{letters, 1}, {newClass(runeRange{'-', '.'}), 1}}, accepts: true},
	}
}()

// name is never for one that a reader would cut short.
func (c *schemaCompiler) name(name string, l *layout, next nodeID) nodeID {
	if l.names == nil && (name == "" || name != strings.TrimSpace(name) || strings.ContainsAny(name, `"'[]{}()<>=:,`+"\n")) {
		c.cannot(c.root, "this model's calls cannot hold a property named %s; rename it", excerpt(name))
		return never
	}
	return c.quoted(name, l.names, next)
}

func (b *builder) quoted(text string, quotings []quoting, next nodeID) nodeID {
	if quotings == nil {
		return b.literal(text, next)
	}
	var forks []nodeID
	for _, q := range quotings {
		forks = append(forks, b.spell(text, q, next))
	}
	return b.either(forks...)
}
