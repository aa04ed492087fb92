package codecs

import (
	"errors"
	"fmt"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

// EarlyStopping says when a beam search that has enough results gives up.
type EarlyStopping uint8

// The values of early_stopping: false, true and "never".
const (
	StopWhenUnlikelyToImprove EarlyStopping = iota
	StopWhenEnoughFinished
	StopWhenUnableToImprove
)

var (
	earlyStoppingKind = kind{`true, false or "never"`, decodeEarlyStopping, func(object) object {
		return object{"oneOf": []any{typed("boolean", nil), typed("string", object{"enum": []any{"never"}})}}
	}}
	tokenListsKind = kind{"a list of lists of token ids", boxed(decodeTokenLists), func(object) object {
		return typed("array", object{"items": typed("array", object{"items": typed("integer", object{"minimum": 0})})})
	}}
)

func decodeEarlyStopping(raw any) (any, error) {
	if raw == "never" {
		return StopWhenUnableToImprove, nil
	}
	early, err := decodeBoolean(raw)
	if early {
		return StopWhenEnoughFinished, nil
	}
	return StopWhenUnlikelyToImprove, err
}

// decodeTokenLists refuses a flat list, which could be one word or many.
func decodeTokenLists(raw any) ([][]int32, error) {
	if text, ok := raw.(string); ok {
		raw = listInString(text)
	}
	return decodeList(raw, func(item any) ([]int32, error) {
		if _, isList := item.([]any); !isList {
			return nil, errWrongKind
		}
		return decodeTokenIDs(item)
	})
}

func limitTokenLists(value any, s *scope) error {
	lists := value.([][]int32)
	if slices.ContainsFunc(lists, func(ids []int32) bool { return len(ids) == 0 }) {
		return errors.New("a list of token ids cannot be empty")
	}
	return limitTokenIDs(slices.Concat(lists...), s)
}

func limitBeams(value any, s *scope) error {
	if n := value.(int); n > s.limits.MaxBeams {
		return fmt.Errorf("%d exceeds the limit of %d (--max-beams)", n, s.limits.MaxBeams)
	}
	return nil
}

// resolveSearch settles on one of greedy decoding, sampling and beam search.
// Whichever the request asks for replaces what the defaults would do.
func resolveSearch(options *GenerateOptions, requested, merged values, report *report) error {
	beams := valueOf[int](merged, "num_beams")
	askedToSample := slices.ContainsFunc(generationParameters, func(p parameter) bool {
		return (p.samples || p.name == "do_sample") && requested.has(p.name)
	})
	switch {
	case beams <= 1 || !options.DoSample:
	case !askedToSample:
		options.DoSample = false
	case requested.has("num_beams"):
		return v2.Errorf(v2.Invalid, "num_beams: %d cannot be combined with sampling; set do_sample to false or num_beams to 1", beams)
	default:
		report.warn("the default of %d beams had no effect: the request asks for sampling", beams)
		beams = 1
	}

	if beams > 1 {
		options.NumBeams = beams
		options.LengthPenalty = valueOf[float64](merged, "length_penalty")
		options.EarlyStopping = valueOf[EarlyStopping](merged, "early_stopping")
	}
	for _, name := range []string{"length_penalty", "early_stopping"} {
		if beams <= 1 && requested.has(name) {
			report.warn("%s had no effect: num_beams is 1", name)
		}
	}
	switch n := options.NumReturnSequences; {
	case options.DoSample || n <= beams:
	case !requested.has("num_return_sequences"):
		options.NumReturnSequences = beams
	case beams > 1:
		return v2.Errorf(v2.Invalid, "num_return_sequences: %d exceeds num_beams, which is %d", n, beams)
	default:
		return v2.Errorf(v2.Invalid, "num_return_sequences: %d needs sampling, since greedy decoding has one result; "+
			"set do_sample to true and a temperature above 0, or raise num_beams", n)
	}
	return nil
}
