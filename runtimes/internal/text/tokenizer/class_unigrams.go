package tokenizer

import "slices"

// The pipelines of the classes whose model is Unigram.

// assembleUnigram marks spaces and cuts words there. It leaves the normalizer alone.
func assembleUnigram(s *spec, unknownID int32, prefixed bool) {
	s.model.Type, s.model.UnkID, s.decoder = "Unigram", &unknownID, metaspace(prependNever, true)
	if s.preTokenizer = s.decoder; prefixed {
		s.decoder.PrependScheme = prependAlways
	}
}

// assembleWords is assembleUnigram for a class that first drops all white space.
func assembleWords(s *spec, unknownID int32, prefixed bool) {
	assembleUnigram(s, unknownID, prefixed)
	s.preTokenizer = preTokenizerSequence(&component{Type: "WhitespaceSplit"}, s.preTokenizer)
}

// unscoredUnknown is the id of the unknown token if its score is 0, and otherwise fallback.
func (c *config) unscoredUnknown(s *spec, fallback int32) int32 {
	id := s.model.vocab.id(c.role("unk_token").Content)
	if id == noToken || int(id) >= len(s.model.scores) || s.model.scores[id] != 0 {
		return fallback
	}
	return id
}

// tidied follows a SentencePiece table, or stands in for one.
func tidied(table *component, manySpaces string) *component {
	strip := &component{Type: "Strip", StripRight: true}
	if table == nil {
		return normalizerSequence(replaceRegex(`\s{2,}|[\n\r\t]`, " "), &component{Type: "NFC"}, strip)
	}
	return normalizerSequence(table, strip, replaceRegex(spacesRegex, manySpaces))
}

// simplified joins quotes, then after between removes accents and case, as ALBERT was trained.
func simplified(between *component, keepsAccents, lowers bool, table *component) *component {
	return normalizerSequence(
		replaceText("``", `"`), replaceText("''", `"`), between,
		onlyIf(!keepsAccents, &component{Type: "NFKD"}), onlyIf(!keepsAccents, &component{Type: "StripAccents"}),
		onlyIf(lowers, &component{Type: "Lowercase"}), table,
	)
}

func assembleT5(_ *config, s *spec) { assembleWords(s, 2, true) }

// assembleSiglip drops all of ASCII's punctuation, though the published tokenizer.json keeps three marks.
func assembleSiglip(c *config, s *spec) {
	assembleWords(s, 2, true)
	s.normalizer = normalizerSequence(onlyIf(c.DoLowerCase.or(true), &component{Type: "Lowercase"}), replaceRegex("[!-/:-@\\[-`{-~]", ""), s.normalizer)
}

func assembleXLMRoberta(c *config, s *spec) { assembleWords(s, 3, c.AddPrefixSpace.or(true)) }

func assembleCamembert(c *config, s *spec) {
	unknown := slices.Index(s.model.vocab.tokens, c.role("unk_token").Content)
	assembleWords(s, int32(max(unknown, 0)), c.AddPrefixSpace.or(true))
}

func assembleAlbert(c *config, s *spec) {
	assembleWords(s, 1, c.AddPrefixSpace.or(true))
	s.normalizer = simplified(nil, c.KeepAccents.or(false), c.DoLowerCase.or(true), s.normalizer)
}

func assembleRemBert(c *config, s *spec) {
	assembleUnigram(s, 2, c.AddPrefixSpace.or(true))
	s.normalizer = simplified(replaceRegex(spacesRegex, " "), c.KeepAccents.or(true), c.DoLowerCase.or(false), s.normalizer)
}

func assembleDebertaV2(c *config, s *spec) {
	if assembleUnigram(s, c.unscoredUnknown(s, valueOr(c.UnkID, 1)), true); !c.AddPrefixSpace.or(true) {
		s.decoder.PrependScheme = prependFirst
	}
	s.preTokenizer = preTokenizerSequence(onlyIf(c.SplitByPunct.or(false), &component{Type: "Punctuation"}), s.preTokenizer)
	s.normalizer = normalizerSequence(onlyIf(c.DoLowerCase.or(false), &component{Type: "Lowercase"}), tidied(s.normalizer, " "))
}

func assembleBarthez(c *config, s *spec) {
	assembleUnigram(s, 3, c.AddPrefixSpace.or(true))
	s.normalizer = tidied(s.normalizer, spaceMarker)
}

func assembleBigBird(c *config, s *spec) {
	assembleUnigram(s, c.unscoredUnknown(s, 100), c.AddPrefixSpace.or(true))
	s.normalizer = normalizerSequence(replaceRegex(` +\z`, ""), replaceRegex(spacesRegex, spaceMarker))
}

func assemblePegasus(c *config, s *spec) {
	assembleUnigram(s, c.unscoredUnknown(s, noToken), true)
	s.normalizer = normalizerSequence(s.normalizer, onlyIf(s.normalizer == nil, replaceText("\n", " ")), replaceRegex(spacesRegex, " "))
}

func assembleXGLM(c *config, s *spec) {
	assembleUnigram(s, 3, c.AddPrefixSpace.or(true))
	s.normalizer = normalizerSequence(s.normalizer, replaceRegex(spacesRegex, " "))
}
