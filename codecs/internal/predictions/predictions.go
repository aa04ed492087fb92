// Package predictions words an encoder's results as KServe's Hugging Face
// runtime does. V1 sends them as JSON, and V2 as a tensor.
package predictions

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	v2 "github.com/ortserve/ortserve/v2"
)

// Cover reports whether that runtime has the task.
func Cover(task string) bool {
	return slices.Contains([]string{
		codecs.TaskTextClassification, codecs.TaskTokenClassification, codecs.TaskFillMask, codecs.TaskSentenceEmbeddings,
	}, task)
}

// Ask makes a request of such a task mean what it means there.
func Ask(req *codecs.Request, task string) {
	req.Lone, req.WantsHeads = false, task != codecs.TaskSentenceEmbeddings
	req.Defaults = v2.Parameters{"truncate": true, "normalize": true}
}

// Of has one prediction for each text: a vector, or else lists of any depth
// around an int64, a string or scores.
func Of(ctx context.Context, info codecs.TextInfo, result *codecs.Result) ([]any, error) {
	if info.Task == codecs.TaskSentenceEmbeddings {
		return each(result.Embeddings, func(vector []float32) any { return vector }), nil
	}
	form, length := info.Predictions, longest(result.Heads)
	if err := v2.ChargeReply(ctx, cost(info, result.Heads, length), "send fewer or shorter texts"); err != nil {
		return nil, err
	}
	label := func(logits []float32) any {
		if hasScores(form) {
			return scoresOf(logits, form)
		}
		return int64(slices.Index(logits, slices.Max(logits)))
	}
	return each(result.Heads, func(head codecs.Head) any {
		switch {
		case info.Task == codecs.TaskTextClassification:
			return label(head.Logits[0])
		case info.Task == codecs.TaskFillMask && hasScores(form):
			return each(head.Logits, func(logits []float32) any { return scoresOf(logits, form).apart() })
		case info.Task == codecs.TaskFillMask:
			return head.Filled
		}
		// KServe labels a batch's padding too. Nothing is padded here, so the last token stands in.
		labels := each(head.Logits, label)
		labels = append(labels, slices.Repeat(labels[len(labels)-1:], length-len(labels))...)
		if hasScores(form) {
			return labels
		}
		return []any{labels}
	}), nil
}

func hasScores(form codecs.PredictionForm) bool { return form.Probabilities || form.Logits }

func longest(heads []codecs.Head) (rows int) {
	for _, head := range heads {
		rows = max(rows, len(head.Logits))
	}
	return rows
}

// What a row and a score take as values, and then as text in buffers that grow.
const rowCost, scoreCost = 128, 256

func cost(info codecs.TextInfo, heads []codecs.Head, longest int) (bytes int64) {
	for _, head := range heads {
		rows := int64(len(head.Logits))
		if info.Task == codecs.TaskTokenClassification {
			rows = int64(longest)
		}
		if bytes += rows * rowCost; hasScores(info.Predictions) {
			bytes += rows * int64(len(head.Logits[0])) * scoreCost
		}
	}
	return bytes
}

func each[T any](items []T, convert func(T) any) []any {
	converted := make([]any, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
