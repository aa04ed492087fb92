// Package tokenizer turns text into token ids and back, as Hugging Face's
// tokenizers library does.
package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// Span is the half-open range [Start, End) of a text.
type Span struct{ Start, End int }

// Encoding is a tokenized text. Every slice has one element per token.
type Encoding struct {
	IDs         []int32
	Offsets     []Span // in bytes
	TypeIDs     []int32
	SpecialMask []bool
	WordIDs     []int32
	SequenceIDs []int8
}

// Tokenizer is a byte-level BPE tokenizer. It is safe for concurrent use.
type Tokenizer struct {
	ids       map[string]int32
	tokens    map[int32]string
	ranks     map[[2]string]int
	special   map[int32]bool
	added     []string
	bos, eos  any
	maxLength float64
}

var words = regexp2.MustCompile(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`)

// FileNames lists every file that Load may read.
func FileNames() []string {
	return []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"}
}

func rawBytes(token string) string {
	var hidden, raw []byte
	for b := range 256 {
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			hidden = append(hidden, byte(b))
		}
	}
	for _, r := range token {
		switch {
		case r < 256:
			raw = append(raw, byte(r))
		case int(r-256) < len(hidden):
			raw = append(raw, hidden[r-256])
		default:
			return token
		}
	}
	return string(raw)
}

// Load builds the tokenizer of a model. read returns one of the model's files,
// or an error that wraps fs.ErrNotExist.
func Load(read func(name string) ([]byte, error)) (*Tokenizer, error) {
	var file struct {
		Added []struct {
			ID      int32
			Content string
			Special bool
		} `json:"added_tokens"`
		Decoder struct{ Type string }
		Model   struct {
			Vocab  map[string]int32
			Merges []any
		}
	}
	data, err := read("tokenizer.json")
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil {
		return nil, fmt.Errorf("tokenizer.json: %w", err)
	}
	if file.Decoder.Type != "ByteLevel" {
		return nil, fmt.Errorf("tokenizer.json: decoder %q is not supported", file.Decoder.Type)
	}
	t := &Tokenizer{ids: map[string]int32{}, tokens: map[int32]string{}, ranks: map[[2]string]int{}, special: map[int32]bool{}}
	for token, id := range file.Model.Vocab {
		t.ids[rawBytes(token)], t.tokens[id] = id, token
	}
	for _, a := range file.Added {
		t.ids[a.Content], t.tokens[a.ID], t.special[a.ID] = a.ID, a.Content, a.Special
		t.added = append(t.added, a.Content)
	}
	for rank, merge := range file.Model.Merges {
		if pair, ok := merge.([]any); ok && len(pair) == 2 {
			merge = fmt.Sprint(pair[0], " ", pair[1])
		}
		left, right, _ := strings.Cut(fmt.Sprint(merge), " ")
		t.ranks[[2]string{rawBytes(left), rawBytes(right)}] = rank
	}
	config := map[string]any{"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>"}
	if data, err := read("tokenizer_config.json"); err == nil {
		if err := json.Unmarshal(data, &config); err != nil {
			return nil, fmt.Errorf("tokenizer_config.json: %w", err)
		}
	}
	t.bos, t.eos = config["bos_token"], config["eos_token"]
	t.maxLength, _ = config["model_max_length"].(float64)
	return t, nil
}

// Encode tokenizes text.
func (t *Tokenizer) Encode(text string, _ bool) Encoding {
	var e Encoding
	at, word := 0, int32(0)
	emit := func(parts ...string) {
		for _, part := range parts {
			e.IDs, e.Offsets = append(e.IDs, t.ids[part]), append(e.Offsets, Span{at, at + len(part)})
			e.WordIDs = append(e.WordIDs, word)
			at += len(part)
		}
		word++
	}
	for text != "" {
		end, added := len(text), ""
		for _, a := range t.added {
			if i := strings.Index(text, a); a != "" && i >= 0 && i < end {
				end, added = i, a
			}
		}
		for m, _ := words.FindStringMatch(text[:end]); m != nil; m, _ = words.FindNextMatch(m) {
			emit(t.merge(m.String())...)
		}
		if added != "" {
			emit(added)
		}
		text = text[end+len(added):]
	}
	n := len(e.IDs)
	e.TypeIDs, e.SpecialMask, e.SequenceIDs = make([]int32, n), make([]bool, n), make([]int8, n)
	return e
}

func (t *Tokenizer) merge(word string) (parts []string) {
	for i := range len(word) {
		parts = append(parts, word[i:i+1])
	}
	for {
		best, bestRank := -1, 0
		for i := range len(parts) - 1 {
			if rank, ok := t.ranks[[2]string{parts[i], parts[i+1]}]; ok && (best < 0 || rank < bestRank) {
				best, bestRank = i, rank
			}
		}
		if best < 0 {
			return parts
		}
		parts = slices.Replace(parts, best, best+2, parts[best]+parts[best+1])
	}
}

// IDs is Encode without offsets.
func (t *Tokenizer) IDs(text string, addSpecialTokens bool) []int32 {
	return t.Encode(text, addSpecialTokens).IDs
}

// Decode returns the text of ids, skipping those outside the vocabulary.
func (t *Tokenizer) Decode(ids []int32, skipSpecial bool) (text string) {
	s := t.NewStream(nil, skipSpecial)
	for _, id := range ids {
		text += s.Next(id)
	}
	return text + s.Flush()
}

// Token returns the vocabulary's spelling of id.
func (t *Tokenizer) Token(id int32) string { return t.tokens[id] }

// IsSpecial reports whether id is a special token.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.special[id] }

// VocabSize counts the tokens, added ones included.
func (t *Tokenizer) VocabSize() int { return len(t.tokens) }

// EOS returns the end-of-sequence token.
func (t *Tokenizer) EOS() (int32, bool) { id, ok := t.ids[fmt.Sprint(t.eos)]; return id, ok }

// BOS returns the beginning-of-sequence token.
func (t *Tokenizer) BOS() (int32, bool) { id, ok := t.ids[fmt.Sprint(t.bos)]; return id, ok }

// ModelMaxLength returns the configured limit on tokens, or 0.
func (t *Tokenizer) ModelMaxLength() int {
	if t.maxLength > 1e9 {
		return 0
	}
	return int(t.maxLength)
}

// Stream decodes generated tokens one at a time.
type Stream struct {
	t           *Tokenizer
	skipSpecial bool
	held        string
}

// NewStream starts decoding the tokens that follow prompt.
func (t *Tokenizer) NewStream(_ []int32, skipSpecial bool) *Stream {
	return &Stream{t: t, skipSpecial: skipSpecial}
}

// Next returns the text that id completes.
func (s *Stream) Next(id int32) (text string) {
	if !s.skipSpecial || !s.t.special[id] {
		s.held += rawBytes(s.t.tokens[id])
	}
	for utf8.FullRuneInString(s.held) {
		r, n := utf8.DecodeRuneInString(s.held)
		text, s.held = text+string(r), s.held[n:]
	}
	return text
}

// Flush returns what Next held back.
func (s *Stream) Flush() (text string) {
	text, s.held = strings.ToValidUTF8(s.held, "\uFFFD"), ""
	return text
}
