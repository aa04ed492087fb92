package tasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// Pipeline answers a task's calls with model, which must have that task's
// interface, such as [Embedder].
func Pipeline(task string, model any) (codecs.Encoder, error) {
	switch task {
	case codecs.TaskFeatureExtraction:
		return bind(model, answerFeatures)
	case codecs.TaskSentenceEmbeddings:
		return bind(model, answerEmbeddings)
	case codecs.TaskSentenceSimilarity:
		return bind(model, answerSimilarities)
	case codecs.TaskTextRanking:
		return bind(model, answerRanking)
	case codecs.TaskTextClassification:
		return bind(model, answerClassification)
	case codecs.TaskZeroShotClassification:
		return bind(model, answerZeroShot)
	case codecs.TaskTokenClassification:
		return bind(model, answerEntities)
	case codecs.TaskQuestionAnswering:
		return bind(model, answerQuestions)
	case codecs.TaskFillMask:
		return bind(model, answerMasks)
	default:
		return nil, fmt.Errorf("%q is not a task of encoder models", task)
	}
}

type pipeline[M any] struct {
	model  M
	answer func(context.Context, M, *request) (*codecs.Encoding, error)
}

func bind[M any](model any, answer func(context.Context, M, *request) (*codecs.Encoding, error)) (codecs.Encoder, error) {
	able, ok := model.(M)
	if !ok {
		return nil, fmt.Errorf("a %T cannot do this task", model)
	}
	return pipeline[M]{able, answer}, nil
}

func (p pipeline[M]) Encode(ctx context.Context, call codecs.EncodeCall) (*codecs.Encoding, error) {
	if call.Shown == nil {
		call.Shown = call.Texts
	}
	return p.answer(ctx, p.model, &request{pairs: call.Texts, shown: call.Shown, tokenIDs: call.TokenIDs, lone: call.Lone, values: call.Parameters})
}

func answerFeatures(ctx context.Context, model FeatureExtractor, r *request) (*codecs.Encoding, error) {
	results, err := model.ExtractFeatures(ctx, FeaturesCall{Texts: r.texts(), Truncation: r.truncation()})
	if err != nil {
		return nil, err
	}
	states := convertAll(results, func(f Features) [][]float32 { return f.States })
	// The pipeline gives each text a batch of its own.
	batches := slices.Collect(slices.Chunk(states, 1))
	return r.reply(readingsOf(results), listsOf(batches, r.lone), tensors{
		"last_hidden_state": stacked(slices.Concat(states...)),
	}), nil
}

func answerEmbeddings(ctx context.Context, model Embedder, r *request) (*codecs.Encoding, error) {
	results, err := model.Embed(ctx, r.embedCall(r.texts()))
	if err != nil {
		return nil, err
	}
	vectors := convertAll(results, func(e Embedding) []float32 { return e.Vector })
	return r.reply(readingsOf(results), listOf(vectors), tensors{
		"embedding": stacked(vectors),
	}), nil
}

func answerSimilarities(ctx context.Context, model Comparer, r *request) (*codecs.Encoding, error) {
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
	scores, readings := make([]float32, len(r.pairs)), make([]Reading, len(r.pairs))
	for i, pair := range r.pairs {
		a, b := results[places[pair.First]], results[places[pair.Second]]
		scores[i], readings[i].TruncatedTo = model.Compare(a.Vector, b.Vector), max(a.TruncatedTo, b.TruncatedTo)
	}
	return r.reply(readings, listOf(scores), tensors{"score": column(scores, itself)}), nil
}

func answerRanking(ctx context.Context, model Ranker, r *request) (*codecs.Encoding, error) {
	if valueOf[bool](r.values, "return_documents") {
		for _, pair := range r.shown {
			if err := v2.ChargeReply(ctx, codecs.TextCost(pair.Second), "turn off return_documents, send fewer pairs"); err != nil {
				return nil, err
			}
		}
	}
	results, err := model.Rank(ctx, RankCall{Pairs: r.pairs, Truncation: r.truncation(), Function: r.scoreFunction(), Prompt: r.prompt()})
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
			entries[i].Text = &r.shown[i].Second
		}
	}
	entries = best(entries, valueOf[int](r.values, "top_k"), func(e entry) float32 { return e.Score })
	return r.reply(readingsOf(results), listOf(entries), tensors{
		"score":   column(results, func(r Relevance) float32 { return r.Score }),
		"ranking": column(entries, func(e entry) int64 { return e.Index }),
	}), nil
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

func (r *request) labelEncoding(results []Classification, kept [][]LabelScore, output []any) *codecs.Encoding {
	all := slices.Concat(kept...)
	return r.reply(readingsOf(results), output, tensors{
		"label": column(all, labelOf, len(kept)),
		"score": column(all, scoreOf, len(kept)),
	})
}

