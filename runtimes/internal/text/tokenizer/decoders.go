package tokenizer

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// decodeStage is one step of decoding. It passes on only what later tokens
// cannot change, so streaming and decoding at once are the same code.
type decodeStage interface {
	write(token string)
	flush()
}

// decoder builds a stage for one stream.
type decoder func(next decodeStage) decodeStage

func newDecoders(c *component) ([]decoder, error) {
	if c == nil {
		return []decoder{perToken(func(token string, first bool) string {
			if first {
				return token
			}
			return " " + token
		})}, nil
	}
	return (&decoderBuilder{growth: 1}).build(c)
}

// decoderBuilder knows whether an earlier decoder joined the tokens. From then
// on, what a stage receives are pieces of one token.
type decoderBuilder struct {
	joined bool
	// growth is the most that the decoders so far can lengthen a text by, as a factor.
	growth float64
}

func (b *decoderBuilder) build(c *component) ([]decoder, error) {
	if c == nil {
		return nil, nil
	}
	// Decoding has no errors, so this is settled at load.
	if b.growth *= c.decoderGrowth(); b.growth > maxGrowth {
		return nil, fmt.Errorf("its replacements could make a text more than %d times as long", maxGrowth)
	}
	switch {
	case c.Type == "Sequence":
		return flatten(c.Decoders, b.build)
	case c.Type == "Fuse":
		b.joined = true
		return nil, nil
	case b.joined:
		d, err := joinedDecoder(c)
		return []decoder{d}, err
	}
	b.joined = c.Type == "ByteLevel"
	d, err := tokenDecoder(c)
	return []decoder{d}, err
}

func tokenDecoder(c *component) (decoder, error) {
	switch c.Type {
	case "ByteLevel":
		return func(next decodeStage) decodeStage { return &byteLevelStage{next: next} }, nil
	case "ByteFallback":
		return func(next decodeStage) decodeStage { return &byteFallbackStage{next: next} }, nil
	case "WordPiece":
		return wordPieceDecoder(c.Prefix, c.Cleanup), nil
	case "Metaspace":
		marker, scheme, err := c.metaspace()
		return perToken(func(token string, first bool) string {
			if first && scheme != prependNever {
				return strings.ReplaceAll(token, string(marker), "")
			}
			return strings.ReplaceAll(token, string(marker), " ")
		}), err
	case "Replace":
		find, err := c.Pattern.compile()
		literal, content, replace := c.Pattern.String, c.Content, replacing(find, c.Content)
		return perToken(func(token string, _ bool) string {
			if literal != nil && *literal != "" {
				return strings.ReplaceAll(token, *literal, content)
			}
			return string(replace(segment{text: []byte(token)}).text)
		}), err
	case "Strip":
		_, err := oneRune("content", c.Content)
		return perToken(func(token string, _ bool) string {
			token, _ = trimPrefixes(token, c.Content, c.Start)
			return trimSuffixes(token, c.Content, c.Stop)
		}), err
	}
	return nil, c.unsupported()
}

func joinedDecoder(c *component) (decoder, error) {
	switch {
	case c.Type == "Strip":
		_, err := oneRune("content", c.Content)
		return func(next decodeStage) decodeStage {
			return &stripStage{next: next, content: c.Content, leading: c.Start, trailing: c.Stop}
		}, err
	case c.Type == "Replace" && valueOr(c.Pattern.String, "") != "":
		return func(next decodeStage) decodeStage {
			return &replaceStage{next: next, old: *c.Pattern.String, replacement: c.Content}
		}, nil
	}
	return nil, fmt.Errorf("type %q is not supported after Fuse or ByteLevel, where only Strip and a Replace of a String are", c.Type)
}

func wordPieceDecoder(prefix string, cleanUp bool) decoder {
	return perToken(func(token string, first bool) string {
		if rest, continues := strings.CutPrefix(token, prefix); !first && continues {
			token = rest
		} else if !first {
			token = " " + token
		}
		if cleanUp {
			token = CleanUpSpaces(strings.ReplaceAll(token, " do not", " don't"))
		}
		return token
	})
}

func perToken(rewrite func(token string, first bool) string) decoder {
	return func(next decodeStage) decodeStage { return &tokenStage{next: next, rewrite: rewrite} }
}

type tokenStage struct {
	next    decodeStage
	rewrite func(token string, first bool) string
	started bool
}

