package codecs

import (
	"cmp"
	"context"
	"math"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
)

var encoderTasks = map[string]*encoderTask{
	TaskFeatureExtraction: {
		inputs:  textInputs{main: "text_inputs"},
		outputs: []encoderOutput{pipelineOutput, {name: "last_hidden_state", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput},
		answer:  using(answerFeatures),
	},
	TaskSentenceEmbeddings: {
		inputs:  textInputs{main: "text_inputs"},
		outputs: []encoderOutput{{name: "embedding", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput, onRequest(pipelineOutput)},
		answer:  using(answerEmbeddings),
	},
	TaskSentenceSimilarity: {
		inputs:  textInputs{main: "sentences", partner: "source_sentence", partnerLeads: true},
		outputs: []encoderOutput{pipelineOutput, vectorOf("score", v2.FP32)},
		answer:  using(answerSimilarities),
	},
	TaskTextRanking: {
		inputs:  textInputs{main: "texts", partner: "query", partnerLeads: true},
		outputs: []encoderOutput{pipelineOutput, vectorOf("score", v2.FP32), vectorOf("ranking", v2.Int64), promptTokensOutput},
		answer:  using(answerRanking),
	},
	TaskTextClassification: {
		inputs:  textInputs{main: "text_inputs", partner: "text_pair"},
		outputs: labelOutputs,
		answer:  using(answerClassification),
	},
	TaskZeroShotClassification: {
		inputs:  textInputs{main: "text_inputs", positional: true},
		outputs: labelOutputs,
		answer:  using(answerZeroShot),
	},
	TaskTokenClassification: {
		inputs: textInputs{main: "text_inputs"},
		outputs: []encoderOutput{
			pipelineOutput, vectorOf("label", v2.Bytes), vectorOf("score", v2.FP32), vectorOf("word", v2.Bytes),
			vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput,
		},
		answer: using(answerEntities),
	},
	TaskQuestionAnswering: {
		inputs: textInputs{main: "context", partner: "question", partnerLeads: true, positional: true},
		outputs: []encoderOutput{
			pipelineOutput, vectorOf("answer", v2.Bytes), vectorOf("score", v2.FP32),
			vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput,
		},
		answer: using(answerQuestions),
	},
	TaskFillMask: {
		inputs: textInputs{main: "text_inputs"},
		outputs: []encoderOutput{
			pipelineOutput, matrixOf("token_str", v2.Bytes), matrixOf("token", v2.Int64), matrixOf("score", v2.FP32),
			vectorOf("text_index", v2.Int64), promptTokensOutput,
		},
		answer: using(answerMasks),
	},
}

var labelOutputs = []encoderOutput{pipelineOutput, matrixOf("label", v2.Bytes), matrixOf("score", v2.FP32), promptTokensOutput}

func (r *encoderRequest) texts() []string {
	return convertAll(r.pairs, func(p Pair) string { return p.First })
}

func (r *encoderRequest) truncation() Truncation {
	v := r.values
	if v["truncate"] == false {
		if v.has("max_length") {
			r.report.warn("max_length had no effect: truncate is false")
		}
		return Truncation{}
	}
	count, length := valueOf[int](v, "truncate"), valueOf[int](v, "max_length")
	return Truncation{
		Enabled: v.has("truncate") || length > 0,
		Tokens:  min(cmp.Or(count, length), cmp.Or(length, count)),
		Left:    v["truncation_direction"] == "left",
	}
}

func (r *encoderRequest) scoreFunction() ScoreFunction {
	if valueOf[bool](r.values, "raw_scores") {
		r.warnOverridden("function_to_apply", "raw_scores")
		return ScoreRaw
	}
	return ScoreFunction(valueOf[string](r.values, "function_to_apply"))
}

func (r *encoderRequest) warnOverridden(loser, winner string) {
	if r.values.has(loser) && r.values.has(winner) {
		r.report.warn("%s had no effect: %s takes precedence", loser, winner)
	}
}

// optional is nil for a parameter that is unset.
func optional[T any](v values, name string) *T {
	if value, ok := v[name].(T); ok {
		return &value
	}
	return nil
}

func answerFeatures(ctx context.Context, model FeatureExtractor, r *encoderRequest) (tensors, error) {
	results, err := model.ExtractFeatures(ctx, FeaturesCall{Texts: r.texts(), Truncation: r.truncation()})
	if err != nil {
		return nil, err
	}
	// The pipeline gives each text a batch of its own.
	batches := convertAll(results, func(f Features) []Features { return []Features{f} })
	return tensors{
		"output":            jsonLists(batches, r.lone),
		"last_hidden_state": stacked(slices.Concat(results...)),
		"prompt_tokens":     column(results, func(f Features) int64 { return int64(len(f)) }),
	}, nil
}

func (r *encoderRequest) embedCall(texts []string) EmbedCall {
	r.warnOverridden("prompt_name", "prompt")
	return EmbedCall{
		Texts: texts, Truncation: r.truncation(),
		Prompt: optional[string](r.values, "prompt"), PromptName: valueOf[string](r.values, "prompt_name"),
		Dimensions: valueOf[int](r.values, "dimensions"), Normalize: optional[bool](r.values, "normalize"),
	}
}

func answerEmbeddings(ctx context.Context, model Embedder, r *encoderRequest) (tensors, error) {
	results, err := model.Embed(ctx, r.embedCall(r.texts()))
	if err != nil {
		return nil, err
	}
	r.embeddings = results
	vectors := convertAll(results, func(e Embedding) []float32 { return e.Vector })
	return tensors{
		"embedding":     stacked(vectors),
		"prompt_tokens": column(results, func(e Embedding) int64 { return int64(e.PromptTokens) }),
		"output":        jsonList(vectors),
	}, nil
}

func answerSimilarities(ctx context.Context, model Embedder, r *encoderRequest) (tensors, error) {
	var texts []string
	places := map[string]int{}
	for _, pair := range r.pairs {
		for _, text := range []string{pair.First, pair.Second} {
			if _, seen := places[text]; !seen {
				places[text], texts = len(texts), append(texts, text)
			}
		}
	}
	results, err := model.Embed(ctx, r.embedCall(texts))
	if err != nil {
		return nil, err
	}
	scores := convertAll(r.pairs, func(p Pair) float32 { return cosine(results[places[p.First]].Vector, results[places[p.Second]].Vector) })
	return tensors{"output": jsonList(scores), "score": column(scores, itself)}, nil
}

func cosine(a, b []float32) float32 {
	var ab, aa, bb float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return float32(ab / max(math.Sqrt(aa*bb), math.SmallestNonzeroFloat64))
}

func answerRanking(ctx context.Context, model Ranker, r *encoderRequest) (tensors, error) {
	results, err := model.Rank(ctx, RankCall{Pairs: r.pairs, Truncation: r.truncation(), Function: r.scoreFunction()})
	if err != nil {
		return nil, err
	}
	type entry struct {
		Index int64   `json:"index"`
		Score float32 `json:"score"`
		Text  *string `json:"text,omitempty"`
	}
	entries := make([]entry, len(results))
	for i, result := range results {
		if entries[i] = (entry{Index: int64(i), Score: result.Score}); valueOf[bool](r.values, "return_documents") {
			entries[i].Text = &r.pairs[i].Second
		}
	}
	entries = best(entries, valueOf[int](r.values, "top_k"), func(e entry) float32 { return e.Score })
	return tensors{
		"output":        jsonList(entries),
		"score":         column(results, func(r Relevance) float32 { return r.Score }),
		"ranking":       column(entries, func(e entry) int64 { return e.Index }),
		"prompt_tokens": column(results, func(r Relevance) int64 { return int64(r.PromptTokens) }),
	}, nil
}

// best sorts items by falling score and keeps k of them, or all unless k is positive.
func best[T any](items []T, k int, score func(T) float32) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(score(b), score(a)) })
	if k > 0 {
		return items[:min(k, len(items))]
	}
	return items
}

