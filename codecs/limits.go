package codecs

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

// Limits bound what one request may ask for. A zero field takes its default.
type Limits struct {
	// MaxTexts caps the texts of a request (--max-texts).
	MaxTexts int
	// MaxReturnSequences caps num_return_sequences (--max-return-sequences).
	MaxReturnSequences int
	// MaxStopStrings caps the strings of stop (--max-stop-strings).
	MaxStopStrings int
	// MaxBeams caps num_beams (--max-beams).
	MaxBeams int
}

const (
	maxStopStringBytes = 1024
	maxTokenIDs        = 1024
)

func (l Limits) withDefaults() Limits {
	return Limits{
		MaxTexts:           cmp.Or(l.MaxTexts, 1024),
		MaxReturnSequences: cmp.Or(l.MaxReturnSequences, 16),
		MaxStopStrings:     cmp.Or(l.MaxStopStrings, 16),
		MaxBeams:           cmp.Or(l.MaxBeams, 16),
	}
}

func limitReturnSequences(value any, s *scope) error {
	if n := value.(int); n > s.limits.MaxReturnSequences {
		return fmt.Errorf("%d exceeds the limit of %d (--max-return-sequences)", n, s.limits.MaxReturnSequences)
	}
	return nil
}

func limitStopStrings(value any, s *scope) error {
	stops := value.([]string)
	if len(stops) > s.limits.MaxStopStrings {
		return fmt.Errorf("%d strings exceed the limit of %d (--max-stop-strings)", len(stops), s.limits.MaxStopStrings)
	}
	for _, stop := range stops {
		if stop == "" {
			return errors.New("a stop string cannot be empty")
		}
		if len(stop) > maxStopStringBytes {
			return fmt.Errorf("%s has %d bytes, and a stop string may have %d", quote.Value(stop), len(stop), maxStopStringBytes)
		}
	}
	return nil
}

func limitTokenIDs(value any, s *scope) error {
	ids := value.([]int32)
	if len(ids) > maxTokenIDs {
		return fmt.Errorf("%d token ids exceed the limit of %d", len(ids), maxTokenIDs)
	}
	for _, id := range ids {
		if !s.inVocabulary(id) {
			return fmt.Errorf("%d is not one of this model's token ids, which run from 0 to %d", id, s.vocabSize-1)
		}
	}
	return nil
}

func (s *scope) inVocabulary(id int32) bool {
	return id >= 0 && (s.vocabSize == 0 || int(id) < s.vocabSize)
}