func (s *tokenStage) write(token string) {
	s.next.write(s.rewrite(token, !s.started))
	s.started = true
}

func (s *tokenStage) flush() { s.next.flush() }

const replacementChar = "\uFFFD"

// byteLevelStage turns the byte-level alphabet back into bytes, and those into text.
type byteLevelStage struct {
	next    decodeStage
	pending []byte // between calls, the start of one character
}

func (s *byteLevelStage) write(token string) {
	before := len(s.pending)
	for _, r := range token {
		if int(r) >= len(runeToByte) || runeToByte[r] < 0 { // an added token in plain text
			s.pending = append(s.pending[:before], token...)
			break
		}
		s.pending = append(s.pending, byte(runeToByte[r]))
	}
	rest, valid := s.pending, 0
	for utf8.FullRune(rest[valid:]) {
		if r, size := utf8.DecodeRune(rest[valid:]); r != utf8.RuneError || size > 1 {
			valid += size
			continue
		}
		// One U+FFFD stands for as many bytes as could have begun a character.
		end := valid + 1
		for end < len(rest) && !utf8.FullRune(rest[valid:end+1]) {
			end++
		}
		s.next.write(string(rest[:valid]) + replacementChar)
		rest, valid = rest[end:], 0
	}
	s.next.write(string(rest[:valid]))
	s.pending = append(s.pending[:0], rest[valid:]...)
}

func (s *byteLevelStage) flush() {
	if len(s.pending) > 0 {
		s.next.write(replacementChar)
		s.pending = nil
	}
	s.next.flush()
}

// byteFallbackStage turns a run of tokens such as <0xE2> into text or, if any of
// it is invalid, into one U+FFFD for each.
type byteFallbackStage struct {
	next    decodeStage
	whole   strings.Builder
	partial []byte
	invalid bool
}

func (s *byteFallbackStage) write(token string) {
	b, ok := parseByteToken(token)
	switch {
	case !ok:
		s.endRun()
		s.next.write(token)
	case s.invalid:
		s.next.write(replacementChar)
	default:
		s.partial = append(s.partial, b)
		if utf8.Valid(s.partial) {
			s.whole.Write(s.partial)
			s.partial = s.partial[:0]
		} else if utf8.FullRune(s.partial) {
			s.endRun()
			s.invalid = true
		}
	}
}

func (s *byteFallbackStage) endRun() {
	if len(s.partial) > 0 {
		for range s.whole.Len() + len(s.partial) {
			s.next.write(replacementChar)
		}
	} else if s.whole.Len() > 0 {
		s.next.write(s.whole.String())
	}
	s.whole.Reset()
	s.partial, s.invalid = s.partial[:0], false
}

func (s *byteFallbackStage) flush() {
	s.endRun()
	s.next.flush()
}

func parseByteToken(token string) (byte, bool) {
	if len(token) != len("<0x00>") || !strings.HasPrefix(token, "<0x") || token[5] != '>' {
		return 0, false
	}
	b, err := strconv.ParseUint(token[3:5], 16, 8)
	return byte(b), err == nil
}

// stripStage removes up to so many of one character from each end of the text.
type stripStage struct {
	next              decodeStage
	content, held     string
	leading, trailing uint
}

func (s *stripStage) write(text string) {
	if text, s.leading = trimPrefixes(text, s.content, s.leading); text == "" {
		return
	}
	text = s.held + text
	settled := trimSuffixes(text, s.content, s.trailing)
	s.leading, s.held = 0, text[len(settled):]
	s.next.write(settled)
}

func (s *stripStage) flush() { s.next.flush() }

func trimPrefixes(text, prefix string, limit uint) (rest string, unused uint) {
	for ; limit > 0 && strings.HasPrefix(text, prefix); limit-- {
		text = text[len(prefix):]
	}
	return text, limit
}

func trimSuffixes(text, suffix string, limit uint) string {
	for ; limit > 0 && strings.HasSuffix(text, suffix); limit-- {
		text = text[:len(text)-len(suffix)]
	}
	return text
}

// replaceStage replaces a string that may span tokens.
type replaceStage struct {
	next                   decodeStage
	old, replacement, held string
}

func (s *replaceStage) write(text string) {
	text, s.held = replaceSettled(s.held+text, s.old, s.replacement)
	s.next.write(text)
}

func (s *replaceStage) flush() {
	s.next.write(s.held)
	s.held = ""
	s.next.flush()
}
