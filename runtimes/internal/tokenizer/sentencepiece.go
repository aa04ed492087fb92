package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
)

const spaceMarker = "▁"

// maxPieceBytes bounds the search for merges, which tries every cut of a piece.
const maxPieceBytes = 8000

// pieceModel is the part of SentencePiece's ModelProto that transformers reads.
type pieceModel struct {
	pieces       []piece
	algorithm    uint64
	unknownID    int32
	unknownPiece string
	charMap      []byte
}

type piece struct {
	text  string
	score float64
	kind  uint64
}

// Values of ModelProto's enumerations.
const (
	algorithmUnigram = 1
	algorithmBPE     = 2
	pieceControl     = 3
	pieceUserDefined = 4
)

// protoField holds a number or bytes, by its wire type.
type protoField struct {
	tag    protowire.Number
	number uint64
	bytes  []byte
}

func parseMessage(data []byte) ([]protoField, error) {
	var fields []protoField
	for len(data) > 0 {
		tag, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, fmt.Errorf("not a SentencePiece model: %w", protowire.ParseError(size))
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		field, value := protoField{tag: tag}, data[tagSize:size]
		switch kind {
		case protowire.VarintType:
			field.number, _ = protowire.ConsumeVarint(value)
		case protowire.Fixed32Type:
			bits, _ := protowire.ConsumeFixed32(value)
			field.number = uint64(bits)
		case protowire.BytesType:
			field.bytes, _ = protowire.ConsumeBytes(value)
		}
		fields, data = append(fields, field), data[size:]
	}
	return fields, nil
}

func parsePieceModel(data []byte) (*pieceModel, error) {
	const pieces, trainer, normalizer = 1, 2, 3
	sections, err := parseMessage(data)
	if err != nil {
		return nil, err
	}
	m := &pieceModel{algorithm: algorithmUnigram, unknownPiece: "<unk>"}
	for _, section := range sections {
		if section.tag > normalizer {
			continue
		}
		fields, err := parseMessage(section.bytes)
		if err != nil {
			return nil, err
		}
		var p piece
		for _, f := range fields {
			switch [2]protowire.Number{section.tag, f.tag} {
			case [2]protowire.Number{pieces, 1}:
				p.text = string(f.bytes)
			case [2]protowire.Number{pieces, 2}:
				p.score = float64(math.Float32frombits(uint32(f.number)))
			case [2]protowire.Number{pieces, 3}:
				p.kind = f.number
			case [2]protowire.Number{trainer, 3}:
				m.algorithm = f.number
			case [2]protowire.Number{trainer, 40}:
				m.unknownID = int32(f.number)
			case [2]protowire.Number{trainer, 45}:
				m.unknownPiece = string(f.bytes)
			case [2]protowire.Number{normalizer, 2}:
				m.charMap = f.bytes
			}
		}
		if len(p.text) > maxPieceBytes {
			return nil, fmt.Errorf("not a SentencePiece model: piece %d has more than %d bytes", len(m.pieces), maxPieceBytes)
		} else if section.tag == pieces {
			m.pieces = append(m.pieces, p)
		}
	}
	switch {
	case len(m.pieces) < 3:
		return nil, errors.New("not a SentencePiece model: it has fewer than 3 pieces")
	case m.algorithm != algorithmUnigram && m.algorithm != algorithmBPE:
		return nil, fmt.Errorf("SentencePiece model type %d is not supported, only unigram and BPE", m.algorithm)
	}
	return m, nil
}

// readPieceSpec converts a SentencePiece model. renumber may change the
// vocabulary and the unknown id, as each class does in its own way.
func readPieceSpec(read folder, name, scheme string, renumber func(*pieceModel)) (*spec, error) {
	return parseFile(read, name, func(data []byte) (*spec, error) {
		m, err := parsePieceModel(data)
		if err != nil {
			return nil, err
		}
		metaspace := &component{Type: "Metaspace", Replacement: spaceMarker, PrependScheme: scheme}
		s := &spec{normalizer: m.normalizer(), preTokenizer: metaspace, decoder: metaspace}
		for _, p := range m.pieces {
			if p.kind == pieceControl || p.kind == pieceUserDefined {
				s.addedTokens = append(s.addedTokens, addedToken{Content: p.text, Special: p.kind == pieceControl, Normalized: new(false)})
			}
		}
		renumber(m)
		s.model, err = m.modelSpec()
		return s, err
	})
}

