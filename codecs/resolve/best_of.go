package resolve

import (
	"cmp"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

func resolveBestOf(options *codecs.GenerateOptions, requested, defaults params.Values) (int, error) {
	bestOf := cmp.Or(params.ValueOf[int](requested, "best_of"), params.ValueOf[int](defaults, "best_of"))
	switch n := options.NumReturnSequences; {
	case !requested.Has("best_of") && (!options.DoSample || options.NumBeams > 1):
		return 0, nil
	case bestOf > 1 && options.NumBeams > 1:
		return 0, codecs.Refuse("best_of", "%d cannot be combined with num_beams; set one of them to 1", bestOf)
	case bestOf > 1 && !options.DoSample && options.Temperature > 0:
		return 0, codecs.Refuse("best_of", "%d needs sampling; set do_sample to true and a temperature above 0", bestOf)
	case requested.Has("best_of") && bestOf > 1 && bestOf < n:
		return 0, codecs.Refuse("num_return_sequences", "%d exceeds best_of, which is %d", n, bestOf)
	}
	return bestOf, nil
}

// keepBest ranks each input's candidates by their mean log-probability.
func keepBest(r *codecs.Result, candidates int) {
	all, n := r.Generations, r.Options.NumReturnSequences
	r.Generations = nil
	for group := range slices.Chunk(all, candidates) {
		slices.SortStableFunc(group, func(a, b codecs.Generation) int { return cmp.Compare(meanLogprob(b), meanLogprob(a)) })
		r.Generations, r.RunnersUp = append(r.Generations, group[:n]...), append(r.RunnersUp, group[n:])
	}
}

func meanLogprob(g codecs.Generation) float32 {
	var sum float64
	for _, token := range g.Tokens {
		sum += float64(token.Logprob)
	}
	return float32(sum / float64(max(1, len(g.Tokens))))
}
