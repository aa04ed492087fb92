package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// postProcessor adds special tokens and trims spaces from offsets. Every kind
// in tokenizer.json comes down to a pair of templates.
type postProcessor struct {
	templates [2][]part // for one text and for two
	templated bool
	trimmers  []trimmer
}

// part is one of the texts, or special tokens.
type part struct {
	sequence int8 // -1 for special tokens
	ids      []int32
	typeID   int32
}

func textPart(sequence int8, typeID int32) part { return part{sequence: sequence, typeID: typeID} }

func specialPart(typeID int32, ids ...int32) part { return part{-1, ids, typeID} }

// namedID is ["[SEP]", 102].
type namedID struct{ id int32 }

func (n *namedID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[]any{new(string), &n.id})
}

type templateItem struct{ Sequence, SpecialToken *templateReference }

type templateReference struct {
	ID     string `json:"id"`
	TypeID int32  `json:"type_id"`
}

type templateToken struct {
	ID     string   `json:"id"`
	IDs    []int32  `json:"ids"`
	Tokens []string `json:"tokens"`
}

func newPostProcessor(c *component) (*postProcessor, error) {
	p := &postProcessor{templates: [2][]part{{textPart(0, 0)}, {textPart(0, 0), textPart(1, 1)}}}
	return p, p.add(c)
}

func (p *postProcessor) add(c *component) error {
	if c == nil {
		return nil
	}
	if c.TrimOffsets {
		p.trimmers = append(p.trimmers, trimmer{keepPrefixSpace: valueOr(c.AddPrefixSpace, true)})
	}
	switch c.Type {
	case "ByteLevel":
		return nil
	case "Sequence":
		for _, step := range c.Processors {
			if err := p.add(step); err != nil {
				return err
			}
		}
		return nil
	case "BertProcessing", "RobertaProcessing":
		if c.Cls == nil || c.Sep == nil {
			return fmt.Errorf("%s needs cls and sep", c.Type)
		}
		single := []part{specialPart(0, c.Cls.id), textPart(0, 0), specialPart(0, c.Sep.id)}
		second := []part{textPart(1, 1), specialPart(1, c.Sep.id)}
		if c.Type == "RobertaProcessing" {
			second = []part{specialPart(0, c.Sep.id), textPart(1, 0), specialPart(0, c.Sep.id)}
		}
		return p.setTemplates(single, slices.Concat(single, second))
	case "TemplateProcessing":
		single, singleErr := parseTemplate(c.Single, c.SpecialTokens, "A")
		pair, pairErr := parseTemplate(c.Pair, c.SpecialTokens, "A", "B")
		return errors.Join(singleErr, pairErr, p.setTemplates(single, pair))
	}
	return c.unsupported()
}

func (p *postProcessor) setTemplates(single, pair []part) error {
	if p.templated {
		return errors.New("a Sequence that adds special tokens twice is not supported")
	}
	for _, item := range slices.Concat(single, pair) {
		if item.typeID < 0 || slices.ContainsFunc(item.ids, func(id int32) bool { return id < 0 }) {
			return errors.New("a token that it adds is missing, or has a negative id or type id")
		}
	}
	p.templates, p.templated = [2][]part{single, pair}, true
	return nil
}

func parseTemplate(items []templateItem, tokens map[string]templateToken, texts ...string) ([]part, error) {
	var parts []part
	for _, item := range items {
		switch {
		case item.Sequence != nil:
			index := slices.Index(texts, item.Sequence.ID)
			if index < 0 {
				return nil, fmt.Errorf("a template for %q uses sequence %q", texts, item.Sequence.ID)
			}
			parts = append(parts, textPart(int8(index), item.Sequence.TypeID))
		case item.SpecialToken != nil:
			token, ok := tokens[item.SpecialToken.ID]
			if !ok {
				return nil, fmt.Errorf("a template uses %q, which is not in special_tokens", item.SpecialToken.ID)
			}
			parts = append(parts, specialPart(item.SpecialToken.TypeID, token.IDs...))
		default:
			return nil, errors.New("a template item must be a Sequence or a SpecialToken")
		}
	}
	return parts, nil
}

// specialCount is how many tokens are added to one text, or to two.
func (p *postProcessor) specialCount(texts int) (count int) {
	for _, item := range p.templates[texts-1] {
		count += len(item.ids)
	}
	return count
}

func (p *postProcessor) assembleIDs(addSpecial bool, ids []int32) []int32 {
	if !p.templated {
		return ids
	}
	out := make([]int32, 0, len(ids)+p.specialCount(1))
	for _, item := range p.templates[0] {
		if item.sequence == 0 {
			out = append(out, ids...)
		} else if addSpecial {
			out = append(out, item.ids...)
		}
	}
	return out
}

func (p *postProcessor) assemble(addSpecial bool, sequences ...sequence) Encoding {
	size := p.specialCount(len(sequences))
	for _, s := range sequences {
		size += len(s.ids)
	}
	e := Encoding{
		IDs: make([]int32, 0, size), Offsets: make([]Span, 0, size), TypeIDs: make([]int32, 0, size),
		SpecialMask: make([]bool, 0, size), WordIDs: make([]int32, 0, size), SequenceIDs: make([]int8, 0, size),
	}
	add := func(item part, id, word int32, span Span) {
		e.IDs, e.Offsets, e.WordIDs = append(e.IDs, id), append(e.Offsets, span), append(e.WordIDs, word)
		e.TypeIDs, e.SequenceIDs = append(e.TypeIDs, item.typeID), append(e.SequenceIDs, item.sequence)
		e.SpecialMask = append(e.SpecialMask, item.sequence < 0)
	}
	for _, item := range p.templates[len(sequences)-1] {
		if item.sequence >= 0 {
			s := sequences[item.sequence]
			for i, d := range s.details {
				span := Span{int(d.start), int(d.end)}
				for _, t := range p.trimmers {
					span = t.trim(s.text, span, d.spaces, i == 0)
				}
				add(item, s.ids[i], d.word, span)
			}
		} else if addSpecial {
			for _, id := range item.ids {
				add(item, id, -1, Span{})
			}
		}
	}
	return e
}

func (p *postProcessor) trims() bool { return len(p.trimmers) > 0 }

// padding counts the spaces at each end of a token.
type padding struct{ leading, trailing int32 }

func paddingOf(token string) padding {
	isSpace := func(r rune) bool { return r == byteToRune[' '] || unicode.IsSpace(r) }
	leading := token[:len(token)-len(strings.TrimLeftFunc(token, isSpace))]
	trailing := token[len(strings.TrimRightFunc(token, isSpace)):]
	return padding{int32(utf8.RuneCountInString(leading)), int32(utf8.RuneCountInString(trailing))}
}

// trimmer leaves a token's spaces out of its offsets. It counts characters, as
// the reference does when called from Python.
type trimmer struct{ keepPrefixSpace bool }

func (t trimmer) trim(text string, span Span, spaces padding, first bool) Span {
	if t.keepPrefixSpace && spaces.leading == 1 && (first || span.Start == 0) {
		spaces.leading = 0
	}
	for ; spaces.leading > 0 && span.Start < span.End; spaces.leading-- {
		_, size := utf8.DecodeRuneInString(text[span.Start:])
		span.Start += size
	}
	end := span.End
	for range spaces.trailing {
		if end == 0 {
			return span
		}
		_, size := utf8.DecodeLastRuneInString(text[:end])
		end -= size
	}
	return Span{span.Start, max(end, span.Start)}
}
