package encode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/encode/encoder"
	"github.com/ortserve/ortserve/runtimes/internal/encode/tasks"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

const (
	defaultFills = 5
	// maxFilledTokens bounds a reply, which spells out the text for each candidate.
	maxFilledTokens = 1 << 23
	// maxTargetWarnings keeps a reply from growing with a list of targets.
	maxTargetWarnings = 8
)

type maskFiller struct {
	*Model
	mask int32
}

func newMaskFiller(base *Model) (*maskFiller, error) {
	mask, found := base.Tokenizer.Mask()
	if !found {
		return nil, errors.New("fill-mask needs a tokenizer with a mask_token, and this one has none")
	}
	return &maskFiller{base, mask}, nil
}

// FillMasks implements [tasks.MaskFiller].
func (m *maskFiller) FillMasks(ctx context.Context, call tasks.FillCall) ([]tasks.Fills, error) {
	targets, warnings, err := m.targetIDs(call.Targets)
	if err != nil {
		return nil, codecs.Refuse("targets", "%w", err)
	}
	k := min(cmp.Or(max(call.TopK, 0), defaultFills), cmp.Or(len(targets), m.shape.Vocabulary))
	filledTokens, reply := 0, replyCost{advice: "lower top_k, send fewer masks or texts"}
	sequences, results := make([]encoder.Sequence, len(call.Texts)), make([]tasks.Fills, len(call.Texts))
	err = m.each(ctx, len(sequences), func(i int) (err error) {
		s := &sequences[i]
		if *s, results[i].Reading, err = m.masked(call.Truncation, call.Texts[i]); err != nil {
			return err
		}
		filledTokens += k * len(s.Wanted) * len(s.IDs)
		reply.bytes += int64(k*len(s.Wanted)) * (itemCost + memory.TextCost(m.decode(s.IDs, false)))
		return nil
	})
	if err != nil {
		return nil, err
	}
	if filledTokens > maxFilledTokens {
		return nil, codecs.Invalid("the filled texts would have %d tokens in all, which exceeds the limit of %d; lower %s or split the request",
			filledTokens, maxFilledTokens, codecs.Field("top_k"))
	}
	logits, err := m.run(ctx, sequences, maxCallValues, reply)
	if err != nil {
		return nil, err
	}

	for i, s := range sequences {
		results[i].Warnings = warnings
		for n, position := range s.Wanted {
			scores := tasks.Softmax(logits[i][n*m.shape.Width:][:m.shape.Width])
			var fills []tasks.Fill
			for _, id := range tasks.Top(scores, targets, k) {
				fills = append(fills, tasks.Fill{Score: scores[id], ID: id, Token: m.decode([]int32{id}, false), Sequence: m.filled(s, position, id)})
			}
			results[i].Masks = append(results[i].Masks, fills)
		}
	}
	return results, nil
}

// masked wants the rows of a text's masks.
func (m *maskFiller) masked(cut tasks.Truncation, text string) (encoder.Sequence, tasks.Reading, error) {
	s, read, err := m.encodeSequence(cut, tokenizer.LongestFirst, text)
	for position, id := range s.IDs {
		if id == m.mask {
			s.Wanted = append(s.Wanted, int32(position))
		}
	}
	if err == nil && s.Wanted == nil {
		err = fmt.Errorf("there is no %s to fill among the %d tokens that the model reads", m.Tokenizer.Token(m.mask), len(s.IDs))
	}
	return s, read, err
}

// filled keeps the special tokens of a text that still has other masks.
func (m *maskFiller) filled(s encoder.Sequence, position, id int32) string {
	ids := slices.Clone(s.IDs)
	ids[position] = id
	if padding, found := m.Tokenizer.Pad(); found {
		ids = slices.DeleteFunc(ids, func(id int32) bool { return id == padding })
	}
	return m.decode(ids, len(s.Wanted) == 1)
}

func (m *maskFiller) decode(ids []int32, skipSpecial bool) string {
	text := m.Tokenizer.Decode(ids, skipSpecial)
	if m.Tokenizer.CleansUpSpaces() {
		return tokenizer.CleanUpSpaces(text)
	}
	return text
}

// targetIDs takes a target that is not in the vocabulary for its first token.
func (m *maskFiller) targetIDs(targets []string) (ids []int32, warnings []string, err error) {
	for _, target := range targets {
		id, found := m.Tokenizer.TokenID(target)
		if !found {
			if err := m.CheckTextSize(target); err != nil {
				return nil, nil, err
			}
			pieces, err := m.Tokenizer.IDs(target, false)
			if err != nil {
				return nil, nil, err
			} else if len(pieces) == 0 {
				return nil, nil, fmt.Errorf("%.60q has no tokens", target)
			}
			id = pieces[0]
			if unknown, has := m.Tokenizer.Unknown(); (len(pieces) > 1 || has && id == unknown) && len(warnings) < maxTargetWarnings {
				warnings = append(warnings, fmt.Sprintf("target %.60q is not one token of the vocabulary, so %q was scored", target, m.Tokenizer.Token(id)))
			}
		}
		if int(id) >= m.shape.Vocabulary {
			return nil, nil, fmt.Errorf("%.60q is in the tokenizer but not among the model's %d tokens", target, m.shape.Vocabulary)
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return slices.Compact(ids), warnings, nil
}
