package grammar

import (
	"encoding/json"
	"slices"
	"strings"
)

// No automaton can compare strings of any length. So it only says where a set
// of strings begins and where each ends, and every sequence remembers its own.
type event uint8

const (
	noEvent event = iota
	setBegan
	itemEnded
)

// trail is a list of texts, the last first. It never changes, so beams may share one.
type trail struct {
	text   string
	before *trail
}

func (t *trail) has(text string) bool {
	for t != nil && t.text != text {
		t = t.before
	}
	return t != nil
}

func (t *trail) joined() string {
	var texts []string
	for ; t != nil; t = t.before {
		texts = append(texts, t.text)
	}
	slices.Reverse(texts)
	return strings.Join(texts, "")
}

// stringSet is what a text has written of its latest set.
type stringSet struct {
	isOpen bool
	items  *trail
	// partial is the next item so far, from its first quote.
	partial string
}

// read is stuck if the text does not fit, or repeats an item.
func (a *automaton) read(s *state, set stringSet, text string, b *budget) (*state, stringSet) {
	from := 0
	for i := range len(text) {
		switch s = a.step(s, text[i], b); {
		case s == stuck:
			return stuck, set
		case s.event == setBegan:
			set, from = stringSet{isOpen: true}, i+1
		case s.event == itemEnded:
			item := unescape(set.partial + text[from:i+1])
			if set.items.has(item) {
				return stuck, set
			}
			set.items, set.partial, from = &trail{item, set.items}, "", i+1
		case set.partial == "" && from == i && strings.IndexByte(", \n\t]", text[i]) >= 0:
			set.isOpen, from = set.isOpen && text[i] != ']', i+1
		}
	}
	if set.isOpen {
		set.partial += text[from:]
	}
	return s, set
}

// unescape is the same for each way to spell a string.
func unescape(quoted string) string {
	var content string
	if strings.Contains(quoted, `\`) && json.Unmarshal([]byte(quoted), &content) == nil {
		return `"` + content + `"`
	}
	return quoted
}

// withoutRepeats takes from a shared mask the tokens that would end an item that the set has.
func (m *matcher) withoutRepeats(at cursor, opening bool, b *budget) *mask {
	if !m.hasSets {
		return at.mask
	}
	allowed := at.mask
	for _, id := range m.vocabulary.closers {
		if !allowed.tokens.has(id) {
			continue
		}
		if s, _ := m.read(at.state, at.set, m.vocabulary.tokens[id].text(opening), b); s == stuck {
			if allowed == at.mask {
				allowed = &mask{slices.Clone(allowed.tokens), allowed.complete}
			}
			allowed.tokens.remove(id)
		}
	}
	return allowed
}
