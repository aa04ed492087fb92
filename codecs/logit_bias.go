package codecs

import (
	"maps"
	"math"
	"slices"
)

const maxLogitBias = 100

var logitBiasKind = kind{"an object from token ids to numbers from -100 to 100", boxed(decodeLogitBias), func(object) object {
	return typed("object", object{"additionalProperties": typed("number", object{"minimum": -maxLogitBias, "maximum": maxLogitBias})})
}}

func decodeLogitBias(raw any) (map[int32]float32, error) {
	if text, ok := raw.(string); ok {
		raw, _ = parseEmbeddedJSON(text, maxEmbeddedValues) // What is not JSON is no object either.
	}
	entries, ok := raw.(object)
	if !ok {
		return nil, errWrongKind
	}
	biases := make(map[int32]float32, len(entries))
	for key, value := range entries {
		id, idErr := decodeInteger(key)
		bias, biasErr := decodeNumber(value)
		if idErr != nil || biasErr != nil || id < 0 || math.Abs(bias) > maxLogitBias {
			return nil, errWrongKind
		}
		biases[int32(id)] = float32(bias)
	}
	return biases, nil
}

func limitLogitBias(value any, s *scope) error {
	return limitTokenIDs(slices.Sorted(maps.Keys(value.(map[int32]float32))), s)
}
