package kv

import (
	"container/list"
	"iter"
	"strings"
	"unsafe"
)

// prefix is a full block that can be found by its owner and all the tokens up to its end.
type prefix struct {
	key   prefixKey
	block int32
	// place is among the kept ones, while no table holds it.
	place *list.Element
}

// prefixKey is hashed and then compared by the map, so a collision finds nothing.
type prefixKey struct {
	owner  any
	before *prefix
	tokens string
}

// Text is a sequence's tokens. Only an equal Owner shares their blocks.
type Text struct {
	Owner  any
	Tokens []int32
}

// Next names the first block that a table can neither find nor has published. It
// is comparable, and equal for tables that are about to compute the same block.
type Next struct{ key prefixKey }

// Next is false if the text ends before that block does. The result must not outlive the tokens.
func (p *Pool) Next(t Table, text Text) (Next, bool) {
	key, isFull := p.keyOf(text, t.findable, p.lastPrefix(t))
	return Next{key}, isFull
}

func (p *Pool) lastPrefix(t Table) *prefix {
	if t.findable == 0 {
		return nil
	}
	return p.blocks[t.Blocks[t.findable-1]].prefix
}

// keyOf shares the tokens' memory, so that a search copies nothing.
func (p *Pool) keyOf(text Text, index int, before *prefix) (_ prefixKey, isFull bool) {
	if (index+1)*p.blockSize > len(text.Tokens) {
		return prefixKey{}, false
	}
	const tokenBytes = 4
	tokens := unsafe.String((*byte)(unsafe.Pointer(&text.Tokens[index*p.blockSize])), tokenBytes*p.blockSize)
	return prefixKey{text.Owner, before, tokens}, true
}

func (p *Pool) find(text Text, index int, before *prefix) *prefix {
	key, _ := p.keyOf(text, index, before)
	return p.prefixes[key]
}

// Match says how many tokens a new table would reuse, and how many of their
// blocks are held already, and so would cost nothing.
func (p *Pool) Match(text Text) (tokens, held int) {
	for count, end := range p.Ends(text) {
		tokens, held = count, held+min(p.blocks[end.prefix.block].holders, 1)
	}
	return tokens, held
}

// End names a published block, and so its owner and all the tokens up to its end.
// It is comparable, and no other block ever has the same.
type End struct{ prefix *prefix }

// Ends lists the blocks that a new table would reuse, each with the count of tokens up to its end.
func (p *Pool) Ends(text Text) iter.Seq2[int, End] {
	return func(yield func(int, End) bool) {
		found := p.find(text, 0, nil)
		for blocks := 1; found != nil && yield(blocks*p.blockSize, End{found}); blocks++ {
			found = p.find(text, blocks, found)
		}
	}
}

// EndOf is false unless a table's published blocks end after so many tokens.
func (p *Pool) EndOf(t Table, tokens int) (End, bool) {
	return End{p.lastPrefix(t)}, tokens > 0 && t.findable*p.blockSize == tokens
}

// Shared is how many tokens two texts have in the blocks that they could share.
func (p *Pool) Shared(a, b Text) (tokens int) {
	for ; ; tokens += p.blockSize {
		first, isFull := p.keyOf(a, tokens/p.blockSize, nil)
		if second, _ := p.keyOf(b, tokens/p.blockSize, nil); !isFull || first != second {
			return tokens
		}
	}
}

// Reuse gives a table the blocks that others have computed for its text, and
// returns how many of its tokens are then in published blocks.
func (p *Pool) Reuse(t *Table, text Text) int {
	for found := p.find(text, t.findable, p.lastPrefix(*t)); found != nil; found = p.find(text, t.findable, found) {
		p.hold(found.block)
		if t.findable == len(t.Blocks) {
			t.Blocks = append(t.Blocks, found.block)
		} else {
			p.drop(t.Blocks[t.findable])
			t.Blocks[t.findable] = found.block
		}
		t.findable++
	}
	return t.findable * p.blockSize
}

// Publish lets others find a table's full blocks. The text is what has been computed.
func (p *Pool) Publish(t *Table, text Text) {
	// Where another was first, its block takes the place of this one.
	for p.Reuse(t, text)+p.blockSize <= len(text.Tokens) {
		key, _ := p.keyOf(text, t.findable, p.lastPrefix(*t))
		key.tokens = strings.Clone(key.tokens)
		published := &prefix{key: key, block: t.Blocks[t.findable]}
		p.prefixes[key], p.blocks[published.block].prefix = published, published
		t.findable++
	}
}

// Forget frees every kept block.
func (p *Pool) Forget() {
	for p.Kept() > 0 {
		p.forgetOldest()
	}
}

func (p *Pool) forgetOldest() {
	oldest := p.kept.Remove(p.kept.Front()).(*prefix)
	delete(p.prefixes, oldest.key)
	p.blocks[oldest.block].prefix, p.lowest = nil, min(p.lowest, oldest.block)
}
