package grammar

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// class is a set of characters, as sorted ranges that do not touch. It never
// holds a surrogate, which UTF-8 cannot spell.
type class struct{ ranges []runeRange }

type runeRange struct{ low, high rune }

var (
	anyCharacter = &class{[]runeRange{{0, 0xD7FF}, {0xE000, unicode.MaxRune}}}
	// These stand for themselves inside a string with escapes.
	doubleQuotedCharacters = anyCharacter.without(newClass(runeRange{0, 0x1F}, runeRange{'"', '"'}, runeRange{'\\', '\\'}))
	singleQuotedCharacters = anyCharacter.without(newClass(runeRange{0, 0x1F}, runeRange{'\'', '\''}, runeRange{'\\', '\\'}))
	// plainCharacters do so in both, and a pattern's "." takes them.
	plainCharacters = doubleQuotedCharacters.intersect(singleQuotedCharacters).intersect(&class{[]runeRange{{0, 0x2027}, {0x202A, unicode.MaxRune}}})
)

func newClass(ranges ...runeRange) *class {
	slices.SortFunc(ranges, func(a, b runeRange) int { return int(a.low - b.low) })
	merged := &class{}
	for _, r := range ranges {
		if last := len(merged.ranges) - 1; last >= 0 && r.low <= merged.ranges[last].high+1 {
			merged.ranges[last].high = max(merged.ranges[last].high, r.high)
		} else {
			merged.ranges = append(merged.ranges, r)
		}
	}
	return merged.intersect(anyCharacter)
}

func (c *class) has(r rune) bool {
	at, _ := slices.BinarySearchFunc(c.ranges, r, func(x runeRange, r rune) int { return int(x.high - r) })
	return at < len(c.ranges) && c.ranges[at].low <= r
}

func (c *class) intersect(other *class) *class {
	common := &class{}
	for a, b := c.ranges, other.ranges; len(a) > 0 && len(b) > 0; {
		if r := (runeRange{max(a[0].low, b[0].low), min(a[0].high, b[0].high)}); r.low <= r.high {
			common.ranges = append(common.ranges, r)
		}
		if a[0].high < b[0].high {
			a = a[1:]
		} else {
			b = b[1:]
		}
	}
	return common
}

func (c *class) without(other *class) *class {
	var gaps []runeRange
	low := rune(0)
	for _, r := range other.ranges {
		gaps, low = append(gaps, runeRange{low, r.low - 1}), r.high+1
	}
	return c.intersect(&class{append(gaps, runeRange{low, unicode.MaxRune})})
}

func (c *class) covers(other *class) bool {
	return !slices.ContainsFunc(other.ranges, func(r runeRange) bool {
		at, _ := slices.BinarySearchFunc(c.ranges, r.low, func(x runeRange, r rune) int { return int(x.high - r) })
		return at == len(c.ranges) || c.ranges[at].low > r.low || c.ranges[at].high < r.high
	})
}

// canonical gives equal classes one identity, and so one rule.
func (b *builder) canonical(c *class) *class {
	b.spend(len(c.ranges))
	var key []byte
	for _, r := range c.ranges {
		key = binary.AppendUvarint(key, uint64(r.low)<<32|uint64(r.high))
	}
	if b.classes[string(key)] == nil {
		b.classes[string(key)] = c
	}
	return b.classes[string(key)]
}

// spelling is a class as it is written: bare, or inside a string with escapes.
type spelling struct {
	class   *class
	quoting quoting
}

// character takes one character. A class of several ranges is built once, as a rule.
func (b *builder) character(s spelling, next nodeID) nodeID {
	if ranges := s.class.ranges; len(ranges) == 1 && ranges[0].high < utf8.RuneSelf {
		return b.spellClass(s, next)
	}
	return b.call(b.once(s, func() nodeID { return b.spellClass(s, done) }), next)
}

