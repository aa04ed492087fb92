package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
)

// spec is a tokenizer as tokenizer.json describes it.
type spec struct {
	addedTokens   []addedToken
	normalizer    *component
	preTokenizer  *component
	model         modelSpec
	postProcessor *component
	decoder       *component

	truncation struct {
		Direction string `json:"direction"`
	}
	padding struct {
		Direction string `json:"direction"`
		PadToken  string `json:"pad_token"`
	}
}

// component has the options of every normalizer, pre-tokenizer, post-processor
// and decoder that is implemented. Any other option fails the load.
type component struct {
	Type string `json:"type"`

	Normalizers   []*component `json:"normalizers"`
	PreTokenizers []*component `json:"pretokenizers"`
	Processors    []*component `json:"processors"`
	Decoders      []*component `json:"decoders"`

	// BertNormalizer
	CleanText          bool  `json:"clean_text"`
	HandleChineseChars bool  `json:"handle_chinese_chars"`
	StripAccents       *bool `json:"strip_accents"`
	Lowercase          bool  `json:"lowercase"`

	// Strip, Prepend, Replace, Precompiled
	StripLeft           bool    `json:"strip_left"`
	StripRight          bool    `json:"strip_right"`
	Start               uint    `json:"start"`
	Stop                uint    `json:"stop"`
	Prepend             string  `json:"prepend"`
	Pattern             pattern `json:"pattern"`
	Content             string  `json:"content"`
	PrecompiledCharsmap []byte  `json:"precompiled_charsmap"`

	// ByteLevel, Metaspace
	AddPrefixSpace *bool  `json:"add_prefix_space"`
	TrimOffsets    bool   `json:"trim_offsets"`
	UseRegex       *bool  `json:"use_regex"`
	Replacement    string `json:"replacement"`
	StrRep         string `json:"str_rep"` // repeats Replacement in old files
	PrependScheme  string `json:"prepend_scheme"`
	Split          *bool  `json:"split"`

	// Split, Punctuation, Digits, CharDelimiterSplit
	Behavior         string `json:"behavior"`
	Invert           bool   `json:"invert"`
	IndividualDigits bool   `json:"individual_digits"`
	Delimiter        string `json:"delimiter"`

	// BertProcessing, RobertaProcessing, TemplateProcessing
	Sep           *namedID                 `json:"sep"`
	Cls           *namedID                 `json:"cls"`
	Single        []templateItem           `json:"single"`
	Pair          []templateItem           `json:"pair"`
	SpecialTokens map[string]templateToken `json:"special_tokens"`

	// The WordPiece decoder
	Prefix  string `json:"prefix"`
	Cleanup bool   `json:"cleanup"`
}

type modelSpec struct {
	Type                    string          `json:"type"`
	RawVocab                json.RawMessage `json:"vocab"`
	RawMerges               json.RawMessage `json:"merges"`
	Dropout                 float64         `json:"dropout"`
	UnkToken                string          `json:"unk_token"`
	UnkID                   *int32          `json:"unk_id"`
	ContinuingSubwordPrefix string          `json:"continuing_subword_prefix"`
	EndOfWordSuffix         string          `json:"end_of_word_suffix"`
	FuseUnk                 bool            `json:"fuse_unk"`
	ByteFallback            bool            `json:"byte_fallback"`
	IgnoreMerges            bool            `json:"ignore_merges"`
	MaxInputCharsPerWord    *int            `json:"max_input_chars_per_word"`

	vocab  *vocabulary
	scores []float64
	merges [][2]string
}

