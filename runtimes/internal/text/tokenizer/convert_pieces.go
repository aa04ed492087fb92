package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/ortserve/ortserve/runtimes/internal/text/tokenizer/piecespb"
)

// readPieces gives a SentencePiece model's vocabulary as edit leaves it. The pieces of
// the kinds in special become special tokens, unless the configuration lists its own.
func readPieces(read folder, c *config, name string, special []pb.Piece_Kind, edit func(*pb.Model)) (m *pb.Model, s *spec, err error) {
	s, err = parseFile(read, name, func(data []byte) (*spec, error) {
		if m, err = parsePieceModel(data); err != nil {
			return nil, err
		}
		c.Additional = tokenSet{given: true}
		for _, p := range m.Pieces {
			if slices.Contains(special, p.GetKind()) {
				token := addedToken{Content: p.GetText(), Special: p.GetKind() == pb.Piece_CONTROL, Normalized: new(false)}
				c.Additional.listed = append(c.Additional.listed, specialToken{token, true})
			}
		}
		edit(m)
		s := &spec{model: modelSpec{vocab: newVocabulary(len(m.Pieces))}}
		s.normalizer = onlyIf(len(m.Normalizer.GetCharMap()) > 0, &component{Type: "Precompiled", PrecompiledCharsmap: m.Normalizer.GetCharMap()})
		for id, p := range m.Pieces {
			if err := s.model.vocab.add(p.GetText(), id); err != nil {
				return nil, err
			}
			s.model.scores = append(s.model.scores, float64(p.GetScore()))
		}
		return s, nil
	})
	return m, s, err
}

func readT5Pieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, t5PiecesFile, []pb.Piece_Kind{pb.Piece_CONTROL}, func(m *pb.Model) {
		for i := c.ExtraIDs - 1; i >= 0; i-- {
			m.Pieces = append(m.Pieces, &pb.Piece{Text: new(fmt.Sprintf(sentinelFormat, i))})
		}
	})
	return s, err
}

func readXLMRobertaPieces(read folder, c *config) (*spec, error) {
	_, s, err := readPieces(read, c, xlmrPiecesFile, []pb.Piece_Kind{pb.Piece_CONTROL}, func(m *pb.Model) {
		of := func(role string) *pb.Piece { return &pb.Piece{Text: new(c.role(role).Content)} }
		fairseq := []*pb.Piece{of("bos_token"), of("pad_token"), of("eos_token"), of("unk_token")}
		m.Pieces = slices.Concat(fairseq, m.Pieces[3:], []*pb.Piece{of("mask_token")})
	})
	return s, err
}

func readLlamaPieces(read folder, c *config) (*spec, error) {
	m, s, err := readPieces(read, c, llamaPiecesFile, []pb.Piece_Kind{pb.Piece_CONTROL, pb.Piece_USER_DEFINED}, func(*pb.Model) {})
	if err != nil {
		return nil, err
	}
	s.model.merges = mergesAmong(m.Pieces)
	return s, nil
}

// mergesAmong lists every way to make one of pieces from two others, in their order.
func mergesAmong(pieces []*pb.Piece) (merges [][2]string) {
	known := make(map[string]bool, len(pieces))
	for _, p := range pieces {
		known[p.GetText()] = true
	}
	for _, p := range pieces {
		text := p.GetText()
		for at := range text {
			if left, right := text[:at], text[at:]; at > 0 && known[left] && known[right] {
				merges = append(merges, [2]string{left, right})
			}
		}
	}
	return merges
}

// readPlainPieces builds the whole pipeline from the model's own settings, since plainClass has none.
func readPlainPieces(read folder, c *config) (*spec, error) {
	m, s, err := readPieces(read, c, llamaPiecesFile, []pb.Piece_Kind{pb.Piece_CONTROL}, c.renamePieces)
	if err != nil {
		return nil, err
	} else if m.Trainer.GetAlgorithm() != pb.Trainer_BPE {
		return nil, errors.New(llamaPiecesFile + ": a unigram model needs a " + tokenizerFile + "; save one with transformers' save_pretrained")
	}
	adopt := func(role string, id int32, text string) {
		if _, inFiles := c.roles[role]; !inFiles && id >= 0 {
			c.roles[role] = plainToken(text)
		}
	}
	adopt("unk_token", m.Trainer.GetUnkId(), m.Trainer.GetUnkPiece())
	adopt("bos_token", m.Trainer.GetBosId(), m.Trainer.GetBosPiece())
	adopt("eos_token", m.Trainer.GetEosId(), m.Trainer.GetEosPiece())
	if m.Normalizer.GetAddsPrefix() { // Each stretch between added tokens then gets its own prefix.
		for id, token := range c.AddedTokens {
			token.Normalized = new(false)
			c.AddedTokens[id] = token
		}
	}
	assemblePieces(m, s, c.Legacy.or(true))
	return s, nil
}

// renamePieces gives placeholders the names of the added tokens that have their ids.
func (c *config) renamePieces(m *pb.Model) {
	kept := map[string]bool{}
	for id, p := range m.Pieces {
		if _, renamed := c.AddedTokens[int32(id)]; !renamed {
			kept[p.GetText()] = true
		}
	}
	for id := range m.Pieces {
		if token, renamed := c.AddedTokens[int32(id)]; renamed && !kept[token.Content] && len(token.Content) <= maxPieceBytes {
			m.Pieces[id].Text = &token.Content
		}
	}
}

func assemblePieces(m *pb.Model, s *spec, legacy bool) {
	addsPrefix, removesSpaces := m.Normalizer.GetAddsPrefix(), m.Normalizer.GetRemovesSpaces()
	var normal []*pb.Piece
	var usersOwn []string
	for _, p := range m.Pieces {
		switch p.GetKind() {
		case pb.Piece_NORMAL:
			normal = append(normal, p)
		case pb.Piece_USER_DEFINED:
			usersOwn = append(usersOwn, p.GetText())
		}
	}
	slices.SortStableFunc(normal, func(a, b *pb.Piece) int { return cmp.Compare(b.GetScore(), a.GetScore()) })
	slices.SortStableFunc(usersOwn, func(a, b string) int { return len(b) - len(a) })
	for i, text := range usersOwn {
		usersOwn[i] = regexp.QuoteMeta(text)
	}
	s.model = modelSpec{
		Type: "BPE", vocab: s.model.vocab, merges: mergesAmong(normal),
		UnkToken: m.Trainer.GetUnkPiece(), FuseUnk: true, ByteFallback: m.Trainer.GetByteFallback(), IgnoreMerges: len(usersOwn) > 0,
	}
	s.normalizer = normalizerSequence(
		s.normalizer,
		onlyIf(removesSpaces, replaceRegex(`\A +| +\z`, "")), onlyIf(removesSpaces, replaceRegex(spacesRegex, " ")),
		onlyIf(m.Normalizer.GetEscapesSpaces(), replaceText(" ", spaceMarker)),
		onlyIf(addsPrefix && legacy, replaceRegex(`\A`+spaceMarker, spaceMarker+spaceMarker)),
	)
	prefix := metaspace(prependFirst, false)
	if legacy {
		prefix.PrependScheme = prependAlways
	}
	s.preTokenizer = preTokenizerSequence(onlyIf(addsPrefix, prefix), onlyIf(len(usersOwn) > 0, isolate(strings.Join(usersOwn, "|"))))
	s.decoder = pieceDecoder(m.Trainer.GetByteFallback(), addsPrefix)
}
