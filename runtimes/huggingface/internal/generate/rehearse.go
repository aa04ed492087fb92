package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/convert"
	"github.com/ortserve/ortserve/runtimes/internal/generate/decoder"
	"github.com/ortserve/ortserve/runtimes/internal/generate/engine"
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
)

// Rehearse implements [convert.Builder]. An encoder-decoder is made to repeat each passage.
func (p Pipeline) Rehearse(ctx context.Context, r convert.Rehearsal) (err error) {
	context, hasEncoder := p.Shape.Context, p.Shape.SourceContext > 0
	var start []int32
	if hasEncoder {
		defaults, err := generationDefaults(r.Source, p.taskParameters)
		if err != nil {
			return err
		}
		if start, err = findStartToken(r.Source, defaults, hasEncoder); err != nil {
			return err
		}
		context = min(context, p.Shape.SourceContext)
	}
	passages, err := r.Passages(p.Shape.Vocabulary, context)
	if err != nil {
		return err
	}
	model, err := decoder.Open(r.Dir, p.Shape, r.Target, r.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, model.Close()) }()
	for _, passage := range passages {
		row := engine.Row{Tokens: slices.Concat(start, passage)[:len(passage)], Wanted: len(passage)}
		blocks := int32(kv.Blocks(len(passage), decoder.BlockSize(p.Shape, r.Target)))
		for block := range blocks {
			if row.Blocks = append(row.Blocks, block); hasEncoder {
				row.Source, row.SourceBlocks = passage, append(row.SourceBlocks, blocks+block)
			}
		}
		err := errors.Join(ctx.Err(), model.Resize(len(row.Blocks)+len(row.SourceBlocks)), model.States().Resize(1))
		if err == nil && hasEncoder {
			err = model.Encode(&row)
		}
		if err == nil {
			_, err = model.Run([]engine.Row{row})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
