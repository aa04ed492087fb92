package tokenizer

import (
	"iter"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"
)

// properties holds a rune's general category, as an index into categoryNames,
// and the flags of unicode_tables.go.
//
// The reference takes these from libraries built on Unicode versions 8 to 17.
// Models were trained on its answers, so the tables record those, and do not
// move with Go's.
type properties uint16

const categoryMask properties = 1<<5 - 1

// propertyRun lasts until the next run starts.
type propertyRun struct {
	start rune
	value properties
}

var basicPlane = func() *[0x10000]properties {
	var table [0x10000]properties
	run := 0
	for r := range rune(len(table)) {
		if propertyRuns[run+1].start == r {
			run++
		}
		table[r] = propertyRuns[run].value
	}
	return &table
}()

func propertiesOf(r rune) properties {
	if int(r) < len(basicPlane) {
		return basicPlane[r]
	}
	next := sort.Search(len(propertyRuns), func(i int) bool { return propertyRuns[i].start > r })
	return propertyRuns[next-1].value
}

func has(r rune, flags properties) bool { return propertiesOf(r)&flags != 0 }

// category is a two-letter name such as "Lu".
func (p properties) category() string {
	at := 3 * int(p&categoryMask)
	return categoryNames[at : at+2]
}

// rangesWhere yields the first and last rune of each range that passes test.
func rangesWhere(test func(properties) bool) iter.Seq2[rune, rune] {
	return func(yield func(first, last rune) bool) {
		first := rune(-1)
		for _, run := range propertyRuns {
			switch inside := test(run.value); {
			case inside && first < 0:
				first = run.start
			case !inside && first >= 0:
				if !yield(first, run.start-1) {
					return
				}
				first = -1
			}
		}
		if first >= 0 {
			yield(first, unicode.MaxRune)
		}
	}
}

func appendLowercase(dst []byte, r rune) []byte {
	switch {
	case 'A' <= r && r <= 'Z':
		return append(dst, byte(r)+'a'-'A')
	case r < utf8.RuneSelf:
		return append(dst, byte(r))
	case r == 'İ':
		return append(dst, "i\u0307"...)
	}
	if lower, ok := lowercaseOf[r]; ok {
		r = lower
	}
	return utf8.AppendRune(dst, r)
}

// Byte-level vocabularies spell each byte as one visible character.
var byteToRune, runeToByte = func() (toRune [256]rune, toByte [0x144]int16) {
	for r := range toByte {
		toByte[r] = -1
	}
	substitute := rune(256)
	for b := range rune(256) {
		toRune[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			toRune[b] = substitute
			substitute++
		}
		toByte[toRune[b]] = int16(b)
	}
	return toRune, toByte
}()

func appendByteLevel(dst []byte, r rune) []byte {
	if r < utf8.RuneSelf {
		return utf8.AppendRune(dst, byteToRune[r])
	}
	var encoded [utf8.UTFMax]byte
	for _, b := range utf8.AppendRune(encoded[:0], r) {
		dst = utf8.AppendRune(dst, byteToRune[b])
	}
	return dst
}

func isCategory(name string) bool {
	for category := range strings.FieldsSeq(categoryNames) {
		if name == category || name == category[:1] {
			return true
		}
	}
	return false
}
