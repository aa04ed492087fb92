package plan

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var limits = Limits{Rows: 8, Prompt: 100, Scored: 30, Drafts: 6}

func unread(lengths ...int) (sequences []Sequence) {
	for _, length := range lengths {
		sequences = append(sequences, Sequence{Rows: 1, Unread: length})
	}
	return sequences
}

func TestKeep(t *testing.T) {
	running := []Sequence{{Missing: 1, Held: 9}, {Missing: 3, Held: 4}, {Missing: 0, Held: 1}, {Missing: 1, Held: 1}}
	for spare, want := range map[int]int{9: 4, 5: 4, 4: 3, 3: 3, 2: 2, 1: 1, 0: 1} {
		assert.Equal(t, want, Keep(running, spare), "with %d blocks to spare", spare)
	}
	assert.Zero(t, Keep(running[:1], 0))
}

func TestAdmit(t *testing.T) {
	for name, c := range map[string]struct {
		running, waiting []Sequence
		spare, encoded   int
		want             int
	}{
		"nobody waits":                     {want: -1},
		"turns come before lengths":        {running: unread(1, 99), waiting: unread(900, 2), spare: 9},
		"the step has its fill":            {running: unread(50, 50), waiting: unread(50), spare: 9, want: -1},
		"sources count":                    {running: unread(1), waiting: unread(50), spare: 9, encoded: 100, want: -1},
		"the shortest passes a long one":   {running: unread(900), waiting: unread(900, 30, 5, 5), spare: 9, want: 2},
		"one of like length does not":      {running: unread(900), waiting: unread(451), spare: 9, want: -1},
		"nor one that would get no token":  {running: unread(900, 40, 40), waiting: unread(40), spare: 9, want: -1},
		"a still shorter one does":         {running: unread(900, 40, 40), waiting: unread(39), spare: 9},
		"every row is taken":               {running: unread(1, 1, 1, 1, 1, 1, 1, 1), waiting: unread(2), spare: 99, want: -1},
		"nobody takes a search's rows":     {running: unread(1), waiting: append([]Sequence{{Rows: 8, Unread: 5}}, unread(2)...), spare: 99, want: -1},
		"a lone one may take every block":  {waiting: []Sequence{{Rows: 1, Unread: 5, Missing: 4}}, spare: 4},
		"running rows keep a block each":   {running: unread(1, 1), waiting: []Sequence{{Rows: 1, Unread: 5, Missing: 4}}, spare: 5, want: -1},
		"and then the newcomer has enough": {running: unread(1, 1), waiting: []Sequence{{Rows: 1, Unread: 5, Missing: 4}}, spare: 6},
	} {
		assert.Equal(t, c.want, Admit(c.running, c.waiting, c.spare, c.encoded, limits), name)
	}
}

func TestShare(t *testing.T) {
	scored := func(length int) Sequence { return Sequence{Rows: 1, Unread: length, Scored: true} }
	drafting := func(drafts int) Sequence { return Sequence{Rows: 1, Unread: 1, Drafts: drafts} }
	for name, c := range map[string]struct {
		running []Sequence
		whole   bool
		want    []int
	}{
		"decoding and prompts share a step":   {running: unread(1, 30, 1, 60), want: []int{1, 30, 1, 60}},
		"a long prompt comes in chunks":       {running: unread(1, 900), want: []int{1, 100}},
		"the last prompt is cut to fit":       {running: unread(70, 70), want: []int{70, 30}},
		"a short one waits for little else":   {running: unread(900, 5), want: []int{25, 5}},
		"the oldest always has its share":     {running: unread(900, 400, 300), want: []int{25, 0, 75}},
		"a follower waits":                    {running: []Sequence{{Rows: 1, Unread: 40}, {Rows: 1, Unread: 40, Follows: true}}, want: []int{40, 0}},
		"scored tokens have their own limit":  {running: append([]Sequence{scored(20), scored(20)}, unread(40)...), want: []int{20, 10, 40}},
		"whole pieces are not cut":            {running: unread(70, 80, 10), whole: true, want: []int{70, 0, 10}},
		"a short one passes a whole piece":    {running: unread(900, 5), whole: true, want: []int{100, 5}},
		"whole scored pieces are not cut":     {running: []Sequence{scored(20), scored(50)}, whole: true, want: []int{20, 0}},
		"drafts fill a small step":            {running: []Sequence{drafting(9)}, want: []int{6}},
		"first guesses come first":            {running: []Sequence{drafting(9), drafting(0), drafting(9)}, want: []int{3, 1, 2}},
		"a full step has no room for them":    {running: []Sequence{drafting(9), {Rows: 5, Unread: 1}}, want: []int{1, 1}},
		"nor has one that reads a real chunk": {running: append(unread(20), drafting(9)), want: []int{20, 1}},
	} {
		l := limits
		l.Whole = c.whole
		assert.Equal(t, c.want, Share(c.running, l), name)
	}
}

// Shorter prompts keep coming, as many as may join, while a long one waits its turn and is then read.
func TestALongPromptFinishesAmongEndlessShortOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const long = 1000
		l := Limits{Rows: 64, Prompt: rapid.IntRange(1, 300).Draw(t, "chunk"), Whole: rapid.Bool().Draw(t, "whole")}
		first := rapid.IntRange(2, long).Draw(t, "first")
		running, waiting := unread(first), []Sequence{{Rows: 1, Unread: long, Held: 1}}
		isLong := func(s Sequence) bool { return s.Held == 1 }
		for steps := 0; slices.ContainsFunc(slices.Concat(running, waiting), isLong); steps++ {
			require.Less(t, steps, 8*(first+long)/oldestShare(l)+8)
			short := unread(rapid.IntRange(2, long).Draw(t, "short"))
			for {
				heads := slices.Concat(waiting, short)
				chosen := Admit(running, heads, 1<<20, 0, l)
				if chosen < 0 {
					break
				}
				if running = append(running, heads[chosen]); isLong(heads[chosen]) {
					waiting = nil
				}
			}
			read := 0
			for i, tokens := range Share(running, l) {
				if running[i].readsPrompt() {
					read += tokens
				}
				running[i].Unread -= tokens
				require.GreaterOrEqual(t, running[i].Unread, 0)
			}
			require.True(t, read <= l.Prompt || l.Whole && read < 2*l.Prompt, "a step read %d tokens", read)
			running = slices.DeleteFunc(running, func(s Sequence) bool { return s.Unread == 0 })
		}
	})
}
