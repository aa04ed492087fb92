package handler

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	v2 "github.com/ortserve/ortserve/v2"
)

// filter passes one sequence through on_chunk.
type filter struct {
	hooked
	// request carries the hook's own notes from each call to the next.
	request any
	// charged is the size of that copy, which each sequence holds until it ends.
	charged int
	text    strings.Builder
	tokens  []codecs.Token
}

// pass gives the hook a piece of text unless that is empty, since an empty one
// tells it that the sequence has ended.
func (f *filter) pass(ctx context.Context, text string, isLast bool) (string, error) {
	start := f.text.Len()
	if text != "" {
		if err := f.call(ctx, text); err != nil {
			return "", err
		}
	}
	if isLast {
		if err := f.call(ctx, ""); err != nil {
			return "", err
		}
		if err := f.keep(ctx, nil); err != nil {
			return "", err
		}
	}
	return f.text.String()[start:], nil
}

func (f *filter) call(ctx context.Context, text string) error {
	value, err := f.code.Call(ctx, script.OnChunk, text, f.request)
	if err != nil {
		return err
	}
	var pair [2]json.RawMessage
	if err := json.Unmarshal(value, &pair); err != nil {
		return err
	}
	if err := f.checkReturned(script.OnChunk, pair[0], `the text to send, or ""`); err != nil {
		return err
	}
	var passed string
	if json.Unmarshal(pair[0], &passed) != nil {
		return f.misuse(script.OnChunk, "must return a string, not %.40s", pair[0])
	}
	f.text.WriteString(passed)
	return f.keep(ctx, pair[1])
}

func (f *filter) keep(ctx context.Context, request json.RawMessage) error {
	more := len(request) - f.charged
	f.request, f.charged = request, len(request)
	if more == 0 {
		return nil
	}
	return v2.ChargeReply(ctx, int64(more), "the model's handler keeps a copy of the request for each sequence, so ask for fewer sequences, send fewer texts")
}

// rewrite leaves nothing in a chunk that would show what the hook held back.
func (f *filter) rewrite(ctx context.Context, chunk codecs.Chunk, wantsTokens bool) (_ codecs.Chunk, err error) {
	given := chunk.Text
	if chunk.Text, err = f.pass(ctx, given, chunk.Finished != nil); err != nil {
		return chunk, err
	}
	// A token that ends inside a character has no text, but its id gives its bytes away.
	isUntouched := chunk.Text == given && chunk.Token.Text != "" && strings.HasSuffix(given, chunk.Token.Text)
	chunk.Token.Bytes, chunk.Token.Offset = chunk.Token.Text, f.text.Len()-len(chunk.Token.Text)
	if chunk.Text == "" {
		isUntouched, chunk.Token.Offset = chunk.Token.Special, f.text.Len()
	}
	if !isUntouched {
		chunk.Token = codecs.Token{}
	} else if wantsTokens {
		f.tokens = append(f.tokens, chunk.Token)
	}
	if chunk.Finished != nil {
		whole := *chunk.Finished
		whole.Text, whole.Tokens = f.text.String(), f.tokens
		chunk.Finished = &whole
	}
	return chunk, nil
}

func (m *textModel) filterStream(ctx context.Context, req *codecs.Request, request any, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	filters, finished := map[int]*filter{}, map[int]codecs.Generation{}
	result, err := m.TextModel.Respond(ctx, req, func(result *codecs.Result, chunk codecs.Chunk) error {
		if filters[chunk.Index] == nil {
			filters[chunk.Index] = &filter{hooked: m.hooked, request: request}
		}
		chunk, err := filters[chunk.Index].rewrite(ctx, chunk, result.Options.Details)
		if err != nil {
			return err
		}
		if chunk.Finished != nil {
			finished[chunk.Index] = *chunk.Finished
		}
		return emit(result, chunk)
	})
	if err != nil {
		return nil, err
	}
	for i := range result.Generations {
		result.Generations[i] = finished[i]
	}
	return result, nil
}

// filterWhole keeps a caller from getting around on_chunk by not streaming.
func (m *textModel) filterWhole(ctx context.Context, req *codecs.Request, request any) (*codecs.Result, error) {
	result, err := m.TextModel.Respond(ctx, req, nil)
	if err != nil {
		return nil, err
	}
	result.RunnersUp = nil
	for i := range result.Generations {
		whole, f := &result.Generations[i], filter{hooked: m.hooked, request: request}
		text, err := f.pass(ctx, whole.Text, true)
		if err != nil {
			return nil, err
		}
		if text != whole.Text {
			whole.Text, whole.Tokens = text, nil
		}
	}
	return result, nil
}