func (m *pieceModel) normalizer() *component {
	steps := []*component{
		{Type: "Precompiled", PrecompiledCharsmap: m.charMap},
		{Type: "Strip", StripRight: true},
		{Type: "Replace", Pattern: pattern{Regex: new(spacesRegex)}, Content: spaceMarker},
	}
	if len(m.charMap) == 0 {
		steps = steps[1:]
	}
	return &component{Type: "Sequence", Normalizers: steps}
}

func (m *pieceModel) modelSpec() (modelSpec, error) {
	s := modelSpec{Type: "Unigram", vocab: newVocabulary(len(m.pieces)), UnkID: &m.unknownID}
	for id, p := range m.pieces {
		if err := s.vocab.add(p.text, id); err != nil {
			return s, err
		}
		s.scores = append(s.scores, p.score)
	}
	if m.algorithm == algorithmBPE {
		s.Type, s.UnkToken, s.FuseUnk, s.merges = "BPE", m.unknownPiece, true, m.merges(s.vocab)
	}
	return s, nil
}

// merges lists every way to make a piece of two others: best score first, then longest parts.
func (m *pieceModel) merges(vocab *vocabulary) [][2]string {
	type scoredMerge struct {
		pair                  [2]string
		score                 float64
		leftRunes, rightRunes int
	}
	var all []scoredMerge
	for _, p := range m.pieces {
		for at := range p.text {
			if left, right := p.text[:at], p.text[at:]; at > 0 && vocab.id(left) != noToken && vocab.id(right) != noToken {
				all = append(all, scoredMerge{[2]string{left, right}, p.score, utf8.RuneCountInString(left), utf8.RuneCountInString(right)})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b scoredMerge) int {
		return cmp.Or(cmp.Compare(b.score, a.score), b.leftRunes-a.leftRunes, b.rightRunes-a.rightRunes)
	})
	merges := make([][2]string, len(all))
	for i, merge := range all {
		merges[i] = merge.pair
	}
	return merges
}

func (c *config) prependScheme() string {
	switch {
	case !valueOr(c.AddPrefixSpace, true):
		return prependNever
	case valueOr(c.Legacy, true):
		return prependAlways
	}
	return prependFirst
}

func convertT5(read folder, c *config) (*spec, error) {
	s, err := readPieceSpec(read, t5PiecesFile, c.prependScheme(), func(m *pieceModel) {
		for i := c.extraIDs() - 1; i >= 0; i-- {
			m.pieces = append(m.pieces, piece{text: extraIDToken(i)})
		}
	})
	if err != nil {
		return nil, err
	}
	s.postProcessor = template(s.model.vocab, []string{"A", "</s>"}, "B", "</s>")
	return s, nil
}

func convertXLMRoberta(read folder, _ *config) (*spec, error) {
	s, err := readPieceSpec(read, xlmrPiecesFile, prependAlways, func(m *pieceModel) {
		fairseq := []piece{{text: "<s>"}, {text: "<pad>"}, {text: "</s>"}, {text: "<unk>"}}
		m.pieces, m.unknownID = slices.Concat(fairseq, m.pieces[3:], []piece{{text: "<mask>"}}), 3
	})
	if err != nil {
		return nil, err
	}
	s.postProcessor = template(s.model.vocab, []string{"<s>", "A", "</s>"}, "</s>", "B", "</s>")
	return s, nil
}

func convertLlama(read folder, c *config) (*spec, error) {
	s, err := readPieceSpec(read, llamaPiecesFile, c.prependScheme(), func(m *pieceModel) {
		m.unknownID = 0
		for id := range int32(3) {
			m.pieces[id] = piece{text: cmp.Or(c.AddedTokens[id].Content, m.pieces[id].text)}
		}
	})
	if err != nil {
		return nil, err
	}
	s.model.ByteFallback = true
	s.normalizer, s.preTokenizer.Split = nil, new(false)
	s.decoder = &component{Type: "Sequence", Decoders: []*component{
		{Type: "Replace", Pattern: pattern{String: new(spaceMarker)}, Content: " "}, {Type: "ByteFallback"}, {Type: "Fuse"},
	}}
	prefix := ""
	if valueOr(c.AddPrefixSpace, true) {
		prefix = spaceMarker
		s.decoder.Decoders = append(s.decoder.Decoders, &component{Type: "Strip", Content: " ", Start: 1})
	}
	if valueOr(c.Legacy, true) {
		s.preTokenizer = nil
		s.normalizer = &component{Type: "Sequence", Normalizers: []*component{
			{Type: "Prepend", Prepend: prefix}, {Type: "Replace", Pattern: pattern{String: new(" ")}, Content: spaceMarker},
		}}
	}
	return s, nil
}
