package codecs

import (
	"github.com/ortserve/ortserve/codecs/params"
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

// ParameterSchemas gives a JSON Schema (draft 2020-12, as OpenAPI 3.1 uses) for
// each parameter and alias. They describe the plain spelling of a value;
// requests may also use the others, such as "20" for 20.
func ParameterSchemas() map[string]any { return params.Schemas() }
