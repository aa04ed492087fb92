// Package tokenizer turns text into token ids and back, exactly as
// transformers' fast tokenizers do for the same files.
//
// A text passes through added tokens, normalizers, pre-tokenizers, a model
// (BPE, WordPiece, Unigram or WordLevel) and a post-processor. A component or
// option that is not implemented fails Load by name.
package tokenizer

import (
	"maps"
	"sync"
)

// Tokenizer is one model's tokenizer. It is safe for concurrent use.
type Tokenizer struct {
	added         *addedVocabulary
	normalizers   []normalizer
	preTokenizers []preTokenizer
	model         model
	post          *postProcessor
	decoders      []decoder

	needsOrigins  bool // even for ids alone
	backtracks    bool
	roles         map[string]string
	subwordPrefix string
	class         string
	maxLength     int
	cleansUp      bool
	truncatesLeft bool
	padsLeft      bool
	givesTypeIDs  bool
	infillMark    string // CodeLlama's, which would rearrange the text
	encoders      *sync.Pool
	shared        *sharedTexts // only on the copy that Sharing makes
}

// Token returns id as the vocabulary spells it, such as "Ġthe", or "" if there
// is no such token. An added word is spelled as it is normalized. Decode gives its text.
func (t *Tokenizer) Token(id int32) string {
	if spelling, respelled := t.added.spellings[id]; respelled && !t.IsSpecial(id) {
		return spelling
	}
	token, _ := t.added.token(id)
	return token
}

// TokenID finds a token as the files spell it.
func (t *Tokenizer) TokenID(token string) (int32, bool) {
	id := t.added.id(token)
	return max(id, 0), id != noToken
}

// IsSpecial reports whether decoding with skipSpecial leaves id out.
func (t *Tokenizer) IsSpecial(id int32) bool { return t.added.special[id] }

// VocabSize is one more than the highest id, added tokens included. A model may
// have more rows of logits than this.
func (t *Tokenizer) VocabSize() int { return max(len(t.added.base.tokens), int(t.added.nextID)) }

// BOS returns the token that begins a sequence.
func (t *Tokenizer) BOS() (int32, bool) { return t.role("bos_token") }

// EOS returns the token that ends a sequence.
func (t *Tokenizer) EOS() (int32, bool) { return t.role("eos_token") }

// Pad returns the padding token.
func (t *Tokenizer) Pad() (int32, bool) { return t.role("pad_token") }

// Mask returns the token that a masked language model fills in.
func (t *Tokenizer) Mask() (int32, bool) { return t.role("mask_token") }

// Unknown returns the token for text that the vocabulary cannot spell.
func (t *Tokenizer) Unknown() (int32, bool) { return t.role("unk_token") }

func (t *Tokenizer) role(name string) (int32, bool) {
	if token, ok := t.roles[name]; ok {
		return t.TokenID(token)
	}
	return 0, false
}

// roleID is noToken for a role that no token has.
func (t *Tokenizer) roleID(name string) int32 {
	if id, ok := t.role(name); ok {
		return id
	}
	return noToken
}

// SpecialTokens maps names such as "bos_token" to their text, as a chat template expects them.
func (t *Tokenizer) SpecialTokens() map[string]string { return maps.Clone(t.roles) }

// SubwordPrefix marks the tokens that continue a word, such as "##". Most models have none.
func (t *Tokenizer) SubwordPrefix() string { return t.subwordPrefix }

// ModelMaxLength is the configured limit on tokens, or 0 if there is none.
func (t *Tokenizer) ModelMaxLength() int { return t.maxLength }

// Class names the class of transformers that the files are read by, less "Tokenizer".
func (t *Tokenizer) Class() string { return t.class }

// TruncatesLeft reports whether the configuration cuts the start of a text rather than its end.
func (t *Tokenizer) TruncatesLeft() bool { return t.truncatesLeft }

// PadsLeft reports whether the files put padding before a text. Nothing is padded
// here, but transformers also takes it for the order of a question and its context.
func (t *Tokenizer) PadsLeft() bool { return t.padsLeft }

// GivesTypeIDs reports whether the model is given an Encoding's TypeIDs. If not, it takes them all for 0.
func (t *Tokenizer) GivesTypeIDs() bool { return t.givesTypeIDs }

// CleansUpSpaces reports whether the configuration asks for CleanUpSpaces after
// decoding. Decode never applies it by itself.
func (t *Tokenizer) CleansUpSpaces() bool { return t.cleansUp }
