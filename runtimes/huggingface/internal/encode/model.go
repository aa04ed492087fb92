package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/huggingface/internal/pipeline"
	"github.com/ortserve/ortserve/runtimes/internal/build/graph"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

const (
	// maxCallBytes bounds the text to tokenize, in which a query or a premise
	// counts once for each text that it is paired with.
	maxCallBytes = 256 << 20
	// maxCallValues bounds the hidden states or logits held for one call.
	maxCallValues = 1 << 26
)

// Model is a loaded encoder. Tokenizing and each task's own work run on
// the caller's goroutine, and never hold up a batch.
type Model struct {
	pipeline.Base
	// Pipeline makes one of the typed calls of package tasks, which Head answers.
	tasks.Pipeline
	Head     any
	Batcher  *encoder.Batcher
	maxQueue int
	shape    graph.EncoderShape
	limit    tokenLimit
	// maxSequences is the most sequences in a call.
	maxSequences    int
	noSpecialTokens bool
}

// Counts implements [runtimes.Counter].
func (m *Model) Counts() runtimes.Counts { return m.WithFastPaths(m.Batcher.Counts()) }

// warmUp runs a padded batch, so that the first caller pays for no lazy set-up,
// and a graph that cannot run fails the load.
func (m *Model) warmUp(ctx context.Context) error {
	var sequences []encoder.Sequence
	for _, text := range []string{"a", "a a a"} {
		ids, err := m.Tokenizer.IDs(text, true)
		if err != nil {
			return err
		}
		sequence, err := m.sequence(tokenizer.Encoding{IDs: ids[:min(len(ids), m.limit.tokens)]})
		if err != nil {
			return fmt.Errorf("the tokenizer does not suit the model: %w", err)
		}
		sequences = append(sequences, sequence)
	}
	if _, err := m.Batcher.Run(ctx, sequences); err != nil {
		return fmt.Errorf("warm up: %w", err)
	}
	return nil
}

// each calls prepare for every one of a call's texts, once the queue is known to
// have room. An error from it is the text's fault, unless it is ctx's or for lack of room.
func (m *Model) each(ctx context.Context, texts int, prepare func(i int) error) error {
	if err := m.Batcher.CheckQueue(ctx, texts); err != nil {
		return err
	}
	for i := range texts {
		if err := ctx.Err(); err != nil {
			return err
		}
		switch err := prepare(i); {
		case err == nil:
		case errors.Is(err, ctx.Err()), v2.KindOf(err) == v2.Overloaded, v2.KindOf(err) == v2.TooLarge:
			return err
		case texts > 1:
			return codecs.Invalid("text %d: %w", i, err)
		default:
			return codecs.Invalid("%w", err)
		}
	}
	return nil
}

// encode tokenizes one text or a pair, and refuses it if it is too long and may not be cut.
func (m *Model) encode(cut tasks.Truncation, strategy tokenizer.Strategy, texts ...string) (e tokenizer.Encoding, read tasks.Reading, err error) {
	if err := m.CheckTextSize(texts...); err != nil {
		return e, read, err
	}
	switch {
	case cut.Enabled:
		return m.firstWindow(m.truncation(cut, strategy), texts)
	case len(texts) == 1:
		e, err = m.Tokenizer.Encode(texts[0], !m.noSpecialTokens)
	default:
		e, err = m.Tokenizer.EncodePair(texts[0], texts[1], !m.noSpecialTokens)
	}
	return e, tasks.Reading{PromptTokens: len(e.IDs)}, cmp.Or(err, m.limit.check(len(e.IDs)))
}

func (m *Model) firstWindow(limit tokenizer.Truncation, texts []string) (first tokenizer.Encoding, read tasks.Reading, err error) {
	windows, count, err := m.Tokenizer.EncodeWindows(limit, !m.noSpecialTokens, texts...)
	if err != nil {
		return first, read, err
	}
	for first = range windows {
		break
	}
	if read.PromptTokens = len(first.IDs); count > 1 {
		read.TruncatedTo = read.PromptTokens
	}
	return first, read, nil
}

func (m *Model) truncation(cut tasks.Truncation, strategy tokenizer.Strategy) tokenizer.Truncation {
	keepsEnd := cut.Side == "left" || cut.Side == "" && m.Tokenizer.TruncatesLeft()
	return tokenizer.Truncation{MaxLength: min(cmp.Or(cut.Tokens, m.limit.tokens), m.limit.tokens), Strategy: strategy, KeepEnd: keepsEnd}
}

