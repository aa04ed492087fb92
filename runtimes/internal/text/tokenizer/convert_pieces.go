package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// readPieces gives a SentencePiece model's vocabulary as edit leaves it. The pieces of
// the kinds in special become special tokens, unless the configuration lists its own.
func readPieces(read folder, c *config, name string, special []uint64, edit func(*pieceModel)) (m *pieceModel, s *spec, err error) {
	s, err = parseFile(read, name, func(data []byte) (*spec, error) {
		if m, err = parsePieceModel(data); err != nil {
			return nil, err
		}
		c.Additional = tokenSet{given: true}
		for _, p := range m.pieces {
			if slices.Contains(special, p.kind) {
				token := addedToken{Content: p.text, Special: p.kind == pieceControl, Normalized: new(false)}
				c.Additional.listed = append(c.Additional.listed, specialToken{token, true})
			}
		}
		edit(m)
		s := &spec{model: modelSpec{vocab: newVocabulary(len(m.pieces))}}
		s.normalizer = onlyIf(len(m.charMap) > 0, &component{Type: "Precompiled", PrecompiledCharsmap: m.charMap})
		for id, p := range m.pieces {
			if err := s.model.vocab.add(p.text, id); err != nil {
				return nil, err
			}
			s.model.scores = append(s.model.scores, p.score)
		}
		return s, nil
	})
	return m, s, err
}

func readT5Pieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, t5PiecesFile, []uint64{pieceControl}, func(m *pieceModel) {
		for i := c.ExtraIDs - 1; i >= 0; i-- {
			m.pieces = append(m.pieces, piece{text: fmt.Sprintf(sentinelFormat, i)})
		}
	})
	return s, err
}

func readSiglipPieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, t5PiecesFile, []uint64{pieceControl}, func(*pieceModel) {})
	return s, err
}

func readXLMRobertaPieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, xlmrPiecesFile, []uint64{pieceControl}, func(m *pieceModel) {
		of := func(role string) piece { return piece{text: c.role(role).Content} }
		fairseq := []piece{of("bos_token"), of("pad_token"), of("eos_token"), of("unk_token")}
		m.pieces = slices.Concat(fairseq, m.pieces[3:], []piece{of("mask_token")})
	})
	return s, err
}

func readDebertaPieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, debertaPiecesFile, []uint64{pieceControl}, func(m *pieceModel) {
		c.UnkID = new(int32(slices.IndexFunc(m.pieces, func(p piece) bool { return p.kind == pieceUnknown })))
	})
	return s, err
}

func readLlamaPieces(read folder, c *config) (*spec, error) {
	m, s, err := readPieces(read, c, llamaPiecesFile, []uint64{pieceControl, pieceUserDefined}, func(*pieceModel) {})
	if err != nil {
		return nil, err
	}
	s.model.merges = mergesAmong(m.pieces)
	return s, nil
}

// mergesAmong lists every way to make one of pieces from two others, in their order.
func mergesAmong(pieces []piece) (merges [][2]string) {
	known := make(map[string]bool, len(pieces))
	for _, p := range pieces {
		known[p.text] = true
	}
	for _, p := range pieces {
		for at := range p.text {
			if left, right := p.text[:at], p.text[at:]; at > 0 && known[left] && known[right] {
				merges = append(merges, [2]string{left, right})
			}
		}
	}
	return merges
}

// readPlainPieces builds the whole pipeline from the model's own settings, since plainClass has none.
func readPlainPieces(read folder, c *config) (*spec, error) {
	m, s, err := readPieces(read, c, llamaPiecesFile, []uint64{pieceControl}, c.renamePieces)
	if err != nil {
		return nil, err
	} else if m.algorithm != algorithmBPE {
		return nil, errors.New(llamaPiecesFile + ": a unigram model needs a " + tokenizerFile + "; save one with transformers' save_pretrained")
	}
	for role, p := range map[string]specialPiece{"unk_token": m.unknown, "bos_token": m.begin, "eos_token": m.end} {
		if _, inFiles := c.roles[role]; !inFiles && !p.unused {
			c.roles[role] = plainToken(p.text)
		}
	}
	if m.addsPrefix { // Each stretch between added tokens then gets its own prefix.
		for id, token := range c.AddedTokens {
			token.Normalized = new(false)
			c.AddedTokens[id] = token
		}
	}
	m.assemble(s, c.Legacy.or(true))
	return s, nil
}

// renamePieces gives placeholders the names of the added tokens that have their ids.
func (c *config) renamePieces(m *pieceModel) {
	kept := map[string]bool{}
	for id, p := range m.pieces {
		if _, renamed := c.AddedTokens[int32(id)]; !renamed {
			kept[p.text] = true
		}
	}
	for id := range m.pieces {
		if token, renamed := c.AddedTokens[int32(id)]; renamed && !kept[token.Content] && len(token.Content) <= maxPieceBytes {
			m.pieces[id].text = token.Content
		}
	}
}

func (m *pieceModel) assemble(s *spec, legacy bool) {
	var normal []piece
	var usersOwn []string
	for _, p := range m.pieces {
		switch p.kind {
		case pieceNormal:
			normal = append(normal, p)
		case pieceUserDefined:
			usersOwn = append(usersOwn, p.text)
		}
	}
	slices.SortStableFunc(normal, func(a, b piece) int { return cmp.Compare(b.score, a.score) })
	slices.SortStableFunc(usersOwn, func(a, b string) int { return len(b) - len(a) })
	for i, text := range usersOwn {
		usersOwn[i] = regexp.QuoteMeta(text)
	}
	s.model = modelSpec{
		Type: "BPE", vocab: s.model.vocab, merges: mergesAmong(normal),
		UnkToken: m.unknown.text, FuseUnk: true, ByteFallback: m.byteFallback, IgnoreMerges: len(usersOwn) > 0,
	}
	s.normalizer = normalizerSequence(
		s.normalizer,
		onlyIf(m.removesSpaces, replaceRegex(`\A +| +\z`, "")), onlyIf(m.removesSpaces, replaceRegex(spacesRegex, " ")),
		onlyIf(m.escapesSpaces, replaceText(" ", spaceMarker)),
		onlyIf(m.addsPrefix && legacy, replaceRegex(`\A`+spaceMarker, spaceMarker+spaceMarker)),
	)
	prefix := metaspace(prependFirst, false)
	if legacy {
		prefix.PrependScheme = prependAlways
	}
	s.preTokenizer = preTokenizerSequence(onlyIf(m.addsPrefix, prefix), onlyIf(len(usersOwn) > 0, isolate(strings.Join(usersOwn, "|"))))
	s.decoder = pieceDecoder(m.byteFallback, m.addsPrefix)
}