func scoreOf(l LabelScore) float32 { return l.Score }
func labelOf(l LabelScore) string  { return l.Label }

func labelTensors(results []Classification, kept [][]LabelScore, output func() (v2.Tensor, error)) tensors {
	all := slices.Concat(kept...)
	return tensors{
		"output":        output,
		"label":         column(all, labelOf, len(kept)),
		"score":         column(all, scoreOf, len(kept)),
		"prompt_tokens": column(results, func(c Classification) int64 { return int64(c.PromptTokens) }),
	}
}

func answerClassification(ctx context.Context, model Classifier, r *encoderRequest) (tensors, error) {
	results, err := model.Classify(ctx, ClassifyCall{Texts: r.pairs, Truncation: r.truncation(), Function: r.scoreFunction()})
	if err != nil {
		return nil, err
	}
	keep := func(k int) [][]LabelScore {
		return convertAll(results, func(c Classification) []LabelScore { return best(c.Scores, k, scoreOf) })
	}
	switch {
	case r.values.has("top_k"):
		r.warnOverridden("return_all_scores", "top_k")
		kept := keep(valueOf[int](r.values, "top_k"))
		return labelTensors(results, kept, jsonLists(kept, r.lone)), nil
	case valueOf[bool](r.values, "return_all_scores"):
		all := convertAll(results, func(c Classification) []LabelScore { return c.Scores })
		// The pipeline wraps the list of a lone text, but not of a lone pair.
		return labelTensors(results, all, jsonLists(all, r.lone && r.pairs[0].Second != "")), nil
	default:
		kept := keep(1)
		return labelTensors(results, kept, jsonList(slices.Concat(kept...))), nil
	}
}

func answerZeroShot(ctx context.Context, model ZeroShotClassifier, r *encoderRequest) (tensors, error) {
	results, err := model.ClassifyZeroShot(ctx, ZeroShotCall{
		Texts: r.texts(), Truncation: r.truncation(), Labels: valueOf[[]string](r.values, "candidate_labels"),
		Template: valueOf[string](r.values, "hypothesis_template"), MultiLabel: valueOf[bool](r.values, "multi_label"),
	})
	if err != nil {
		return nil, err
	}
	type entry struct {
		Sequence string    `json:"sequence"`
		Labels   []string  `json:"labels"`
		Scores   []float32 `json:"scores"`
	}
	sorted, entries := make([][]LabelScore, len(results)), make([]entry, len(results))
	for i, result := range results {
		sorted[i] = best(result.Scores, 0, scoreOf)
		entries[i] = entry{r.pairs[i].First, convertAll(sorted[i], labelOf), convertAll(sorted[i], scoreOf)}
	}
	return labelTensors(results, sorted, jsonList(entries)), nil
}

