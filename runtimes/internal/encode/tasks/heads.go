package tasks

import (
	"context"

	"github.com/ortserve/ortserve/codecs"
)

// HeadReader is a model that also gives its logits as they are.
type HeadReader interface {
	ReadHeads(ctx context.Context, call HeadCall) ([]Head, error)
}

// HeadCall is a request for logits.
type HeadCall struct {
	// Texts are lone texts where Second is empty.
	Texts      []codecs.Pair
	Truncation Truncation
}

// Head is one text's logits.
type Head struct {
	codecs.Head
	Reading
}

func answerHeads(ctx context.Context, model HeadReader, r *request) (*codecs.Result, error) {
	results, err := model.ReadHeads(ctx, HeadCall{Texts: r.Texts, Truncation: r.truncation()})
	if err != nil {
		return nil, err
	}
	result := r.reply(readingsOf(results), nil, nil)
	result.Heads = convertAll(results, func(h Head) codecs.Head { return h.Head })
	return result, nil
}