func (b *builder) spellClass(s spelling, next nodeID) nodeID {
	var forks []nodeID
	bare := s.class.intersect(s.quoting.unescaped())
	if s.quoting.escapes {
		forks = append(forks, b.literal(`\`, b.escapes(s, next)))
	}
	var encodings []encoding
	for _, r := range bare.ranges {
		encodings = appendUTF8(encodings, r.low, r.high)
	}
	return b.either(append(forks, b.encodings(encodings, next))...)
}

// encoding stands for the characters whose every byte lies between first's and last's.
type encoding struct{ first, last string }

// encodings share their leading bytes, so that a class of hundreds of ranges
// takes few threads.
func (b *builder) encodings(sorted []encoding, next nodeID) nodeID {
	var forks []nodeID
	for len(sorted) > 0 {
		head := sorted[0]
		if head.first == "" {
			return next
		}
		var tails []encoding
		for ; len(sorted) > 0 && sorted[0].first[0] == head.first[0]; sorted = sorted[1:] {
			tails = append(tails, encoding{sorted[0].first[1:], sorted[0].last[1:]})
		}
		forks = append(forks, b.byteRange(head.first[0], head.last[0], b.encodings(tails, next)))
	}
	return b.either(forks...)
}

// appendUTF8 splits a range until each byte of its encoding is a range of its own.
func appendUTF8(encodings []encoding, low, high rune) []encoding {
	split := func(at rune) []encoding { return appendUTF8(appendUTF8(encodings, low, at), at+1, high) }
	for _, last := range []rune{0x7F, 0x7FF, 0xFFFF} {
		if low <= last && last < high {
			return split(last)
		}
	}
	first, last := string(low), string(high)
	for trailing := 1; trailing < len(first); trailing++ {
		switch tail := rune(1)<<(6*trailing) - 1; {
		case low&^tail == high&^tail:
		case low&tail != 0:
			return split(low | tail)
		case high&tail != tail:
			return split(high&^tail - 1)
		}
	}
	return append(encodings, encoding{first, last})
}

var shortEscapes = map[rune]string{'"': `"`, '\'': "'", '\\': `\`, '\b': "b", '\f': "f", '\n': "n", '\r': "r", '\t': "t"}

// escape is what follows the backslash, for a character that needs one.
func escape(r rune) string {
	if short, ok := shortEscapes[r]; ok {
		return short
	}
	return fmt.Sprintf("u%04x", r)
}

// escapes takes what follows a backslash. Only where any character will do may
// one that needs no escape have one.
func (b *builder) escapes(s spelling, next nodeID) nodeID {
	var forks []nodeID
	for _, r := range s.class.without(s.quoting.unescaped()).ranges {
		for char := r.low; char <= r.high; char++ {
			forks = append(forks, b.literal(escape(char), next))
		}
	}
	if s.class.covers(anyCharacter) {
		forks = append(forks, b.literal("/", next), b.literal("u", b.codeUnits(next)))
	}
	return b.either(forks...)
}

// codeUnits takes the digits of a \u escape, and pairs its surrogates.
func (b *builder) codeUnits(next nodeID) nodeID {
	unit := func(low, high rune, next nodeID) nodeID {
		for shift := 0; shift < 16; shift += 4 {
			next = b.hexDigit(byte(low>>shift&0xF), byte(high>>shift&0xF), next)
		}
		return next
	}
	firstLead, firstTrail := utf16.EncodeRune(0x10000)
	lastLead, lastTrail := utf16.EncodeRune(unicode.MaxRune)
	pair := unit(firstLead, lastLead, b.literal(`\u`, unit(firstTrail, lastTrail, next)))
	return b.either(unit(0, 0xCFFF, next), unit(0xD000, 0xD7FF, next), unit(0xE000, 0xFFFF, next), pair)
}

func (b *builder) hexDigit(low, high byte, next nodeID) nodeID {
	var forks []nodeID
	if low <= 9 {
		forks = append(forks, b.byteRange('0'+low, '0'+min(high, 9), next))
	}
	if high > 9 {
		low, high = max(low, 10)-10, high-10
		forks = append(forks, b.byteRange('a'+low, 'a'+high, next), b.byteRange('A'+low, 'A'+high, next))
	}
	return b.either(forks...)
}