// encodeSequence is encode for a task that needs no offsets.
func (m *Model) encodeSequence(cut tasks.Truncation, strategy tokenizer.Strategy, texts ...string) (encoder.Sequence, tasks.Reading, error) {
	e, read, err := m.encode(cut, strategy, texts...)
	if err != nil {
		return encoder.Sequence{}, read, err
	}
	sequence, err := m.sequence(e)
	return sequence, read, err
}

// windows covers a long text, or pair, with overlapping sequences.
func (m *Model) windows(ctx context.Context, limit tokenizer.Truncation, made *tally, texts ...string) ([]tokenizer.Encoding, error) {
	if err := m.CheckTextSize(texts...); err != nil {
		return nil, err
	}
	windows, count, err := m.Tokenizer.EncodeWindows(limit, !m.noSpecialTokens, texts...)
	if err == nil {
		err = made.add(count)
	}
	if err != nil {
		return nil, err
	}
	all := make([]tokenizer.Encoding, 0, count)
	for window := range windows {
		if len(all) == 0 { // No later one is longer.
			if err := chargeRuns(ctx, count*len(window.IDs)*windowTokenCost); err != nil {
				return nil, err
			}
		}
		all = append(all, window)
	}
	return all, nil
}

func checkPairs(pairs []codecs.Pair) error {
	size := 0
	for _, pair := range pairs {
		size += len(pair.First) + len(pair.Second)
	}
	if size > maxCallBytes {
		return codecs.Invalid("the request's pairs hold %d bytes of text in all, which exceeds the limit of %d; split it", size, maxCallBytes)
	}
	return nil
}

// sharing is m for one call, in which a text that several pairs have is tokenized once.
func (m *Model) sharing(pairs []codecs.Pair) *Model {
	texts := make([]string, 0, 2*len(pairs))
	for _, pair := range pairs {
		texts = append(texts, pair.First, pair.Second)
	}
	forCall := *m
	forCall.Tokenizer = m.Tokenizer.Sharing(texts)
	return &forCall
}

// sequence wants every token's row.
func (m *Model) sequence(e tokenizer.Encoding) (encoder.Sequence, error) {
	if len(e.IDs) == 0 {
		return encoder.Sequence{}, errors.New("the text has no tokens")
	}
	if i := slices.IndexFunc(e.IDs, func(id int32) bool { return id < 0 || int(id) >= m.shape.Vocabulary }); i >= 0 {
		return encoder.Sequence{}, fmt.Errorf("the token %q (id %d) is in the tokenizer but not among the model's %d embeddings; leave it out",
			m.Tokenizer.Token(e.IDs[i]), e.IDs[i], m.shape.Vocabulary)
	}
	if e.TypeIDs == nil || !m.Tokenizer.GivesTypeIDs() || m.shape.TokenTypes < 2 {
		e.TypeIDs = make([]int32, len(e.IDs))
	}
	return encoder.Sequence{IDs: e.IDs, Types: e.TypeIDs}, nil
}

// run refuses sequences whose rows would hold more than so many values. It
// charges the request for those, and for the reply.
func (m *Model) run(ctx context.Context, sequences []encoder.Sequence, maxValues int, reply replyCost) ([][]float32, error) {
	rows := len(sequences)
	if !m.shape.Mean {
		rows = 0
		for _, s := range sequences {
			rows += s.Rows()
		}
	}
	if rows*m.shape.Width > maxValues {
		return nil, codecs.Invalid("the request needs %d rows of %d values, which exceeds the limit of %d values; split it",
			rows, m.shape.Width, maxValues)
	}
	if err := v2.ChargeReply(ctx, int64(rows*m.shape.Width)*heldValueCost+reply.bytes, cmp.Or(reply.advice, sendFewerTexts)); err != nil {
		return nil, err
	}
	return m.Batcher.Run(ctx, sequences)
}

// TextInfo implements [codecs.TextModel].
func (m *Model) TextInfo() codecs.TextInfo {
	info := m.Base.TextInfo()
	info.MaxInputTokens, info.MaxTotalTokens, info.MaxConcurrent = m.limit.tokens, m.limit.tokens, m.maxQueue
	if m.Task == codecs.TaskFillMask {
		mask, _ := m.Tokenizer.Mask()
		info.MaskToken = m.Tokenizer.Token(mask)
	}
	return info
}
