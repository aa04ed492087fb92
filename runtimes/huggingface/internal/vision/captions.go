package vision

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	v2 "github.com/ortserve/ortserve/v2"
)

// paddingOf is the token that fills SigLIP's context. The model was trained to attend to it.
func paddingOf(ctx context.Context, s *source.Model) (int32, error) {
	const file = "tokenizer_config.json"
	config, err := s.ReadOptionalObject(ctx, file)
	if err != nil {
		return 0, err
	}
	if !reflect.DeepEqual(config["model_input_names"], []any{"input_ids"}) || config["padding_side"] == "left" {
		return 0, errors.New(file + `: SigLIP reads texts that are padded on the right with no mask, so model_input_names must be ["input_ids"]`)
	}
	ids, err := s.Tokenizer.IDs(s.Tokenizer.SpecialTokens()["pad_token"], false)
	if err != nil || len(ids) != 1 {
		return 0, errors.New(file + ": SigLIP needs a pad_token")
	}
	return ids[0], nil
}

// caption makes the text tower's sequence, and counts the text's own tokens.
func (m *Model) caption(text string) (_ encoder.Sequence, tokens int, _ error) {
	tower := m.pipeline.Text
	if err := m.CheckTextSize(text); err != nil {
		return encoder.Sequence{}, 0, err
	}
	ids, err := m.Tokenizer.IDs(text, true)
	switch tokens = len(ids); {
	case err != nil:
		return encoder.Sequence{}, 0, v2.Errorf(v2.Invalid, "%w", err)
	case tokens == 0 || tokens > tower.Shape.Context:
		return encoder.Sequence{}, 0, v2.Errorf(v2.Invalid, "the text has %d tokens, and this model reads from 1 to %d; shorten it", tokens, tower.Shape.Context)
	case tower.IsPadded:
		ids = append(ids, slices.Repeat([]int32{m.padding}, tower.Shape.Context-tokens)...)
	}
	if last := slices.Max(ids); int(last) >= tower.Shape.Vocabulary {
		return encoder.Sequence{}, 0, v2.Errorf(v2.Invalid, "the token %q is in the tokenizer but not among the model's embeddings; leave it out", m.Tokenizer.Token(last))
	}
	return encoder.Sequence{IDs: ids, Types: make([]int32, len(ids)), Wanted: []int32{int32(tower.Reads(ids))}}, tokens, nil
}
