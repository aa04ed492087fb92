package tokenizer

import (
	"bytes"
	"maps"
	"slices"
	"unicode"
	"unicode/utf8"
)

// addedToken is found in the text before the model sees it.
type addedToken struct {
	ID         int32  `json:"id"` // as a file declares it; the reference numbers tokens by their order
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized *bool  `json:"normalized"`
	Special    bool   `json:"special"`
}

func (a addedToken) normalized() bool { return valueOr(a.Normalized, !a.Special) }

// addedVocabulary is the tokens that sit on top of a model's vocabulary.
type addedVocabulary struct {
	base    *vocabulary
	ids     map[string]int32
	tokens  map[int32]addedToken // the latest declaration of each
	special map[int32]bool
	nextID  int32

	// spellings are what normalizers make of tokens, which is how they are found and decoded.
	spellings       map[int32]string
	raw, normalized *trie
	splitSpecial    bool // special tokens in the text are ordinary text

	// controls has the control tokens as the files spell them. With
	// normalizesControls, other texts may become one too.
	controls           *trie
	normalizesControls bool
}

func newAddedVocabulary(base *vocabulary) *addedVocabulary {
	return &addedVocabulary{
		base: base, ids: map[string]int32{}, tokens: map[int32]addedToken{},
		special: map[int32]bool{}, nextID: int32(len(base.ids)),
	}
}

func (v *addedVocabulary) id(token string) int32 {
	if id, ok := v.ids[token]; ok {
		return id
	}
	return v.base.id(token)
}

func (v *addedVocabulary) token(id int32) (string, bool) {
	if added, ok := v.tokens[id]; ok {
		return added.Content, true
	}
	return v.base.token(id)
}

// decoded is the token that decoders are given, if any. The reference knows special
// tokens by their text here, so it keeps one that normalizing has changed.
func (v *addedVocabulary) decoded(id int32, skipSpecial bool) (string, bool) {
	token, ok := v.token(id)
	if spelling, respelled := v.spellings[id]; respelled && spelling != token {
		return spelling, !skipSpecial || !v.special[v.id(spelling)]
	}
	return token, ok && (!skipSpecial || !v.special[id])
}

func (v *addedVocabulary) add(tokens []addedToken) {
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		if token.ID = v.id(token.Content); token.ID == noToken {
			token.ID = v.nextID
		}
		v.nextID = max(v.nextID, token.ID+1)
		v.ids[token.Content], v.tokens[token.ID] = token.ID, token
		if token.Special {
			v.special[token.ID] = true
		}
	}
}

// index prepares for split, once every token has been added.
func (v *addedVocabulary) index(normalizers []normalizer) {
	raw, normalized, controls := map[string]int32{}, map[string]int32{}, map[string]int32{}
	v.spellings = map[int32]string{}
	// Backwards, so that the first of two tokens that normalize alike wins.
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(v.tokens))) {
		token := v.tokens[id]
		if v.isControl(id) {
			controls[token.Content] = id
			// The model reads normalized text, and may have the token among its own pieces.
			seesNormalized := token.normalized() || v.base.id(token.Content) != noToken
			v.normalizesControls = v.normalizesControls || seesNormalized && len(normalizers) > 0
		}
		if !token.normalized() {
			raw[token.Content] = id
			continue
		}
		v.spellings[id] = string(normalize(newSegment(new(segment), token.Content, false), normalizers).text)
		normalized[v.spellings[id]] = id
	}
	v.raw, v.normalized, v.controls = newTrie(raw), newTrie(normalized), newTrie(controls)
}

// split passes each added token of s, leftmost and longest, to found, and the text around them to between.
func (v *addedVocabulary) split(s segment, patterns *trie, literals []Span, found func(int32, segment), between sink) {
	text, done := s.text, 0
	spacesEnd := 0 // remembered, so that a run of spaces is measured once
	for at := 0; at < len(text) && !patterns.empty(); {
		if patterns.roots[text[at]] == 0 {
			at++
			continue
		}
		id, length := patterns.longest(0, text[at:])
		start, end := at, at+length
		at += max(length, 1)
		if length == 0 {
			continue
		}
		token := v.tokens[id]
		if v.splitSpecial && v.special[id] || token.SingleWord && touchesWord(text, start, end) || v.isLiteral(id, s, start, end, literals) {
			continue
		}
		if token.LStrip {
			start = done + len(bytes.TrimRightFunc(text[done:max(start, done)], unicode.IsSpace))
		}
		if token.RStrip {
			spacesEnd = len(text) - len(bytes.TrimLeftFunc(text[max(end, spacesEnd):], unicode.IsSpace))
			end = spacesEnd
		}
		if done < start {
			between(s.slice(done, start))
		}
		if start < end {
			found(id, s.slice(start, end))
			done = end
		}
	}
	if done < len(text) {
		between(s.slice(done, len(text)))
	}
}

func touchesWord(text []byte, start, end int) bool {
	before, _ := utf8.DecodeLastRune(text[:start])
	after, _ := utf8.DecodeRune(text[end:])
	return has(before, wordChar) || has(after, wordChar)
}
