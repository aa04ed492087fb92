package tokenizer

import (
	"slices"
	"strings"
)

// The pipelines that transformers' classes build around a vocabulary. Each is
// given a spec with nothing but that and, as its normalizer, any SentencePiece table.

const spaceMarker = "▁"

func normalizerSequence(steps ...*component) *component {
	return &component{Type: "Sequence", Normalizers: steps}
}

func preTokenizerSequence(steps ...*component) *component {
	return &component{Type: "Sequence", PreTokenizers: steps}
}

func replaceText(old, content string) *component {
	return &component{Type: "Replace", Pattern: pattern{String: &old}, Content: content}
}

func replaceRegex(regex, content string) *component {
	return &component{Type: "Replace", Pattern: pattern{Regex: &regex}, Content: content}
}

func isolate(regex string) *component {
	return &component{Type: "Split", Pattern: pattern{Regex: &regex}, Behavior: "Isolated"}
}

func metaspace(scheme string, split bool) *component {
	return &component{Type: "Metaspace", Replacement: spaceMarker, PrependScheme: scheme, Split: &split}
}

// onlyIf gives nil, which a Sequence passes over, for a step that is not wanted.
func onlyIf(wanted bool, step *component) *component {
	if wanted {
		return step
	}
	return nil
}

func assembleGPT2(c *config, s *spec) {
	s.model.Type, s.normalizer = "BPE", nil
	s.preTokenizer = &component{Type: "ByteLevel", AddPrefixSpace: new(c.AddPrefixSpace.or(false))}
	s.decoder = &component{Type: "ByteLevel"}
}

func assembleNeoX(c *config, s *spec) {
	assembleGPT2(c, s)
	s.normalizer = &component{Type: "NFC"}
}

func assembleCohere(c *config, s *spec) {
	assembleNeoX(c, s)
	s.preTokenizer = preTokenizerSequence(&component{Type: "Digits", IndividualDigits: true}, s.preTokenizer)
}

func assembleQwen(regex string) func(*config, *spec) {
	return func(c *config, s *spec) {
		assembleNeoX(c, s)
		s.preTokenizer.UseRegex = new(false)
		s.preTokenizer = preTokenizerSequence(isolate(regex), s.preTokenizer)
	}
}

// pieceDecoder undoes SentencePiece's marks, and its spelling in bytes.
func pieceDecoder(bytes, stripsPrefix bool) *component {
	return &component{Type: "Sequence", Decoders: []*component{
		replaceText(spaceMarker, " "), onlyIf(bytes, &component{Type: "ByteFallback"}), {Type: "Fuse"},
		onlyIf(stripsPrefix, &component{Type: "Strip", Content: " ", Start: 1}),
	}}
}

func assembleLlama(c *config, s *spec) {
	prefixed, scheme := valueOr(c.AddPrefixSpace.value, true), prependFirst
	if !prefixed {
		scheme = prependNever
	} else if c.Legacy.or(false) {
		scheme = prependAlways
	}
	s.model.Type, s.model.FuseUnk, s.model.ByteFallback = "BPE", true, true
	s.normalizer, s.preTokenizer, s.decoder = nil, metaspace(scheme, false), pieceDecoder(true, prefixed)
}

func assembleCodeLlama(c *config, s *spec) {
	assembleLlama(c, s)
	if s.preTokenizer.PrependScheme == prependAlways {
		s.preTokenizer.PrependScheme = prependFirst
	}
	s.model.UnkToken, s.decoder = c.role("unk_token").Content, pieceDecoder(true, true)
}

func assembleGemma(c *config, s *spec) {
	s.model.Type, s.model.FuseUnk, s.model.ByteFallback, s.model.UnkToken = "BPE", true, true, c.role("unk_token").Content
	s.normalizer, s.decoder = replaceText(" ", spaceMarker), pieceDecoder(true, false)
	s.preTokenizer = &component{Type: "Split", Pattern: pattern{String: new(" ")}, Behavior: "MergedWithPrevious"}
}

