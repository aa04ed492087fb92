package kv

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const blockSize = 2

func newPool(capacity, mostKept int) *Pool {
	p := NewPool(blockSize, mostKept)
	p.Resize(capacity, nil)
	return p
}

func (p *Pool) compute(tokens ...int32) (t Table) {
	p.Extend(&t, p.Reuse(&t, Text{"a", tokens}), len(tokens), nil)
	p.Publish(&t, Text{"a", tokens})
	return t
}

func (p *Pool) matched(owner string, tokens ...int32) int {
	matched, _ := p.Match(Text{owner, tokens})
	return matched
}

func TestABlockIsFoundByItsOwnerAndAllThatCameBefore(t *testing.T) {
	p := newPool(9, 9)
	p.compute(1, 2, 3, 4, 5)
	p.compute(7, 7)
	assert.Equal(t, 4, p.matched("a", 1, 2, 3, 4, 5, 6))
	assert.Equal(t, 2, p.matched("a", 1, 2, 3, 5))
	assert.Equal(t, 2, p.matched("a", 7, 7, 3, 4))
	assert.Zero(t, p.matched("b", 1, 2, 3, 4))
}

func TestTheEndOfTheOldestTextIsForgottenFirst(t *testing.T) {
	p := newPool(9, 3)
	for _, tokens := range [][]int32{{1, 2, 3, 4}, {5, 6, 7, 8}} {
		table := p.compute(tokens...)
		p.Release(&table)
	}
	assert.Equal(t, []int{2, 4}, []int{p.matched("a", 1, 2, 3, 4), p.matched("a", 5, 6, 7, 8)})
}

func TestForksCopyOnlyTheBlockThatTheyWrite(t *testing.T) {
	p := newPool(4, 0)
	tables := []Table{p.compute(1, 2, 3)}
	tables = append(tables, p.Fork(tables[0]), p.Fork(tables[0]))
	require.Equal(t, 2, p.Missing(tables, 3, 4))
	var copies []Copy
	for i := range tables {
		copies = p.Extend(&tables[i], 3, 4, copies)
	}
	assert.Equal(t, []Copy{{To: 2, From: 1}, {To: 3, From: 1}}, copies)
	assert.Equal(t, [][]int32{{0, 2}, {0, 3}, {0, 1}}, [][]int32{tables[0].Blocks, tables[1].Blocks, tables[2].Blocks})
}

// A cell holds the owner and every token up to its own, as a key's value depends on them.
func TestEveryBlockIsFreeKeptOrHeldAndHasItsTokens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mostKept := rapid.IntRange(0, 6).Draw(t, "kept")
		p, memory := newPool(8, mostKept), map[int32][blockSize]string{}
		apply := func(copies []Copy) {
			for _, c := range copies {
				memory[c.To] = memory[c.From]
			}
		}
		var tables []Table
		var texts []Text
		cell := func(text Text, position int) string { return text.Owner.(string) + string(text.Tokens[:position+1]) }
		write := func(i, start int) {
			apply(p.Extend(&tables[i], start, len(texts[i].Tokens), nil))
			for position := start; position < len(texts[i].Tokens); position++ {
				id := tables[i].Blocks[position/blockSize]
				cells := memory[id]
				cells[position%blockSize] = cell(texts[i], position)
				memory[id] = cells
			}
		}
		need := func(t *rapid.T, blocks int) {
			if p.Free()+p.Kept() < blocks {
				t.Skip()
			}
		}
		pick := func(t *rapid.T) int {
			if len(tables) == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, len(tables)-1).Draw(t, "table")
		}
		token := rapid.Int32Range('x', 'y')
		t.Repeat(map[string]func(*rapid.T){
			"start": func(t *rapid.T) {
				text := Text{rapid.SampledFrom([]string{"a", "b"}).Draw(t, "owner"), rapid.SliceOfN(token, 1, 7).Draw(t, "tokens")}
				matched, held := p.Match(text)
				need(t, Blocks(len(text.Tokens), blockSize)-held)
				tables, texts = append(tables, Table{}), append(texts, text)
				require.Equal(t, matched, p.Reuse(&tables[len(tables)-1], text))
				write(len(tables)-1, matched)
			},
			"append": func(t *rapid.T) {
				i := pick(t)
				need(t, 1)
				texts[i].Tokens = append(slices.Clip(texts[i].Tokens), token.Draw(t, "token"))
				write(i, len(texts[i].Tokens)-1)
			},
			"publish": func(t *rapid.T) { i := pick(t); p.Publish(&tables[i], texts[i]) },
			"fork": func(t *rapid.T) {
				i := pick(t)
				p.Publish(&tables[i], texts[i])
				tables, texts = append(tables, p.Fork(tables[i])), append(texts, texts[i])
			},
			"release": func(t *rapid.T) {
				i := pick(t)
				p.Release(&tables[i])
				tables, texts = slices.Delete(tables, i, i+1), slices.Delete(texts, i, i+1)
			},
			"resize": func(t *rapid.T) {
				var all []*Table
				for i := range tables {
					all = append(all, &tables[i])
				}
				apply(p.Resize(p.Held()+p.Kept()+rapid.IntRange(0, 8).Draw(t, "spare"), all))
			},
			"": func(t *rapid.T) {
				held, free := map[int32]bool{}, 0
				for i, table := range tables {
					for position := range texts[i].Tokens {
						id := table.Blocks[position/blockSize]
						require.Less(t, int(id), p.Capacity())
						require.Equal(t, cell(texts[i], position), memory[id][position%blockSize])
						held[id] = true
					}
				}
				for _, b := range p.blocks {
					if b == (block{}) {
						free++
					}
				}
				require.Equal(t, []int{len(held), free}, []int{p.Held(), p.Free()})
				require.Equal(t, p.Capacity(), free+p.Kept()+len(held))
				require.LessOrEqual(t, p.Kept(), mostKept)
				for key := range p.prefixes {
					require.True(t, key.before == nil || p.prefixes[key.before.key] == key.before, "a kept block can no longer be found")
				}
			},
		})
	})
}
