package tokenizer

import "strings"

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

func assembleBlenderbot(c *config, s *spec) {
	assembleGPT2(c, s)
	s.preTokenizer.AddPrefixSpace = new(c.AddPrefixSpace.or(true))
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

// assembleCLIP leaves the ends of words marked in decoded text, which none of its tasks gives.
func assembleCLIP(c *config, s *spec) {
	const words = `<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+`
	s.model.Type, s.model.EndOfWordSuffix, s.model.UnkToken = "BPE", "</w>", c.role("unk_token").Content
	s.normalizer = normalizerSequence(&component{Type: "NFC"}, replaceRegex(`\s+`, " "), &component{Type: "Lowercase"})
	s.preTokenizer = preTokenizerSequence(
		&component{Type: "Split", Pattern: pattern{Regex: new(words)}, Behavior: "Removed", Invert: true},
		&component{Type: "ByteLevel", AddPrefixSpace: new(false)},
	)
	s.decoder = &component{Type: "ByteLevel"}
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
