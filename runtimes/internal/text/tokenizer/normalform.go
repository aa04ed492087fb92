package tokenizer

import (
	"cmp"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalForm is NFC, NFD, NFKC or NFKD. Package norm supplies only the data: it
// keeps no offsets, breaks up long runs of marks, and knows characters that the
// reference leaves alone.
type normalForm struct {
	decomposition norm.Form
	compose       bool
}

type formRune struct {
	r        rune
	class    uint8 // canonical combining class
	consumed int32
}

const (
	hangulFirst, hangulCount = 0xAC00, 11172
	leadFirst, leadCount     = 0x1100, 19
	vowelFirst, vowelCount   = 0x1161, 21
	trailBase, trailCount    = 0x11A7, 28 // trailBase itself stands for no trailing consonant
)

func (f normalForm) normalize(s segment) segment {
	if !slices.ContainsFunc(s.text, func(b byte) bool { return b >= utf8.RuneSelf }) {
		return s
	}
	e := newEditor(s)
	var group []formRune // runes that may reorder or compose with each other
	for at := 0; at < len(s.text); {
		r, size := utf8.DecodeRune(s.text[at:])
		if !has(r, decomposes|nonStarter) && !mayEndComposite(r) {
			f.emit(&e, group)
			group = group[:0]
		}
		group = f.decompose(group, r)
		at += size
	}
	f.emit(&e, group)
	return e.finish()
}

func (f normalForm) emit(e *editor, group []formRune) {
	if len(group) > 1 {
		sortMarks(group)
		if f.compose {
			group = composeAll(group)
		}
	}
	for _, c := range group {
		e.emit(c.r, c.consumed)
	}
}

func (f normalForm) decompose(group []formRune, r rune) []formRune {
	if i := r - hangulFirst; 0 <= i && i < hangulCount {
		group = append(group,
			formRune{r: leadFirst + i/(vowelCount*trailCount), consumed: 1},
			formRune{r: vowelFirst + i/trailCount%vowelCount})
		if i%trailCount != 0 {
			group = append(group, formRune{r: trailBase + i%trailCount})
		}
		return group
	}
	var parts []byte
	if has(r, decomposes) {
		parts = f.decomposition.PropertiesString(string(r)).Decomposition()
	}
	if parts == nil {
		return append(group, formRune{r, combiningClass(r), 1})
	}
	first := len(group)
	for _, part := range string(parts) {
		group = append(group, formRune{part, combiningClass(part), 0})
	}
	group[first].consumed = 1
	return group
}

func combiningClass(r rune) uint8 {
	if !has(r, nonStarter) {
		return 0
	}
	return norm.NFD.PropertiesString(string(r)).CCC()
}

func sortMarks(group []formRune) {
	for start := 0; start < len(group); start++ {
		end := start
		for end < len(group) && group[end].class != 0 {
			end++
		}
		if end-start > 1 {
			slices.SortStableFunc(group[start:end], func(a, b formRune) int { return cmp.Compare(a.class, b.class) })
		}
		start = end
	}
}

// composeAll applies canonical composition in place.
func composeAll(group []formRune) []formRune {
	out, starter := group[:0], -1
	for _, c := range group {
		if last := len(out) - 1; starter >= 0 && (last == starter || out[last].class < c.class) {
			if composite, ok := composePair(out[starter].r, c.r); ok {
				out[starter].r = composite
				out[starter].consumed += c.consumed
				continue
			}
		}
		if c.class == 0 {
			starter = len(out)
		}
		out = append(out, c)
	}
	return out
}

func mayEndComposite(r rune) bool {
	return has(r, combiningMark) || vowelFirst <= r && r < trailBase+trailCount
}

func composePair(a, b rune) (rune, bool) {
	if !mayEndComposite(b) {
		return 0, false
	}
	lead, vowel, syllable, trail := a-leadFirst, b-vowelFirst, a-hangulFirst, b-trailBase
	switch {
	case 0 <= lead && lead < leadCount && 0 <= vowel && vowel < vowelCount:
		return hangulFirst + (lead*vowelCount+vowel)*trailCount, true
	case 0 <= syllable && syllable < hangulCount && syllable%trailCount == 0 && 0 < trail && trail < trailCount:
		return a + trail, true
	}
	composite, ok := composites()[[2]rune{a, b}]
	return composite, ok
}

var composites = sync.OnceValue(func() map[[2]rune]rune {
	table := map[[2]rune]rune{}
	for first, last := range rangesWhere(func(p properties) bool { return p&decomposes != 0 }) {
		for r := first; r <= last; r++ {
			parts := norm.NFD.PropertiesString(string(r)).Decomposition()
			if parts == nil || !norm.NFC.IsNormalString(string(r)) {
				continue
			}
			mark, size := utf8.DecodeLastRune(parts)
			base, _ := utf8.DecodeRune(norm.NFC.Bytes(parts[:len(parts)-size]))
			table[[2]rune{base, mark}] = r
		}
	}
	return table
})
