package generate

import (
	"cmp"
	"context"

	"github.com/ortserve/ortserve/codecs"
)

func (g *Model) TextInfo() codecs.TextInfo {
	info := g.codec.TextInfo()
	info.Source = g.Source
	limits := g.Limits.Affordable()
	info.MaxInputTokens = cmp.Or(limits.MaxSource, max(limits.MaxContext-1, 0))
	info.MaxTotalTokens = limits.MaxSource + limits.MaxContext
	info.MaxConcurrent = g.Limits.MaxSequences + g.Limits.MaxQueue
	return info
}

func (g *Model) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	return g.codec.Respond(ctx, g, req, emit)
}

var _ codecs.TextModel = (*Model)(nil)
