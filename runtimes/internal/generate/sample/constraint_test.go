package sample

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/codecs"
)

type fixedMask struct {
	tokens   []uint64
	complete bool
}

func (fixedMask) Ready() bool                        { return true }
func (m fixedMask) Allowed() ([]uint64, bool, error) { return m.tokens, m.complete, nil }
func (m fixedMask) After(int32) Constraint           { return m }

func TestAConstraintAndTheOtherRules(t *testing.T) {
	const end, none = 5, -1
	// A higher id is likelier, and the mask is shorter than the logits.
	logits := make([]float32, 130)
	for id := range logits {
		logits[id] = float32(id)
	}
	twoAndThree := []uint64{1<<2 | 1<<3}
	for name, c := range map[string]struct {
		mask    fixedMask
		options Options
		want    int32
	}{
		"the likeliest allowed":                  {fixedMask{[]uint64{1, 1 << 63}, false}, Options{}, 127},
		"no end before the text is complete":     {fixedMask{[]uint64{1<<2 | 1<<end}, false}, Options{}, 2},
		"an end once it is":                      {fixedMask{twoAndThree, true}, Options{}, end},
		"a minimum holds while it can":           {fixedMask{twoAndThree, true}, Options{MinNewTokens: 9}, 3},
		"a minimum yields":                       {fixedMask{nil, true}, Options{MinNewTokens: 9}, end},
		"a ban on repeats holds while it can":    {fixedMask{twoAndThree, false}, Options{Decoding: codecs.Decoding{NoRepeatNgramSize: 1}}, 2},
		"a ban on repeats yields":                {fixedMask{[]uint64{1 << 3}, false}, Options{Decoding: codecs.Decoding{NoRepeatNgramSize: 1}}, 3},
		"a bias cannot lift a masked token":      {fixedMask{twoAndThree, false}, Options{Decoding: codecs.Decoding{LogitBias: map[int32]float32{9: 100, 2: 5}}}, 2},
		"a forced start comes first":             {fixedMask{twoAndThree, false}, Options{Decoding: codecs.Decoding{ForcedBOS: []int32{0}}}, 0},
		"a token that was banned stays that way": {fixedMask{twoAndThree, false}, Options{Decoding: codecs.Decoding{SuppressTokens: []int32{2, 3}, NoRepeatNgramSize: 1}}, none},
	} {
		c.options.EOSTokenIDs, c.options.Constraint = []int32{end}, c.mask
		token, err := New(c.options, []int32{3}).Next(slices.Clone(logits), &Scratch{})
		if c.want == none {
			assert.ErrorIs(t, err, ErrNoToken, name)
		} else if assert.NoError(t, err, name) {
			assert.Equal(t, c.want, token, name)
		}
	}
}