func assembleBert(c *config, s *spec) {
	s.model.Type, s.model.UnkToken, s.model.ContinuingSubwordPrefix = "WordPiece", c.role("unk_token").Content, "##"
	s.normalizer = &component{
		Type: "BertNormalizer", CleanText: true, Lowercase: c.DoLowerCase.or(true),
		StripAccents: c.StripAccents, HandleChineseChars: c.TokenizeChineseChars.or(true),
	}
	s.preTokenizer = &component{Type: "BertPreTokenizer"}
	s.decoder = &component{Type: "WordPiece", Prefix: "##", Cleanup: true}
}

func assembleUnigram(s *spec, unknownID int32, prefixed bool) {
	s.model.Type, s.model.UnkID, s.decoder = "Unigram", &unknownID, metaspace(prependNever, true)
	if prefixed {
		s.decoder.PrependScheme = prependAlways
	}
	s.preTokenizer = preTokenizerSequence(&component{Type: "WhitespaceSplit"}, s.decoder)
}

func assembleT5(_ *config, s *spec) { assembleUnigram(s, 2, true) }

func assembleXLMRoberta(c *config, s *spec) { assembleUnigram(s, 3, c.AddPrefixSpace.or(true)) }

func assembleCamembert(c *config, s *spec) {
	unknown := slices.Index(s.model.vocab.tokens, c.role("unk_token").Content)
	assembleUnigram(s, int32(max(unknown, 0)), c.AddPrefixSpace.or(true))
}

func assembleAlbert(c *config, s *spec) {
	assembleUnigram(s, 1, c.AddPrefixSpace.or(true))
	stripsAccents := !c.KeepAccents.or(false)
	s.normalizer = normalizerSequence(
		replaceText("``", `"`), replaceText("''", `"`),
		onlyIf(stripsAccents, &component{Type: "NFKD"}), onlyIf(stripsAccents, &component{Type: "StripAccents"}),
		onlyIf(c.DoLowerCase.or(true), &component{Type: "Lowercase"}), s.normalizer,
	)
	if s.postProcessor == nil {
		s.postProcessor = bertTemplate(s.model.vocab.id(c.role("cls_token").Content), s.model.vocab.id(c.role("sep_token").Content))
	}
}

func assembleDebertaV2(c *config, s *spec) {
	unknown := s.model.vocab.id(c.role("unk_token").Content)
	if unknown == noToken || int(unknown) >= len(s.model.scores) || s.model.scores[unknown] != 0 {
		unknown = valueOr(c.UnkID, 1)
	}
	if assembleUnigram(s, unknown, true); !c.AddPrefixSpace.or(true) {
		s.decoder.PrependScheme = prependFirst
	}
	s.preTokenizer = preTokenizerSequence(onlyIf(c.SplitByPunct.or(false), &component{Type: "Punctuation"}), s.decoder)
	lowercase, strip := onlyIf(c.DoLowerCase.or(false), &component{Type: "Lowercase"}), &component{Type: "Strip", StripRight: true}
	if s.normalizer != nil {
		s.normalizer = normalizerSequence(lowercase, s.normalizer, strip, replaceRegex(spacesRegex, " "))
	} else {
		s.normalizer = normalizerSequence(lowercase, replaceRegex(`\s{2,}|[\n\r\t]`, " "), &component{Type: "NFC"}, strip)
	}
}

const mistralRegex = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
	`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`

// fixMistralRegex gives the larger Mistral vocabularies the words that they were
// trained on, if asked. Version 5 saves them so already.
func (c *config) fixMistralRegex(s *spec, vocabSize int) {
	version, _ := c.model.Version.(string)
	major, _, _ := strings.Cut(version, ".")
	isOldMistral := listed("mistral mistral3 voxtral ministral pixtral", c.model.ModelType) && len(major) < 2 && major < "5"
	switch words := s.preTokenizer; {
	case !c.FixMistralRegex || !isOldMistral || vocabSize <= 100_000 || words == nil:
	case len(words.PreTokenizers) > 0:
		words.PreTokenizers[0] = isolate(mistralRegex)
	case words.is("Metaspace"):
		s.preTokenizer = preTokenizerSequence(isolate(mistralRegex), &component{Type: "ByteLevel", UseRegex: new(false)})
	default:
		s.preTokenizer = preTokenizerSequence(isolate(mistralRegex), words)
	}
}
