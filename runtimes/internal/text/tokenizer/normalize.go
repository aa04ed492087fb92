package tokenizer

import (
	"bytes"
	"cmp"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// normalizer rewrites text before it is split. It leaves its argument intact.
type normalizer func(segment) segment

func newNormalizers(c *component) ([]normalizer, error) {
	if c == nil {
		return nil, nil
	}
	var n normalizer
	switch c.Type {
	case "Sequence":
		return flatten(c.Normalizers, newNormalizers)
	case "BertNormalizer":
		return bertNormalizers(c), nil
	case "NFC":
		n = normalForm{norm.NFD, true}.normalize
	case "NFD":
		n = normalForm{norm.NFD, false}.normalize
	case "NFKC":
		n = normalForm{norm.NFKD, true}.normalize
	case "NFKD":
		n = normalForm{norm.NFKD, false}.normalize
	case "Lowercase":
		n = mapping(appendLowercase)
	case "StripAccents":
		n = removing(combiningMark)
	case "Nmt":
		n = mapping(appendNMT)
	case "ByteLevel":
		n = mapping(appendByteLevel)
	case "Strip":
		n = stripping(c.StripLeft, c.StripRight)
	case "Prepend":
		if err := checkReplacement("prepend", c.Prepend); err != nil {
			return nil, err
		}
		n = prepending(c.Prepend)
	case "Replace":
		find, err := c.Pattern.compile()
		if err = cmp.Or(err, checkReplacement("content", c.Content)); err != nil {
			return nil, err
		}
		n = replacing(find, c.Content)
	case "Precompiled":
		charMap, err := parseCharMap(c.PrecompiledCharsmap)
		if err != nil {
			return nil, err
		}
		n = charMap.normalize
	default:
		return nil, c.unsupported()
	}
	return []normalizer{n}, nil
}

func normalize(s segment, normalizers []normalizer) segment {
	before := len(s.text)
	for _, n := range normalizers {
		s = n(s)
		checkGrowth(before, len(s.text))
	}
	return s
}

func mapping(mapper runeMapper) normalizer {
	return func(s segment) segment {
		out := s.blank()
		out.appendMapped(s, mapper)
		return out
	}
}

func removing(flag properties) normalizer {
	return mapping(func(dst []byte, r rune) []byte {
		if has(r, flag) {
			return dst
		}
		return utf8.AppendRune(dst, r)
	})
}

func stripping(left, right bool) normalizer {
	return func(s segment) segment {
		start, end := 0, len(s.text)
		if right {
			end = len(bytes.TrimRightFunc(s.text, unicode.IsSpace))
		}
		if left {
			start = end - len(bytes.TrimLeftFunc(s.text[:end], unicode.IsSpace))
		}
		return s.slice(start, end)
	}
}

func prepending(prefix string) normalizer {
	return func(s segment) segment {
		if len(s.text) == 0 {
			return s
		}
		out := s.blank()
		out.text = append(out.text, prefix...)
		out.attribute(s.originAt(0))
		out.appendSegment(s)
		return out
	}
}

func replacing(find matcher, content string) normalizer {
	return func(s segment) segment {
		if len(s.text) == 0 {
			return s
		}
		out, done := s.blank(), 0
		find(s.text, func(start, end int) {
			out.appendSegment(s.slice(done, start))
			out.text = append(out.text, content...)
			out.attribute(s.originAt(end - 1))
			done = end
		})
		out.appendSegment(s.slice(done, len(s.text)))
		return out
	}
}

func bertNormalizers(c *component) []normalizer {
	steps := []normalizer{mapping(func(dst []byte, r rune) []byte {
		switch {
		case c.CleanText && has(r, bertControl):
			return dst
		case c.CleanText && unicode.IsSpace(r):
			return append(dst, ' ')
		case c.HandleChineseChars && isBertIdeograph(r):
			return append(utf8.AppendRune(append(dst, ' '), r), ' ')
		}
		return utf8.AppendRune(dst, r)
	})}
	if valueOr(c.StripAccents, c.Lowercase) {
		steps = append(steps, normalForm{norm.NFD, false}.normalize, removing(bertAccent))
	}
	if c.Lowercase {
		steps = append(steps, mapping(appendLowercase))
	}
	return steps
}

func isBertIdeograph(r rune) bool {
	return r >= 0x3400 && (r <= 0x4DBF || 0x4E00 <= r && r <= 0x9FFF || 0xF900 <= r && r <= 0xFAFF ||
		0x20000 <= r && r <= 0x2A6DF || 0x2A700 <= r && r <= 0x2B81F ||
		0x2B920 <= r && r <= 0x2CEAF || 0x2F800 <= r && r <= 0x2FA1F)
}

func appendNMT(dst []byte, r rune) []byte {
	switch r {
	case '\t', '\n', '\f', '\r', 0x1680, 0x200B, 0x200C, 0x200D, 0x200E, 0x200F, 0x2028, 0x2029, 0x2581, 0xFEFF, 0xFFFD:
		return append(dst, ' ')
	}
	if 0 < r && r < ' ' || r == 0x7F || r == 0x8F || r == 0x9F {
		return dst
	}
	return utf8.AppendRune(dst, r)
}
