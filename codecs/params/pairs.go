package params

import (
	"fmt"
	"math"
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

// Decay is exponential_decay_length_penalty.
type Decay struct {
	Start  int
	Factor float64
}

var (
	sequenceBiasKind = kind{"a list of pairs, each a list of token ids and a number", boxed(decodeSequenceBias), func(object) object {
		return typed("array", object{"items": pairOf(typed("array", object{"items": typed("integer", object{"minimum": 0})}), typed("number", nil))})
	}}
	decayKind = kind{"a pair of a token count and a factor above 0", boxed(decodeDecay), func(object) object {
		return pairOf(typed("integer", object{"minimum": 0}), typed("number", object{"exclusiveMinimum": 0}))
	}}
)

func pairOf(first, second object) object {
	return typed("array", object{"prefixItems": []any{first, second}, "minItems": 2, "maxItems": 2})
}

// itemsOf reads a list, or its JSON text. Anything else is a list of one.
func itemsOf(raw any) []any {
	if text, ok := raw.(string); ok {
		raw = listInString(text)
	}
	items, _ := DecodeList(raw, func(item any) (any, error) { return item, nil })
	return items
}

// decodeSequenceBias keeps the last bias of a run that has several, as transformers does.
func decodeSequenceBias(raw any) (biases []codecs.SequenceBias, _ error) {
	places := map[string]int{}
	for _, item := range itemsOf(raw) {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			return nil, errWrongKind
		}
		tokens, err := decodeTokenLists(pair[:1])
		bias, biasErr := DecodeNumber(pair[1])
		if pair[1] == math.Inf(-1) || pair[1] == "-inf" || pair[1] == "-Infinity" {
			bias, biasErr = math.Inf(-1), nil
		}
		if err != nil || biasErr != nil || len(tokens[0]) == 0 {
			return nil, errWrongKind
		}
		run := fmt.Sprint(tokens[0])
		if _, isRepeat := places[run]; !isRepeat {
			places[run], biases = len(biases), append(biases, codecs.SequenceBias{Tokens: tokens[0]})
		}
		biases[places[run]].Bias = float32(bias)
	}
	return biases, nil
}

func limitSequenceBias(value any, s *Scope) error {
	var runs [][]int32
	for _, b := range value.([]codecs.SequenceBias) {
		runs = append(runs, b.Tokens)
	}
	return limitTokenIDs(slices.Concat(runs...), s)
}

// decodeDecay takes an empty list for none.
func decodeDecay(raw any) (Decay, error) {
	pair := itemsOf(raw)
	if len(pair) == 0 {
		return Decay{}, nil
	} else if len(pair) != 2 {
		return Decay{}, errWrongKind
	}
	start, err := DecodeInteger(pair[0])
	factor, factorErr := DecodeNumber(pair[1])
	if err != nil || factorErr != nil || start < 0 || factor <= 0 {
		return Decay{}, errWrongKind
	}
	return Decay{start, factor}, nil
}
