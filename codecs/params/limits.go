package params

import (
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

const (
	maxStopStringBytes = 1024
	maxCacheSaltBytes  = 1024
	// MaxTokenIDs bounds a parameter that lists them.
	MaxTokenIDs = 1024
)

func limitReturnSequences(value any, s *Scope) error {
	if n := value.(int); n > s.Limits.MaxReturnSequences {
		return fmt.Errorf("%d exceeds the limit of %d (--max-return-sequences)", n, s.Limits.MaxReturnSequences)
	}
	return nil
}

func limitStopStrings(value any, s *Scope) error {
	stops := value.([]string)
	if len(stops) > s.Limits.MaxStopStrings {
		return fmt.Errorf("%d strings exceed the limit of %d (--max-stop-strings)", len(stops), s.Limits.MaxStopStrings)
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

func limitCacheSalt(value any, _ *Scope) error {
	if n := len(value.(string)); n > maxCacheSaltBytes {
		return fmt.Errorf("%d bytes exceed the limit of %d", n, maxCacheSaltBytes)
	}
	return nil
}

func limitBeams(value any, s *Scope) error {
	if n := value.(int); n > s.Limits.MaxBeams {
		return fmt.Errorf("%d exceeds the limit of %d (--max-beams)", n, s.Limits.MaxBeams)
	}
	return nil
}
