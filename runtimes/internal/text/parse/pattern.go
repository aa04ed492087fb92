package parse

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/params"
)

// Only these are whitespace, so that it is never cut inside a character.
const spaces = " \t\r\n"

// longestSpace bounds the whitespace that is held back, since all of it is read
// again with each token, within the engine's step. A longer run is text.
const longestSpace = 128

// trimEnd leaves out as much of the last whitespace as may be held back.
func trimEnd(text string) string {
	from := max(len(text)-longestSpace, 0)
	return text[:from+len(strings.TrimRight(text[from:], spaces))]
}

// trimStart leaves a run that is too long, so that no tag or pattern matches after it.
func trimStart(text string) string {
	if rest := strings.TrimLeft(text, spaces); len(text)-len(rest) <= longestSpace {
		return rest
	}
	return text
}

// Pattern is a text as it is usually written. Whitespace, or none, is read
// where it has a space or a newline, and also where it has a ~.
type Pattern string

func (p Pattern) String() string { return strings.ReplaceAll(string(p), "~", "") }

type outcome uint8

const (
	matches outcome = iota
	needsMore
	differs
)

// scanner matches one thing after another at the start of a text, until one does not.
type scanner struct {
	rest string
	outcome
	// usual is what has matched, with no whitespace but the patterns' own.
	usual string
	name  string
	// isCall says that what has matched can only go on as a call.
	isCall bool
}

func (s *scanner) text(text string) {
	switch {
	case s.outcome != matches:
	case strings.HasPrefix(s.rest, text):
		s.usual, s.rest = s.usual+text, s.rest[len(text):]
	case strings.HasPrefix(text, s.rest):
		s.usual, s.rest, s.outcome = s.usual+s.rest, "", needsMore
	default:
		s.outcome = differs
	}
}

func (s *scanner) pattern(p Pattern) {
	for rest := string(p); s.outcome == matches; {
		at := strings.IndexAny(rest, "~ \n")
		if at < 0 {
			s.text(rest)
			return
		}
		if s.text(rest[:at]); s.outcome == matches {
			s.space(Pattern(rest[at : at+1]).String())
		}
		rest = rest[at+1:]
	}
}

func (s *scanner) space(usual string) {
	rest := trimStart(s.rest)
	if rest != s.rest {
		s.usual += usual
	}
	if s.rest = rest; rest == "" {
		s.outcome = needsMore
	}
}

const nameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:/-"

// toolName matches one of the tools' names or, with anyName, any other too.
func (s *scanner) toolName(tools []params.Tool, anyName bool) {
	if s.outcome != matches {
		return
	}
	rest := strings.TrimLeft(s.rest, nameBytes)
	name := s.rest[:len(s.rest)-len(rest)]
	fits := func(t params.Tool) bool { return t.Name == name || rest == "" && strings.HasPrefix(t.Name, name) }
	switch s.usual, s.rest = s.usual+name, rest; {
	case !anyName && !slices.ContainsFunc(tools, fits), name == "" && rest != "":
		s.outcome = differs
	case rest == "":
		s.outcome = needsMore
	default:
		s.name, s.isCall = name, true
	}
}

// startOfTag is where the last characters of text may be the first of a tag, or else its length.
func startOfTag(text, tag string) int {
	begun := len(tag) - 1
	for !strings.HasSuffix(text, tag[:begun]) {
		begun--
	}
	return len(text) - begun
}