// parseSpec leaves the model's tables to parseTables.
func parseSpec(data []byte) (*spec, error) {
	var s spec
	version := "1.0"
	sections := map[json.Token]any{
		"version": &version, "added_tokens": &s.addedTokens, "normalizer": &s.normalizer,
		"pre_tokenizer": &s.preTokenizer, "model": &s.model, "post_processor": &s.postProcessor, "decoder": &s.decoder,
	}
	// Of these only a few fields count, since lengths are the caller's to choose.
	defaults := map[json.Token]any{"truncation": &s.truncation, "padding": &s.padding}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return nil, errors.New("not a JSON object")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		if section, ok := sections[key]; ok {
			err = decoder.Decode(section)
		} else {
			var raw json.RawMessage
			if err = decoder.Decode(&raw); err == nil && defaults[key] != nil {
				err = json.Unmarshal(raw, defaults[key])
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%v: %w", key, err)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	if version != "1.0" {
		return nil, fmt.Errorf("version %q is not supported", version)
	}
	return &s, nil
}

// vocabularyAlone is what a class that builds its own pipeline takes from the files.
func (s *spec) vocabularyAlone() *spec {
	kept := &spec{model: modelSpec{vocab: s.model.vocab, scores: s.model.scores, merges: s.model.merges}, postProcessor: s.postProcessor}
	steps := append([]*component{s.normalizer}, valueOr(s.normalizer, component{}).Normalizers...)
	if i := slices.IndexFunc(steps, func(c *component) bool { return c.is("Precompiled") }); i >= 0 {
		kept.normalizer = steps[i]
	}
	return kept
}

func (s *spec) isByteLevel() bool {
	return s != nil && slices.ContainsFunc([]*component{s.normalizer, s.preTokenizer, s.postProcessor, s.decoder},
		func(c *component) bool { return c.count(func(c *component) bool { return c.is("ByteLevel") }) > 0 })
}

// parseTables is told whether the reference reads the scores in Python, and so exactly.
func (m *modelSpec) parseTables(exactScores bool) (err error) {
	if m.Type == "" { // old files leave it to be inferred
		switch {
		case m.RawMerges != nil:
			m.Type = "BPE"
		case m.MaxInputCharsPerWord != nil:
			m.Type = "WordPiece"
		case bytes.HasPrefix(m.RawVocab, []byte("[")):
			m.Type = "Unigram"
		default:
			m.Type = "WordLevel"
		}
	}
	if m.Type == "Unigram" {
		m.vocab, m.scores, err = parseScoredVocabulary(m.RawVocab, exactScores)
		return err
	}
	if m.vocab, err = parseVocabulary(m.RawVocab); err == nil && m.Type == "BPE" {
		m.merges, err = parseMerges(m.RawMerges)
	}
	return err
}

func (m *modelSpec) unknownID() (int32, error) {
	id := m.vocab.id(m.UnkToken)
	if id == noToken {
		return id, fmt.Errorf("unk_token %q is not in the vocabulary", m.UnkToken)
	}
	return id, nil
}

func (c *component) unsupported() error { return fmt.Errorf("type %q is not supported", c.Type) }

func (c *component) is(kind string) bool { return c != nil && c.Type == kind }

// count is how many of c and its parts pass test.
func (c *component) count(test func(*component) bool) (n int) {
	if c == nil {
		return 0
	} else if test(c) {
		n++
	}
	for _, part := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors, c.Decoders) {
		n += part.count(test)
	}
	return n
}

const (
	prependAlways = "always"
	prependFirst  = "first"
	prependNever  = "never"
)

func (c *component) metaspace() (marker rune, scheme string, err error) {
	scheme = cmp.Or(c.PrependScheme, prependAlways)
	switch {
	case scheme != prependAlways && scheme != prependFirst && scheme != prependNever:
		return 0, "", fmt.Errorf("prepend_scheme %q is not supported", scheme)
	case !valueOr(c.AddPrefixSpace, true):
		scheme = prependNever
	}
	marker, err = oneRune("replacement", c.Replacement)
	return marker, scheme, err
}

func oneRune(option, value string) (rune, error) {
	if utf8.RuneCountInString(value) != 1 {
		return 0, fmt.Errorf("%s %q must be one character", option, value)
	}
	return []rune(value)[0], nil
}

// flatten builds the parts of a Sequence.
func flatten[T any](parts []*component, build func(*component) ([]T, error)) ([]T, error) {
	var all []T
	for _, part := range parts {
		built, err := build(part)
		if err != nil {
			return nil, err
		}
		all = append(all, built...)
	}
	return all, nil
}

func valueOr[T any](value *T, fallback T) T {
	if value == nil {
		return fallback
	}
	return *value
}