func (r *encoderRequest) aggregation() Aggregation {
	r.warnOverridden("aggregation_strategy", "grouped_entities")
	switch {
	case !r.values.has("grouped_entities"):
		if r.values.has("ignore_subwords") {
			r.report.warn("ignore_subwords had no effect: it needs grouped_entities")
		}
		return Aggregation(valueOf[string](r.values, "aggregation_strategy"))
	case !valueOf[bool](r.values, "grouped_entities"):
		return AggregateNone
	case valueOf[bool](r.values, "ignore_subwords"):
		return AggregateFirst
	default:
		return AggregateSimple
	}
}

func answerEntities(ctx context.Context, model TokenClassifier, r *encoderRequest) (tensors, error) {
	results, err := model.ClassifyTokens(ctx, TokensCall{
		Texts: r.texts(), Truncation: r.truncation(), Aggregation: r.aggregation(),
		IgnoreLabels: valueOf[[]string](r.values, "ignore_labels"), Stride: optional[int](r.values, "stride"),
	})
	if err != nil {
		return nil, err
	}
	lists := convertAll(results, func(e Entities) []Entity { return e.Entities })
	all, owners := flatten(lists)
	return tensors{
		"output":        jsonLists(lists, r.lone),
		"label":         column(all, func(e Entity) string { return cmp.Or(e.Label, e.Group) }),
		"score":         column(all, func(e Entity) float32 { return e.Score }),
		"word":          column(all, func(e Entity) string { return e.Word }),
		"start":         column(all, func(e Entity) int64 { return int64(e.Start) }),
		"end":           column(all, func(e Entity) int64 { return int64(e.End) }),
		"text_index":    column(owners, itself),
		"prompt_tokens": column(results, func(e Entities) int64 { return int64(e.PromptTokens) }),
	}, nil
}

// jsonUnwrapped is jsonLists for the pipelines that unwrap every list of one.
func jsonUnwrapped[T any](lists [][]T) func() (v2.Tensor, error) {
	if len(lists) == 1 {
		return jsonList(lists[0])
	}
	return jsonList(convertAll(lists, func(list []T) any {
		if len(list) == 1 {
			return list[0]
		}
		return append([]T{}, list...)
	}))
}

func answerQuestions(ctx context.Context, model Answerer, r *encoderRequest) (tensors, error) {
	v := r.values
	results, err := model.Answer(ctx, AnswerCall{
		Pairs: r.pairs, TopK: valueOf[int](v, "top_k"), MaxAnswerTokens: valueOf[int](v, "max_answer_len"),
		WindowTokens: valueOf[int](v, "max_seq_len"), Stride: optional[int](v, "doc_stride"),
		AllowNoAnswer: valueOf[bool](v, "handle_impossible_answer"), SplitWords: !valueOf[bool](v, "align_to_words"),
	})
	if err != nil {
		return nil, err
	}
	lists := convertAll(results, func(a Answers) []Answer { return a.Answers })
	all, owners := flatten(lists)
	return tensors{
		"output":        jsonUnwrapped(lists),
		"answer":        column(all, func(a Answer) string { return a.Text }),
		"score":         column(all, func(a Answer) float32 { return a.Score }),
		"start":         column(all, func(a Answer) int64 { return int64(a.Start) }),
		"end":           column(all, func(a Answer) int64 { return int64(a.End) }),
		"text_index":    column(owners, itself),
		"prompt_tokens": column(results, func(a Answers) int64 { return int64(a.PromptTokens) }),
	}, nil
}

func answerMasks(ctx context.Context, model MaskFiller, r *encoderRequest) (tensors, error) {
	results, err := model.FillMasks(ctx, FillCall{
		Texts: r.texts(), Truncation: r.truncation(), TopK: valueOf[int](r.values, "top_k"), Targets: valueOf[[]string](r.values, "targets"),
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range results[0].Warnings {
		r.report.warn("%s", warning)
	}
	lists := convertAll(results, func(f Fills) [][]Fill { return f.Masks })
	masks, owners := flatten(lists)
	output := jsonUnwrapped(lists)
	if len(masks) == 1 {
		output = jsonList(masks[0])
	}
	all := slices.Concat(masks...)
	return tensors{
		"output":        output,
		"token_str":     column(all, func(f Fill) string { return f.Token }, len(masks)),
		"token":         column(all, func(f Fill) int64 { return int64(f.ID) }, len(masks)),
		"score":         column(all, func(f Fill) float32 { return f.Score }, len(masks)),
		"text_index":    column(owners, itself),
		"prompt_tokens": column(results, func(f Fills) int64 { return int64(f.PromptTokens) }),
	}, nil
}
