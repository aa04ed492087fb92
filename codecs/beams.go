package codecs

import (
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/params"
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

// resolveSearch settles on one of greedy decoding, sampling and beam search.
// Whichever the request asks for replaces what the defaults would do.
func resolveSearch(options *GenerateOptions, requested, merged params.Values, report *params.Report) error {
	beams := params.ValueOf[int](merged, "num_beams")
	askedToSample := slices.ContainsFunc(params.Generation, func(p params.Parameter) bool {
		return (p.Samples || p.Name == "do_sample") && requested.Has(p.Name)
	})
	switch {
	case beams <= 1 || !options.DoSample:
	case !askedToSample:
		options.DoSample = false
	case requested.Has("num_beams"):
		return v2.Errorf(v2.Invalid, "num_beams: %d cannot be combined with sampling; set do_sample to false or num_beams to 1", beams)
	default:
		report.Warn("the default of %d beams had no effect: the request asks for sampling", beams)
		beams = 1
	}

	if beams > 1 {
		options.NumBeams = beams
		options.LengthPenalty = params.ValueOf[float64](merged, "length_penalty")
		switch merged["early_stopping"] {
		case true:
			options.EarlyStopping = StopWhenEnoughFinished
		case "never":
			options.EarlyStopping = StopWhenUnableToImprove
		}
	}
	for _, name := range []string{"length_penalty", "early_stopping"} {
		if beams <= 1 && requested.Has(name) {
			report.Warn("%s had no effect: num_beams is 1", name)
		}
	}
	switch n := options.NumReturnSequences; {
	case options.DoSample || n <= beams:
	case !requested.Has("num_return_sequences"):
		options.NumReturnSequences = beams
	case beams > 1:
		return v2.Errorf(v2.Invalid, "num_return_sequences: %d exceeds num_beams, which is %d", n, beams)
	default:
		return v2.Errorf(v2.Invalid, "num_return_sequences: %d needs sampling, since greedy decoding has one result; "+
			"set do_sample to true and a temperature above 0, or raise num_beams", n)
	}
	return nil
}
