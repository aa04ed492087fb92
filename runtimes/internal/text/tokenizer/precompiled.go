package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// charMap is SentencePiece's precompiled normalization: a double-array trie
// whose leaves point at NUL-terminated replacements.
type charMap struct {
	units        []uint32
	replacements string
}

const leafBit, hasLeafBit, wideOffsetBit = 1 << 31, 1 << 8, 1 << 9

// The reference looks a grapheme cluster up whole only below this many bytes.
const wholeClusterLimit = 6

func parseCharMap(data []byte) (*charMap, error) {
	const unitSize = 4
	errDamaged := errors.New("precompiled_charsmap is damaged")
	if len(data) < unitSize {
		return nil, errDamaged
	}
	count := int(binary.LittleEndian.Uint32(data) / unitSize)
	data = data[unitSize:]
	if count == 0 || count > len(data)/unitSize || !utf8.Valid(data[count*unitSize:]) {
		return nil, errDamaged
	}
	m := &charMap{units: make([]uint32, count), replacements: string(data[count*unitSize:])}
	for replacement := range strings.SplitSeq(m.replacements, "\x00") {
		if len(replacement) > maxReplacementBytes {
			return nil, errDamaged
		}
	}
	for i := range m.units {
		m.units[i] = binary.LittleEndian.Uint32(data[i*unitSize:])
		if start := int(m.units[i] &^ leafBit); m.units[i]&leafBit != 0 && (start >= len(m.replacements) || !utf8.RuneStart(m.replacements[start])) {
			return nil, errDamaged
		}
	}
	return m, nil
}

// lookup returns the replacement for the shortest prefix of key that has one.
func (m *charMap) lookup(key []byte) (string, bool) {
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & wideOffsetBit >> 6) }
	size := uint32(len(m.units))
	at := offset(m.units[0])
	for _, b := range key {
		at ^= uint32(b)
		if b == 0 || at >= size || m.units[at]&(leafBit|0xFF) != uint32(b) {
			break
		}
		unit := m.units[at]
		at ^= offset(unit)
		if unit&hasLeafBit != 0 && at < size && m.units[at]&leafBit != 0 {
			replacement, _, _ := strings.Cut(m.replacements[m.units[at]&^leafBit:], "\x00")
			return replacement, true
		}
	}
	return "", false
}

func (m *charMap) normalize(s segment) segment {
	e := newEditor(s)
	for rest := s.text; len(rest) > 0; {
		cluster := rest[:clusterLength(rest)]
		rest = rest[len(cluster):]
		if len(cluster) < wholeClusterLimit && m.replace(&e, cluster) {
			continue
		}
		for at := 0; at < len(cluster); {
			r, size := utf8.DecodeRune(cluster[at:])
			if size == len(cluster) || !m.replace(&e, cluster[at:at+size]) {
				e.emit(r, 1)
			}
			at += size
		}
	}
	return e.finish()
}

func (m *charMap) replace(e *editor, old []byte) bool {
	replacement, ok := m.lookup(old)
	if !ok {
		return false
	}
	left := int32(utf8.RuneCount(old))
	for _, r := range replacement {
		consumed := min(left, 1)
		e.emit(r, consumed)
		left -= consumed
	}
	e.consume(left)
	return true
}

// clusterLength measures the first grapheme cluster of text.
func clusterLength(text []byte) int {
	if len(text) == 1 || text[0] != '\r' && text[0]|text[1] < utf8.RuneSelf {
		return 1
	}
	cluster, rest, _, _ := uniseg.FirstGraphemeCluster(text, -1)
	// The reference knows marks that are newer than uniseg's tables.
	for len(rest) > 0 {
		next, size := utf8.DecodeRune(rest)
		if !has(next, extendsGrapheme) || !acceptsMarks(cluster) {
			break
		}
		rest = rest[size:]
	}
	return len(text) - len(rest)
}

// acceptsMarks is false for control characters.
func acceptsMarks(cluster []byte) bool {
	last, _ := utf8.DecodeLastRune(cluster)
	return uniseg.GraphemeClusterCount(string(last)+"\u0301") == 1
}
