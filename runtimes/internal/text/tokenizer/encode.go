package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Span is the half-open range [Start, End) of a text.
type Span struct{ Start, End int }

// Encoding is a tokenized text or pair of texts. Every slice has one element per token.
type Encoding struct {
	IDs []int32
	// Offsets are bytes of the text that the token came from, and cover whole
	// characters: tokens that share a character all span it.
	Offsets []Span
	TypeIDs []int32
	// SpecialMask marks the tokens that addSpecialTokens added, and not special
	// tokens that were written in the text. Their offsets are empty.
	SpecialMask []bool
	// WordIDs count each text's words from 0, and are -1 under SpecialMask.
	WordIDs []int32
	// SequenceIDs are 0 for the first text, 1 for the second and -1 under SpecialMask.
	SequenceIDs []int8
}

// Encode tokenizes text, reading each byte of invalid UTF-8 as U+FFFD. It fails
// on a text that costs the tokenizer too much time or memory, or that asks for infilling.
// A control token that touches one of literals, which must be in order, is read as text.
func (t *Tokenizer) Encode(text string, addSpecialTokens bool, literals ...Span) (_ Encoding, err error) {
	defer recoverRefusal(&err)
	return t.post.assemble(addSpecialTokens, t.tokenize(text, true, literals...)), nil
}

// EncodePair tokenizes two texts as one input, such as a question and its context.
func (t *Tokenizer) EncodePair(first, second string, addSpecialTokens bool) (_ Encoding, err error) {
	defer recoverRefusal(&err)
	return t.post.assemble(addSpecialTokens, t.tokenize(first, true), t.tokenize(second, true)), nil
}

// IDs returns Encode's ids, and spends no time or memory on the rest.
func (t *Tokenizer) IDs(text string, addSpecialTokens bool, literals ...Span) (_ []int32, err error) {
	defer recoverRefusal(&err)
	return t.post.assembleIDs(addSpecialTokens, t.tokenize(text, false, literals...).ids), nil
}

// sequence is one tokenized text, before special tokens are added.
type sequence struct {
	text    string
	ids     []int32
	details []detail // nil when only ids were wanted
}

type detail struct {
	origin
	word   int32
	spaces padding
}

func (s sequence) slice(r Span) sequence {
	return sequence{s.text, s.ids[r.Start:r.End], s.details[r.Start:r.End]}
}

// The scratch memory of a longer text is left to the garbage collector.
const maxPooledText = 128 << 10

// tokenize may panic with a refusal.
func (t *Tokenizer) tokenize(text string, detailed bool, literals ...Span) sequence {
	if t.shared != nil && len(literals) == 0 {
		return t.shared.tokenize(text)
	}
	if t.infillMark != "" && strings.Contains(text, t.infillMark) {
		panic(refusal{fmt.Errorf("infilling with %s is not supported; write the prefix, suffix and middle tokens in the text", t.infillMark)})
	}
	defer takeTurn(text)()
	e, ok := t.encoders.Get().(*encoder)
	if !ok {
		e = newEncoder(t)
	}
	e.out, e.word = sequence{text: text, ids: make([]int32, 0, len(text)/4+4)}, 0
	if t.backtracks {
		e.started = time.Now()
	}
	if detailed {
		e.out.details = make([]detail, 0, cap(e.out.ids))
	}
	e.literals = literals
	t.added.split(newSegment(&e.input, text, detailed || t.needsOrigins || len(literals) > 0), t.added.raw, literals, e.addAddedToken, e.addText)
	out := e.out
	e.out, e.literals = sequence{}, nil
	if len(text) <= maxPooledText {
		t.encoders.Put(e)
	}
	return out
}

// encoder carries one text through the pipeline.
type encoder struct {
	t           *Tokenizer
	preTokenize sink
	input       segment
	literals    []Span
	workspace   workspace
	out         sequence
	word        int32
	started     time.Time
}

func newEncoder(t *Tokenizer) *encoder {
	e := &encoder{t: t}
	e.preTokenize = e.addWord
	for _, stage := range slices.Backward(t.preTokenizers) {
		e.preTokenize = stage(e.preTokenize)
	}
	return e
}

func (e *encoder) addText(s segment) {
	e.t.added.split(normalize(s, e.t.normalizers), e.t.added.normalized, e.literals, e.addAddedToken, e.preTokenize)
}

func (e *encoder) addAddedToken(id int32, s segment) {
	e.out.ids = append(e.out.ids, id)
	if e.out.details != nil {
		d := detail{origin: origin{s.start, s.originAt(len(s.text) - 1).end}, word: e.word}
		if e.t.post.trims() {
			d.spaces = paddingOf(string(s.text))
		}
		e.out.details = append(e.out.details, d)
	}
	e.endWord()
}

func (e *encoder) addWord(s segment) {
	w := &e.workspace
	w.tokens = w.tokens[:0]
	e.t.model.tokenize(w, s.text)
	if len(e.literals) > 0 {
		e.spellOutLiterals(s)
	}
	for _, token := range w.tokens {
		e.out.ids = append(e.out.ids, token.id)
		if e.out.details == nil {
			continue
		}
		d := detail{origin: origin{s.originAt(int(token.start)).start, s.originAt(int(token.end) - 1).end}, word: e.word}
		if e.t.post.trims() {
			d.spaces = paddingOf(e.t.added.base.tokens[token.id])
		}
		e.out.details = append(e.out.details, d)
	}
	e.endWord()
}

func (e *encoder) endWord() {
	// Many short searches can add up to as much as one long one.
	if e.word++; e.t.backtracks && time.Since(e.started) > maxRegexTime {
		panic(tooSlow())
	}
}
