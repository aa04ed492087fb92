package tokenizer

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/ortserve/ortserve/runtimes/internal/text/tokenizer/piecespb"
)

// maxPieceBytes bounds the search for merges, which tries every cut of a piece.
const maxPieceBytes = 8000

func parsePieceModel(data []byte) (*pb.Model, error) {
	m := &pb.Model{}
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, fmt.Errorf("not a SentencePiece model: %w", err)
	}
	for id, p := range m.Pieces {
		if len(p.GetText()) > maxPieceBytes {
			return nil, fmt.Errorf("not a SentencePiece model: piece %d has more than %d bytes", id, maxPieceBytes)
		}
	}
	switch algorithm := m.Trainer.GetAlgorithm(); {
	case len(m.Pieces) < 3:
		return nil, errors.New("not a SentencePiece model: it has fewer than 3 pieces")
	case algorithm != pb.Trainer_UNIGRAM && algorithm != pb.Trainer_BPE:
		return nil, fmt.Errorf("SentencePiece model type %d is not supported, only unigram and BPE", algorithm)
	}
	return m, nil
}
