package params

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	maxLogitBias     = 100
	maxBadWordsBytes = 16 << 10
)

var logitBiasKind = kind{"an object from token ids to numbers from -100 to 100", boxed(decodeLogitBias), func(object) object {
	return typed("object", object{"additionalProperties": typed("number", object{"minimum": -maxLogitBias, "maximum": maxLogitBias})})
}}

var badWordsKind = kind{"a string or a list of strings", boxed(decodeWords), phrasesSchema}

func decodeLogitBias(raw any) (map[int32]float32, error) {
	if text, ok := raw.(string); ok {
		raw, _ = ParseEmbeddedJSON(text, MaxEmbeddedValues) // What is not JSON is no object either.
	}
	entries, ok := AsObject(raw)
	if !ok {
		return nil, errWrongKind
	}
	biases := make(map[int32]float32, len(entries))
	for key, value := range entries {
		id, idErr := DecodeInteger(key)
		bias, biasErr := DecodeNumber(value)
		if idErr != nil || biasErr != nil || id < 0 || math.Abs(bias) > maxLogitBias {
			return nil, errWrongKind
		}
		biases[int32(id)] = float32(bias)
	}
	return biases, nil
}

func limitLogitBias(value any, s *Scope) error {
	return limitTokenIDs(slices.Sorted(maps.Keys(value.(map[int32]float32))), s)
}

// decodeTokenLists refuses a flat list, which could be one word or many.
func decodeTokenLists(raw any) ([][]int32, error) {
	if text, ok := raw.(string); ok {
		raw = listInString(text)
	}
	return DecodeList(raw, func(item any) ([]int32, error) {
		if _, isList := item.([]any); !isList {
			return nil, errWrongKind
		}
		return decodeTokenIDs(item)
	})
}

func limitTokenLists(value any, s *Scope) error {
	lists := value.([][]int32)
	if slices.ContainsFunc(lists, func(ids []int32) bool { return len(ids) == 0 }) {
		return errors.New("a list of token ids cannot be empty")
	}
	return limitTokenIDs(slices.Concat(lists...), s)
}

func decodeTokenIDs(raw any) ([]int32, error) {
	if text, ok := raw.(string); ok {
		raw = listInString(text)
	}
	return DecodeList(raw, func(item any) (int32, error) {
		id, err := DecodeInteger(item)
		return int32(id), err
	})
}

func limitTokenIDs(value any, s *Scope) error {
	ids := value.([]int32)
	if len(ids) > s.maxTokenIDs {
		return fmt.Errorf("%d token ids exceed the limit of %d", len(ids), s.maxTokenIDs)
	}
	return s.checkVocabulary(ids)
}

// limitAllowedTokens takes any number, since a step costs the same for all of them.
func limitAllowedTokens(value any, s *Scope) error {
	if len(value.([]int32)) == 0 {
		return errors.New("an empty list allows no token; leave it out to allow all")
	}
	return s.checkVocabulary(value.([]int32))
}

func limitBadWords(value any, s *Scope) error {
	if slices.ContainsFunc(value.([]string), func(word string) bool { return strings.TrimSpace(word) == "" }) {
		return errors.New("a word cannot be blank")
	}
	if size := len(strings.Join(value.([]string), "")); size > maxBadWordsBytes {
		return fmt.Errorf("%d bytes exceed the limit of %d", size, maxBadWordsBytes)
	}
	return limitPhrases(value, s)
}

func (s *Scope) checkVocabulary(ids []int32) error {
	for _, id := range ids {
		if !s.inVocabulary(id) {
			return fmt.Errorf("%d is not one of this model's token ids, which run from 0 to %d", id, s.vocabSize-1)
		}
	}
	return nil
}

func (s *Scope) inVocabulary(id int32) bool {
	return id >= 0 && (s.vocabSize == 0 || int(id) < s.vocabSize)
}
