package resolve

import (
	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// resolveSearch settles on greedy decoding, sampling or a beam search. Whichever
// the request asks for replaces what the defaults would do. Beams sample only
// where num_beams and do_sample are set together.
func resolveSearch(options *codecs.GenerateOptions, requested, defaults params.Values, report *params.Report) error {
	merged := overlay(defaults, requested)
	beams := params.ValueOf[int](merged, "num_beams")
	switch {
	case beams <= 1 || !options.DoSample:
	case requested.Has("num_beams") && !requested.Has("do_sample"):
		return codecs.Refuse("num_beams", "%d cannot be combined with sampling parameters unless do_sample is set; "+
			"set it to false for a plain search, or to true for one that samples", beams)
	case !requested.Has("num_beams") && defaults["do_sample"] != true:
		report.Warn("the default of %d beams had no effect: the request asks for sampling", beams)
		beams = 1
	case options.TypicalP < 1:
		return codecs.Invalid("typical_p cannot be combined with num_beams; set one of them to 1")
	}

	if beams > 1 {
		options.NumBeams = beams
		options.LengthPenalty = params.ValueOf[float64](merged, "length_penalty")
		switch merged["early_stopping"] {
		case true:
			options.EarlyStopping = codecs.StopWhenEnoughFinished
		case "never":
			options.EarlyStopping = codecs.StopWhenUnableToImprove
		}
	}
	for _, name := range []string{"length_penalty", "early_stopping"} {
		if beams <= 1 && requested.Has(name) {
			report.Warn("%s had no effect: num_beams is 1", name)
		}
	}
	switch n := options.NumReturnSequences; {
	case options.DoSample && beams <= 1, n <= beams:
	case !requested.Has("num_return_sequences"):
		options.NumReturnSequences = beams
	case beams > 1:
		return codecs.Refuse("num_return_sequences", "%d exceeds num_beams, which is %d", n, beams)
	case merged["temperature"] == 0.0: // As in OpenAI's API, the one result is repeated.
	default:
		return codecs.Refuse("num_return_sequences", "%d needs sampling, since greedy decoding has one result; "+
			"set do_sample to true and a temperature above 0, or raise num_beams", n)
	}
	return nil
}
