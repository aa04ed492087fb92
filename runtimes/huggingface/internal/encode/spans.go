package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

// The defaults of transformers' question-answering pipeline.
const (
	defaultWindowTokens = 384
	defaultWindowStride = 128
	defaultAnswerTokens = 15
)

// window is one run of the model over a text or a part of it.
type window struct {
	tokenizer.Encoding
	logits []float32
}

// runWindows runs the encodings that split gives for each text, and returns
// them text by text.
func (m *Model) runWindows(ctx context.Context, texts int, cost func([][]window) replyCost, split func(i int) ([]tokenizer.Encoding, error)) ([][]window, error) {
	var sequences []encoder.Sequence
	windows := make([][]window, texts)
	err := m.each(ctx, texts, func(i int) error {
		encodings, err := split(i)
		if err != nil {
			return err
		}
		for _, e := range encodings {
			sequence, err := m.sequence(e)
			if err != nil {
				return err
			}
			sequences, windows[i] = append(sequences, sequence), append(windows[i], window{Encoding: e})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	logits, err := m.run(ctx, sequences, maxCallValues, cost(windows))
	if err != nil {
		return nil, err
	}
	for _, ofText := range windows {
		for i := range ofText {
			ofText[i].logits, logits = logits[0], logits[1:]
		}
	}
	return windows, nil
}

// characterCounter turns byte offsets into character offsets. It is quick when
// each is near the one before.
type characterCounter struct {
	text              string
	bytes, characters int
}

func (c *characterCounter) at(offset int) int {
	if offset >= c.bytes {
		c.characters += utf8.RuneCountInString(c.text[c.bytes:offset])
	} else {
		c.characters -= utf8.RuneCountInString(c.text[offset:c.bytes])
	}
	c.bytes = offset
	return c.characters
}

type tagger struct {
	*Model
	labels []string
}

// ClassifyTokens implements [tasks.TokenClassifier].
func (m *tagger) ClassifyTokens(ctx context.Context, call tasks.TokensCall) ([]tasks.Entities, error) {
	made := &tally{limit: m.maxSequences}
	results := make([]tasks.Entities, len(call.Texts))
	cost := func(windows [][]window) replyCost { return entitiesCost(call.Texts, m.labels, windows) }
	windows, err := m.runWindows(ctx, len(call.Texts), cost, func(i int) ([]tokenizer.Encoding, error) {
		if call.Stride == nil {
			e, read, err := m.encode(call.Truncation, tokenizer.LongestFirst, call.Texts[i])
			results[i].TruncatedTo = read.TruncatedTo
			return []tokenizer.Encoding{e}, err
		}
		limit := m.truncation(call.Truncation, tokenizer.LongestFirst)
		limit.Stride = *call.Stride
		return m.windows(ctx, limit, made, call.Texts[i])
	})
	if err != nil {
		return nil, err
	}
	finder := tasks.Tagger{Labels: m.labels, Join: m.Tokenizer.Join, Aggregation: call.Aggregation, Ignored: call.IgnoreLabels}
	if finder.Ignored == nil {
		finder.Ignored = []string{"O"}
	}
	for i, ofText := range windows {
		result, counter := &results[i], &characterCounter{text: call.Texts[i]}
		for _, w := range ofText {
			result.Entities = append(result.Entities, finder.Entities(m.tokens(w, counter))...)
			result.PromptTokens += len(w.IDs)
		}
		if len(ofText) > 1 {
			result.Entities = tasks.DropOverlaps(result.Entities)
		}
	}
	return results, nil
}

// tokens tells where words start as transformers does, which is not always
// where the tokenizer says they do.
func (m *tagger) tokens(w window, counter *characterCounter) (tokens []tasks.Token) {
	unknown, hasUnknown := m.Tokenizer.Unknown()
	for i, id := range w.IDs {
		if w.SpecialMask[i] {
			continue
		}
		text, span := counter.text, w.Offsets[i]
		token := tasks.Token{
			Piece: m.Tokenizer.Token(id), Index: i, Start: counter.at(span.Start), End: counter.at(span.End),
			Scores: tasks.Softmax(w.logits[i*len(m.labels):][:len(m.labels)]),
		}
		switch {
		case hasUnknown && id == unknown:
			token.Piece = text[span.Start:span.End]
		case m.Tokenizer.SubwordPrefix() != "":
			token.Continues = utf8.RuneCountInString(token.Piece) != token.End-token.Start
		default:
			token.Continues = span.Start > 0 && !strings.Contains(text[span.Start-1:min(span.Start+1, len(text))], " ")
		}
		tokens = append(tokens, token)
	}
	return tokens
}

type answerer struct {
	*Model
	mergesAnswers bool
}

// newAnswerer refuses a model that was trained with the context first, which
// transformers takes a tokenizer that pads on the left to mean.
func newAnswerer(base *Model, mergesAnswers bool) (*answerer, error) {
	if base.Tokenizer.PadsLeft() {
		return nil, errors.New(`the tokenizer's padding_side "left" puts the context before the question, which is not supported; ` +
			`if the model was trained with the question first, set it to "right" in tokenizer_config.json`)
	}
	return &answerer{base, mergesAnswers}, nil
}

// Answer implements [tasks.Answerer].
func (m *answerer) Answer(ctx context.Context, call tasks.AnswerCall) ([]tasks.Answers, error) {
	if call.WindowTokens > m.limit.tokens {
		return nil, codecs.Refuse("max_seq_len", "%d exceeds %s", call.WindowTokens, m.limit)
	}
	if err := checkPairs(call.Pairs); err != nil {
		return nil, err
	}
	call.TopK, call.MaxAnswerTokens = max(call.TopK, 1), cmp.Or(call.MaxAnswerTokens, defaultAnswerTokens)
	limit := tokenizer.Truncation{MaxLength: cmp.Or(call.WindowTokens, min(m.limit.tokens, defaultWindowTokens)), Strategy: tokenizer.OnlySecond}
	limit.KeepEnd = m.Tokenizer.TruncatesLeft()
	limit.Stride = *cmp.Or(call.Stride, new(min(limit.MaxLength/2, defaultWindowStride)))

	made := &tally{limit: m.maxSequences}
	shared := m.sharing(call.Pairs)
	cost := func(windows [][]window) replyCost { return answersCost(call, windows) }
	windows, err := m.runWindows(ctx, len(call.Pairs), cost, func(i int) ([]tokenizer.Encoding, error) {
		pair := call.Pairs[i]
		if pair.First == "" || pair.Second == "" {
			return nil, errors.New("neither the question nor the context may be empty")
		}
		encodings, err := shared.windows(ctx, limit, made, pair.First, pair.Second)
		if err != nil && v2.KindOf(err) == v2.Internal {
			err = fmt.Errorf("the question leaves too little of a window for the context (%w); shorten it, raise max_seq_len or lower doc_stride", err)
		}
		return encodings, err
	})
	if err != nil {
		return nil, err
	}
	results := make([]tasks.Answers, len(windows))
	for i, ofText := range windows {
		counter := &characterCounter{text: call.Pairs[i].Second}
		parts := make([]tasks.Window, len(ofText))
		for n, w := range ofText {
			parts[n] = contextWindow(w, counter)
			results[i].PromptTokens += len(w.IDs)
		}
		results[i].Answers = tasks.FindAnswers([]rune(counter.text), parts, call, m.mergesAnswers)
	}
	return results, nil
}

func contextWindow(w window, counter *characterCounter) tasks.Window {
	part := tasks.Window{Logits: w.logits, Words: w.WordIDs, Spans: make([]tasks.Span, len(w.IDs))}
	part.First = max(slices.Index(w.SequenceIDs, 1), 0)
	for part.Past = part.First; part.Past < len(w.IDs) && w.SequenceIDs[part.Past] == 1; part.Past++ {
		span := w.Offsets[part.Past]
		part.Spans[part.Past] = tasks.Span{Start: counter.at(span.Start), End: counter.at(span.End)}
	}
	return part
}
