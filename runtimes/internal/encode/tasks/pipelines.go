package tasks

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/resolve"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
)

// Pipeline answers one task's calls.
type Pipeline func(context.Context, resolve.EncodeCall) (*codecs.Result, error)

// Encode implements [resolve.Encoder].
func (p Pipeline) Encode(ctx context.Context, call resolve.EncodeCall) (*codecs.Result, error) {
	return p(ctx, call)
}

// NewPipeline answers with model, which must have the task's interface, such as [Embedder].
func NewPipeline(task string, model any) (Pipeline, error) {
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

func bind[M any](model any, answer func(context.Context, M, *request) (*codecs.Result, error)) (Pipeline, error) {
	able, ok := model.(M)
	if !ok {
		return nil, fmt.Errorf("a %T cannot do this task", model)
	}
	return func(ctx context.Context, call resolve.EncodeCall) (*codecs.Result, error) {
		if reader, ok := model.(HeadReader); ok && call.WantsHeads {
			return answerHeads(ctx, reader, &request{EncodeCall: call})
		}
		return answer(ctx, able, &request{EncodeCall: call})
	}, nil
}

func answerFeatures(ctx context.Context, model FeatureExtractor, r *request) (*codecs.Result, error) {
	results, err := model.ExtractFeatures(ctx, FeaturesCall{Texts: r.texts(), Truncation: r.truncation()})
	if err != nil {
		return nil, err
	}
	states := convertAll(results, func(f Features) [][]float32 { return f.States })
	// The pipeline gives each text a batch of its own.
	batches := slices.Collect(slices.Chunk(states, 1))
	return r.reply(readingsOf(results), listsOf(batches, r.Lone), columns{
		"last_hidden_state": stacked(slices.Concat(states...)),
	}), nil
}

func answerEmbeddings(ctx context.Context, model Embedder, r *request) (*codecs.Result, error) {
	results, err := model.Embed(ctx, r.embedCall(r.texts()))
	if err != nil {
		return nil, err
	}
	vectors := convertAll(results, func(e Embedding) []float32 { return e.Vector })
	result := r.reply(readingsOf(results), listOf(vectors), nil)
	result.Embeddings = vectors
	return result, nil
}

func answerSimilarities(ctx context.Context, model Comparer, r *request) (*codecs.Result, error) {
	var texts []string
	places := map[string]int{}
	for _, pair := range r.Texts {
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
	scores, readings := make([]float32, len(r.Texts)), make([]codecs.Reading, len(r.Texts))
	for i, pair := range r.Texts {
		a, b := results[places[pair.First]], results[places[pair.Second]]
		scores[i], readings[i].TruncatedTo = model.Compare(a.Vector, b.Vector), max(a.TruncatedTo, b.TruncatedTo)
	}
	return r.reply(readings, listOf(scores), columns{"score": column(scores, itself)}), nil
}

func answerRanking(ctx context.Context, model Ranker, r *request) (*codecs.Result, error) {
	if params.ValueOf[bool](r.Parameters, "return_documents") {
		for _, pair := range r.Shown {
			if err := v2.ChargeReply(ctx, memory.TextCost(pair.Second), "turn off return_documents, send fewer pairs"); err != nil {
				return nil, err
			}
		}
	}
	results, err := model.Rank(ctx, RankCall{Pairs: r.Texts, Truncation: r.truncation(), Function: r.scoreFunction(), Prompt: r.prompt()})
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
		if entries[i] = (entry{Index: int64(i), Score: result.Score}); params.ValueOf[bool](r.Parameters, "return_documents") {
			entries[i].Text = &r.Shown[i].Second
		}
	}
	entries = best(entries, params.ValueOf[int](r.Parameters, "top_k"), func(e entry) float32 { return e.Score })
	return r.reply(readingsOf(results), listOf(entries), columns{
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

func scoreOf(l codecs.LabelScore) float32 { return l.Score }
func labelOf(l codecs.LabelScore) string  { return l.Label }

func (r *request) labelResult(results []Classification, kept [][]codecs.LabelScore, output []any) *codecs.Result {
	all := slices.Concat(kept...)
	return r.reply(readingsOf(results), output, columns{
		"label": column(all, labelOf, len(kept)),
		"score": column(all, scoreOf, len(kept)),
	})
}

func answerClassification(ctx context.Context, model Classifier, r *request) (*codecs.Result, error) {
	call := ClassifyCall{Texts: r.Texts, Truncation: r.truncation(), Function: r.scoreFunction(), TopK: params.ValueOf[int](r.Parameters, "top_k")}
	if !r.Parameters.Has("top_k") && !params.ValueOf[bool](r.Parameters, "return_all_scores") {
		call.TopK = 1
	}
	results, err := model.Classify(ctx, call)
	if err != nil {
		return nil, err
	}
	keep := func(k int) [][]codecs.LabelScore {
		return convertAll(results, func(c Classification) []codecs.LabelScore { return best(c.Scores, k, scoreOf) })
	}
	switch {
	case r.Parameters.Has("top_k"):
		r.warnOverridden("return_all_scores", "top_k")
		kept := keep(call.TopK)
		return r.labelResult(results, kept, listsOf(kept, r.Lone)), nil
	case params.ValueOf[bool](r.Parameters, "return_all_scores"):
		all := convertAll(results, func(c Classification) []codecs.LabelScore { return c.Scores })
		// The pipeline wraps the list of a lone text, but not of a lone pair.
		return r.labelResult(results, all, listsOf(all, r.Lone && r.Texts[0].Second != "")), nil
	default:
		kept := keep(call.TopK)
		return r.labelResult(results, kept, listOf(slices.Concat(kept...))), nil
	}
}

func answerZeroShot(ctx context.Context, model ZeroShotClassifier, r *request) (*codecs.Result, error) {
	results, err := model.ClassifyZeroShot(ctx, ZeroShotCall{
		Texts: r.texts(), Truncation: r.truncation(), Labels: params.ValueOf[[]string](r.Parameters, "candidate_labels"),
		Template: params.ValueOf[string](r.Parameters, "hypothesis_template"), MultiLabel: params.ValueOf[bool](r.Parameters, "multi_label"),
	})
	if err != nil {
		return nil, err
	}
	sorted, entries := make([][]codecs.LabelScore, len(results)), make([]codecs.ZeroShotLabels, len(results))
	for i, result := range results {
		sorted[i] = best(result.Scores, 0, scoreOf)
		entries[i] = codecs.ZeroShotLabels{Sequence: r.Shown[i].First, Labels: convertAll(sorted[i], labelOf), Scores: convertAll(sorted[i], scoreOf)}
	}
	return r.labelResult(results, sorted, listOf(entries)), nil
}

func answerEntities(ctx context.Context, model TokenClassifier, r *request) (*codecs.Result, error) {
	results, err := model.ClassifyTokens(ctx, TokensCall{
		Texts: r.texts(), Truncation: r.truncation(), Aggregation: r.aggregation(),
		IgnoreLabels: params.ValueOf[[]string](r.Parameters, "ignore_labels"), Stride: optional[int](r.Parameters, "stride"),
	})
	if err != nil {
		return nil, err
	}
	lists := convertAll(results, func(e Entities) []Entity { return e.Entities })
	all, owners := flatten(lists)
	return r.reply(readingsOf(results), listsOf(lists, r.Lone), columns{
		"label":      column(all, func(e Entity) string { return cmp.Or(e.Label, e.Group) }),
		"score":      column(all, func(e Entity) float32 { return e.Score }),
		"word":       column(all, func(e Entity) string { return e.Word }),
		"start":      column(all, func(e Entity) int64 { return int64(e.Start) }),
		"end":        column(all, func(e Entity) int64 { return int64(e.End) }),
		"text_index": column(owners, itself),
	}), nil
}

func answerQuestions(ctx context.Context, model Answerer, r *request) (*codecs.Result, error) {
	v := r.Parameters
	results, err := model.Answer(ctx, AnswerCall{
		Pairs: r.Texts, TopK: params.ValueOf[int](v, "top_k"), MaxAnswerTokens: params.ValueOf[int](v, "max_answer_len"),
		WindowTokens: params.ValueOf[int](v, "max_seq_len"), Stride: optional[int](v, "doc_stride"),
		AllowNoAnswer: params.ValueOf[bool](v, "handle_impossible_answer"), SplitWords: !params.ValueOf[bool](v, "align_to_words"),
	})
	if err != nil {
		return nil, err
	}
	lists := convertAll(results, func(a Answers) []Answer { return a.Answers })
	all, owners := flatten(lists)
	return r.reply(readingsOf(results), unwrapped(lists), columns{
		"answer":     column(all, func(a Answer) string { return a.Text }),
		"score":      column(all, func(a Answer) float32 { return a.Score }),
		"start":      column(all, func(a Answer) int64 { return int64(a.Start) }),
		"end":        column(all, func(a Answer) int64 { return int64(a.End) }),
		"text_index": column(owners, itself),
	}), nil
}

func answerMasks(ctx context.Context, model MaskFiller, r *request) (*codecs.Result, error) {
	results, err := model.FillMasks(ctx, FillCall{
		Texts: r.texts(), Truncation: r.truncation(), TopK: params.ValueOf[int](r.Parameters, "top_k"), Targets: params.ValueOf[[]string](r.Parameters, "targets"),
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range results[0].Warnings {
		r.Warn("%s", warning)
	}
	lists := convertAll(results, func(f Fills) [][]Fill { return f.Masks })
	masks, owners := flatten(lists)
	for i, fills := range masks {
		if shown := r.Shown[owners[i]]; shown != r.Texts[owners[i]] {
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
	return r.reply(readingsOf(results), output, columns{
		"token_str":  column(all, func(f Fill) string { return f.Token }, len(masks)),
		"token":      column(all, func(f Fill) int64 { return int64(f.ID) }, len(masks)),
		"score":      column(all, func(f Fill) float32 { return f.Score }, len(masks)),
		"text_index": column(owners, itself),
	}), nil
}