func answerClassification(ctx context.Context, model Classifier, r *request) (*codecs.Encoding, error) {
	call := ClassifyCall{Texts: r.pairs, Truncation: r.truncation(), Function: r.scoreFunction(), TopK: valueOf[int](r.values, "top_k")}
	if !r.values.has("top_k") && !valueOf[bool](r.values, "return_all_scores") {
		call.TopK = 1
	}
	results, err := model.Classify(ctx, call)
	if err != nil {
		return nil, err
	}
	keep := func(k int) [][]LabelScore {
		return convertAll(results, func(c Classification) []LabelScore { return best(c.Scores, k, scoreOf) })
	}
	switch {
	case r.values.has("top_k"):
		r.warnOverridden("return_all_scores", "top_k")
		kept := keep(call.TopK)
		return r.labelEncoding(results, kept, listsOf(kept, r.lone)), nil
	case valueOf[bool](r.values, "return_all_scores"):
		all := convertAll(results, func(c Classification) []LabelScore { return c.Scores })
		// The pipeline wraps the list of a lone text, but not of a lone pair.
		return r.labelEncoding(results, all, listsOf(all, r.lone && r.pairs[0].Second != "")), nil
	default:
		kept := keep(call.TopK)
		return r.labelEncoding(results, kept, listOf(slices.Concat(kept...))), nil
	}
}

func answerZeroShot(ctx context.Context, model ZeroShotClassifier, r *request) (*codecs.Encoding, error) {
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
		entries[i] = entry{r.shown[i].First, convertAll(sorted[i], labelOf), convertAll(sorted[i], scoreOf)}
	}
	return r.labelEncoding(results, sorted, listOf(entries)), nil
}

func answerEntities(ctx context.Context, model TokenClassifier, r *request) (*codecs.Encoding, error) {
	results, err := model.ClassifyTokens(ctx, TokensCall{
		Texts: r.texts(), Truncation: r.truncation(), Aggregation: r.aggregation(),
		IgnoreLabels: valueOf[[]string](r.values, "ignore_labels"), Stride: optional[int](r.values, "stride"),
	})
	if err != nil {
		return nil, err
	}
	lists := convertAll(results, func(e Entities) []Entity { return e.Entities })
	all, owners := flatten(lists)
	return r.reply(readingsOf(results), listsOf(lists, r.lone), tensors{
		"label":      column(all, func(e Entity) string { return cmp.Or(e.Label, e.Group) }),
		"score":      column(all, func(e Entity) float32 { return e.Score }),
		"word":       column(all, func(e Entity) string { return e.Word }),
		"start":      column(all, func(e Entity) int64 { return int64(e.Start) }),
		"end":        column(all, func(e Entity) int64 { return int64(e.End) }),
		"text_index": column(owners, itself),
	}), nil
}

func answerQuestions(ctx context.Context, model Answerer, r *request) (*codecs.Encoding, error) {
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
	return r.reply(readingsOf(results), unwrapped(lists), tensors{
		"answer":     column(all, func(a Answer) string { return a.Text }),
		"score":      column(all, func(a Answer) float32 { return a.Score }),
		"start":      column(all, func(a Answer) int64 { return int64(a.Start) }),
		"end":        column(all, func(a Answer) int64 { return int64(a.End) }),
		"text_index": column(owners, itself),
	}), nil
}

func answerMasks(ctx context.Context, model MaskFiller, r *request) (*codecs.Encoding, error) {
	results, err := model.FillMasks(ctx, FillCall{
		Texts: r.texts(), Truncation: r.truncation(), TopK: valueOf[int](r.values, "top_k"), Targets: valueOf[[]string](r.values, "targets"),
	})
	if err != nil {
		return nil, err
	}
	r.warnings = append(r.warnings, results[0].Warnings...)
	lists := convertAll(results, func(f Fills) [][]Fill { return f.Masks })
	masks, owners := flatten(lists)
	for i, fills := range masks {
		if shown := r.shown[owners[i]]; shown != r.pairs[owners[i]] {
			for j := range fills {
				fills[j].Sequence = shown.First
			}
		}
	}
	output := unwrapped(lists)
	if len(masks) == 1 {
		output = listOf(masks[0])
	}
	all := slices.Concat(masks...)
	return r.reply(readingsOf(results), output, tensors{
		"token_str":  column(all, func(f Fill) string { return f.Token }, len(masks)),
		"token":      column(all, func(f Fill) int64 { return int64(f.ID) }, len(masks)),
		"score":      column(all, func(f Fill) float32 { return f.Score }, len(masks)),
		"text_index": column(owners, itself),
	}), nil
}
