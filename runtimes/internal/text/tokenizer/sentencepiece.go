package tokenizer

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxPieceBytes bounds the search for merges, which tries every cut of a piece.
const maxPieceBytes = 8000

// pieceModel is the part of SentencePiece's ModelProto that transformers reads.
type pieceModel struct {
	pieces              []piece
	algorithm           uint64
	byteFallback        bool
	unknown, begin, end specialPiece

	charMap                                  []byte
	addsPrefix, removesSpaces, escapesSpaces bool
}

type specialPiece struct {
	text   string
	unused bool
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
	pieceNormal      = 1
	pieceUnknown     = 2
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
	m := &pieceModel{
		algorithm: algorithmUnigram, unknown: specialPiece{text: "<unk>"}, begin: specialPiece{text: "<s>"}, end: specialPiece{text: "</s>"},
		addsPrefix: true, removesSpaces: true, escapesSpaces: true,
	}
	specials := [...]*specialPiece{&m.unknown, &m.begin, &m.end}
	for _, section := range sections {
		if section.tag > normalizer {
			continue
		}
		fields, err := parseMessage(section.bytes)
		if err != nil {
			return nil, err
		}
		p := piece{kind: pieceNormal}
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
			case [2]protowire.Number{trainer, 35}:
				m.byteFallback = f.number != 0
			case [2]protowire.Number{trainer, 40}, [2]protowire.Number{trainer, 41}, [2]protowire.Number{trainer, 42}:
				specials[f.tag-40].unused = int32(f.number) < 0
			case [2]protowire.Number{trainer, 45}, [2]protowire.Number{trainer, 46}, [2]protowire.Number{trainer, 47}:
				specials[f.tag-45].text = string(f.bytes)
			case [2]protowire.Number{normalizer, 2}:
				m.charMap = f.bytes
			case [2]protowire.Number{normalizer, 3}:
				m.addsPrefix = f.number != 0
			case [2]protowire.Number{normalizer, 4}:
				m.removesSpaces = f.number != 0
			case [2]protowire.Number{normalizer, 5}:
				m.escapesSpaces = f.number != 0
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
