package encode

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// ReadHeads implements [tasks.HeadReader].
func (m *classifier) ReadHeads(ctx context.Context, call tasks.HeadCall) ([]tasks.Head, error) {
	results, err := m.Classify(ctx, tasks.ClassifyCall{Texts: call.Texts, Truncation: call.Truncation, Function: tasks.ScoreRaw, TopK: 1})
	heads := make([]tasks.Head, len(results))
	for i, result := range results {
		logits := make([]float32, len(result.Scores))
		for id, label := range result.Scores {
			logits[id] = label.Score
		}
		heads[i].Logits, heads[i].Reading = [][]float32{logits}, result.Reading
	}
	return heads, err
}

// ReadHeads implements [tasks.HeadReader].
func (m *tagger) ReadHeads(ctx context.Context, call tasks.HeadCall) ([]tasks.Head, error) {
	return m.heads(ctx, len(call.Texts), func(i int, head *tasks.Head) (encoder.Sequence, error) {
		counter := &characterCounter{text: call.Texts[i].First}
		e, read, err := m.encode(call.Truncation, tokenizer.LongestFirst, counter.text)
		if err != nil {
			return encoder.Sequence{}, err
		}
		head.Reading = read
		for _, span := range e.Offsets {
			head.Offsets = append(head.Offsets, [2]int{counter.at(span.Start), counter.at(span.End)})
		}
		return m.sequence(e)
	})
}

// ReadHeads implements [tasks.HeadReader].
func (m *maskFiller) ReadHeads(ctx context.Context, call tasks.HeadCall) ([]tasks.Head, error) {
	heads, err := m.heads(ctx, len(call.Texts), func(i int, head *tasks.Head) (s encoder.Sequence, err error) {
		s, head.Reading, err = m.masked(call.Truncation, call.Texts[i].First)
		return s, err
	})
	for i := range heads {
		var likeliest []int32
		for _, logits := range heads[i].Logits {
			likeliest = append(likeliest, tasks.Top(logits, nil, 1)...)
		}
		heads[i].Filled = m.decode(likeliest, false)
	}
	return heads, err
}

// heads runs the sequence that encode makes of each text.
func (m *Model) heads(ctx context.Context, texts int, encode func(i int, head *tasks.Head) (encoder.Sequence, error)) ([]tasks.Head, error) {
	sequences, heads := make([]encoder.Sequence, texts), make([]tasks.Head, texts)
	err := m.each(ctx, texts, func(i int) (err error) {
		sequences[i], err = encode(i, &heads[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues, replyCost{})
	if err != nil {
		return nil, err
	}
	for i := range heads {
		heads[i].Logits = slices.Collect(slices.Chunk(logits[i], m.shape.Width))
	}
	return heads, nil
}
