package tokenizer

import (
	"cmp"
	"fmt"
	"unicode"
	"unicode/utf8"
)

// sink receives segments that are never empty, and are valid only during the call.
type sink func(segment)

// preTokenizer cuts text into words. Each call builds a stage with scratch
// memory of its own, for one goroutine at a time.
type preTokenizer func(next sink) sink

func newPreTokenizers(c *component) ([]preTokenizer, error) {
	if c == nil {
		return nil, nil
	}
	whitespace := splitting(runeMatcher(unicode.IsSpace), removed, false)
	punctuationMarks := runeMatcher(func(r rune) bool { return has(r, punctuation) })
	switch c.Type {
	case "Sequence":
		return flatten(c.PreTokenizers, newPreTokenizers)
	case "ByteLevel":
		return byteLevelPreTokenizers(c), nil
	case "Metaspace":
		return metaspacePreTokenizers(c)
	case "BertPreTokenizer":
		return []preTokenizer{whitespace, splitting(punctuationMarks, isolated, false)}, nil
	case "WhitespaceSplit":
		return []preTokenizer{whitespace}, nil
	case "Whitespace":
		return []preTokenizer{splitting(wordsAndSymbols, removed, true)}, nil
	case "Digits":
		how := contiguous
		if c.IndividualDigits {
			how = isolated
		}
		return []preTokenizer{splitting(runeMatcher(func(r rune) bool { return has(r, numeric) }), how, false)}, nil
	case "Punctuation":
		how, err := parseBehavior(cmp.Or(c.Behavior, "Isolated"))
		return []preTokenizer{splitting(punctuationMarks, how, false)}, err
	case "CharDelimiterSplit":
		_, err := oneRune("delimiter", c.Delimiter)
		return []preTokenizer{splitting(literalMatcher([]byte(c.Delimiter)), removed, false)}, err
	case "Split":
		find, err := c.Pattern.compile()
		if err != nil {
			return nil, err
		}
		how, err := parseBehavior(c.Behavior)
		return []preTokenizer{splitting(find, how, c.Invert)}, err
	}
	return nil, c.unsupported()
}

func byteLevelPreTokenizers(c *component) []preTokenizer {
	var stages []preTokenizer
	if valueOr(c.AddPrefixSpace, false) {
		stages = append(stages, rewriting(func(out *segment, s segment) {
			if s.text[0] != ' ' {
				out.text = append(out.text, ' ')
				out.attribute(s.originAt(0))
			}
			out.appendSegment(s)
		}))
	}
	if valueOr(c.UseRegex, true) {
		stages = append(stages, splitting(scanners[gpt2Regex], isolated, false))
	}
	return append(stages, rewriting(func(out *segment, s segment) { out.appendMapped(s, appendByteLevel) }))
}

func metaspacePreTokenizers(c *component) ([]preTokenizer, error) {
	marker, scheme, err := c.metaspace()
	if err != nil {
		return nil, err
	}
	markSpaces := func(dst []byte, r rune) []byte {
		if r == ' ' {
			r = marker
		}
		return utf8.AppendRune(dst, r)
	}
	stages := []preTokenizer{rewriting(func(out *segment, s segment) {
		first, _ := utf8.DecodeRune(s.text)
		if first != ' ' && first != marker && (scheme == prependAlways || scheme == prependFirst && s.start == 0) {
			out.text = utf8.AppendRune(out.text, marker)
			out.attribute(s.originAt(0))
		}
		out.appendMapped(s, markSpaces)
	})}
	if valueOr(c.Split, true) {
		stages = append(stages, splitting(literalMatcher([]byte(c.Replacement)), mergedWithNext, false))
	}
	return stages, nil
}

func rewriting(rewrite func(out *segment, s segment)) preTokenizer {
	return func(next sink) sink {
		var buffer, out segment
		return func(s segment) {
			out = buffer.emptied(len(s.text), s.origins != nil)
			out.start = s.start
			rewrite(&out, s)
			buffer.keep(out)
			next(out)
		}
	}
}

// behavior says what becomes of the matches that a text is split at.
type behavior int

const (
	removed behavior = iota
	isolated
	mergedWithPrevious
	mergedWithNext
	contiguous
)

func parseBehavior(name string) (behavior, error) {
	how, ok := map[string]behavior{
		"Removed": removed, "Isolated": isolated, "Contiguous": contiguous,
		"MergedWithPrevious": mergedWithPrevious, "MergedWithNext": mergedWithNext,
	}[name]
	if !ok {
		return 0, fmt.Errorf("behavior %q is not supported", name)
	}
	return how, nil
}

// joins reports whether two neighbouring pieces belong to one word.
func (b behavior) joins(leftMatches, rightMatches bool) bool {
	switch b {
	case mergedWithPrevious:
		return !leftMatches && rightMatches
	case mergedWithNext:
		return leftMatches && !rightMatches
	case contiguous:
		return leftMatches == rightMatches
	default:
		return false
	}
}

func splitting(find matcher, how behavior, invert bool) preTokenizer {
	return func(next sink) sink {
		var (
			source      segment
			start, end  int // the word being gathered
			lastMatches bool
		)
		closeWord := func() {
			if start < end && (how != removed || !lastMatches) {
				next(source.slice(start, end))
			}
			start = end
		}
		addPiece := func(pieceEnd int, matches bool) {
			if !how.joins(lastMatches, matches) {
				closeWord()
			}
			end, lastMatches = pieceEnd, matches
		}
		found := func(matchStart, matchEnd int) {
			if end < matchStart {
				addPiece(matchStart, invert)
			}
			addPiece(matchEnd, !invert)
		}
		return func(s segment) {
			source, start, end = s, 0, 0
			find(s.text, found)
			if end < len(s.text) {
				addPiece(len(s.text), invert)
			}
			closeWord()
		}
	}
}
