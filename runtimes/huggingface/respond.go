package huggingface

import (
	"cmp"
	"context"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
	v2 "github.com/ortserve/ortserve/v2"
)

var (
	_ codecs.TextModel = (*generator)(nil)
	_ codecs.TextModel = (*encoderModel)(nil)
)

func (g *generator) TextInfo() codecs.TextInfo {
	info := g.codec.TextInfo()
	info.Source = g.source
	limits := g.limits.Affordable()
	info.MaxInputTokens = cmp.Or(limits.MaxSource, max(limits.MaxContext-1, 0))
	info.MaxTotalTokens = limits.MaxSource + limits.MaxContext
	info.MaxConcurrent = g.limits.MaxSequences + g.limits.MaxQueue
	return info
}

func (g *generator) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	return g.codec.Respond(ctx, g, req, emit)
}

func (g *generator) Tokenize(_ context.Context, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error) {
	return tokenSpans(g.tokenizer, g.maxTextBytes, text, addSpecialTokens)
}

func (m *encoderModel) TextInfo() codecs.TextInfo {
	info := m.codec.TextInfo()
	info.Source, info.MaxInputTokens, info.MaxTotalTokens, info.MaxConcurrent = m.source, m.limit.tokens, m.limit.tokens, m.maxQueue
	return info
}

func (m *encoderModel) Respond(ctx context.Context, req *codecs.Request, _ func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	return m.codec.Respond(ctx, m.pipeline, req)
}

func (m *encoderModel) Tokenize(_ context.Context, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error) {
	return tokenSpans(m.tokenizer, m.maxTextBytes, text, addSpecialTokens)
}

func tokenSpans(t *tokenizer.Tokenizer, maxBytes int64, text string, addSpecialTokens bool) ([]codecs.TokenSpan, error) {
	if err := checkTextSize(maxBytes, text); err != nil {
		return nil, err
	}
	encoding, err := t.Encode(text, addSpecialTokens)
	if err != nil {
		return nil, v2.Errorf(v2.Invalid, "%w", err)
	}
	spans := make([]codecs.TokenSpan, len(encoding.IDs))
	for i, id := range encoding.IDs {
		at := encoding.Offsets[i]
		spans[i] = codecs.TokenSpan{ID: id, Text: text[at.Start:at.End], Start: at.Start, End: at.End, Special: encoding.SpecialMask[i]}
		if encoding.SpecialMask[i] {
			spans[i].Text = t.Token(id)
		}
	}
	return spans, nil
}
