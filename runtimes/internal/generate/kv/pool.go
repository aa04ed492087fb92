// Package kv accounts for the blocks of a KV cache: who holds each, and which
// tokens it has. Blocks are numbers here, and the model has their memory.
package kv

import (
	"container/list"
	"slices"
)

// Copy gives one block the content of another.
type Copy struct{ To, From int32 }

// Pool has blocks that are each held by tables, kept for later prompts, or free.
type Pool struct {
	blockSize, mostKept int
	blocks              []block
	held                int
	// No block below lowest is free. Low blocks go first, so that the pool can shrink.
	lowest int32
	// warmth counts down, for each block that has been written to, the calls of Cool that find it free.
	warmth []uint8

	prefixes map[prefixKey]*prefix
	// kept has the prefixes that no table holds, from the one that goes first.
	kept list.List
}

type block struct {
	holders int
	// prefix is nil unless the block can be found by its tokens.
	prefix *prefix
}

// NewPool has no blocks yet. Each will hold blockSize tokens.
func NewPool(blockSize, mostKept int) *Pool {
	return &Pool{blockSize: blockSize, mostKept: mostKept, prefixes: map[prefixKey]*prefix{}}
}

// Capacity counts all the blocks.
func (p *Pool) Capacity() int { return len(p.blocks) }

// Held counts the blocks that are in a table.
func (p *Pool) Held() int { return p.held }

// Kept counts the blocks that wait for a later prompt. They go to any table that needs one.
func (p *Pool) Kept() int { return p.kept.Len() }

// Free counts the others.
func (p *Pool) Free() int { return len(p.blocks) - p.held - p.Kept() }

// Resize moves the held and kept blocks that lie past the new end, for which there
// must be room, and corrects the tables. The model must make those copies before it shrinks.
func (p *Pool) Resize(capacity int, tables []*Table) (copies []Copy) {
	moved := map[int32]int32{}
	for from := int32(capacity); int(from) < len(p.blocks); from++ {
		if b := p.blocks[from]; b != (block{}) {
			to := p.firstFree()
			if p.blocks[to], moved[from] = b, to; b.prefix != nil {
				b.prefix.block = to
			}
			copies = append(copies, Copy{to, from})
		}
	}
	for _, t := range tables {
		for i, id := range t.Blocks {
			if int(id) >= capacity {
				t.Blocks[i] = moved[id]
			}
		}
	}
	p.blocks, p.warmth = resized(p.blocks, capacity), resized(p.warmth, capacity)
	p.lowest = min(p.lowest, int32(capacity))
	return copies
}

func resized[T any](s []T, length int) []T {
	return slices.Concat(s[:min(length, len(s))], make([]T, max(length-len(s), 0)))
}

// firstFree is for a caller that fills the block.
func (p *Pool) firstFree() int32 {
	for p.blocks[p.lowest] != (block{}) {
		p.lowest++
	}
	p.warmth[p.lowest] = warm
	return p.lowest
}

const warm = 2

// Cool lists, from the lowest, the blocks that once had tokens and have been
// free ever since it was last called. It lists each only once.
func (p *Pool) Cool() (cold []int32) {
	for id, b := range p.blocks {
		if b != (block{}) || p.warmth[id] == 0 {
			continue
		}
		if p.warmth[id]--; p.warmth[id] == 0 {
			cold = append(cold, int32(id))
		}
	}
	return cold
}

func (p *Pool) take() int32 {
	if p.Free() == 0 {
		p.forgetOldest()
	}
	id := p.firstFree()
	p.hold(id)
	return id
}

func (p *Pool) hold(id int32) {
	b := &p.blocks[id]
	if b.holders++; b.holders > 1 {
		return
	}
	if p.held++; b.prefix != nil {
		p.kept.Remove(b.prefix.place)
	}
}

func (p *Pool) drop(id int32) {
	b := &p.blocks[id]
	if b.holders--; b.holders > 0 {
		return
	}
	if p.held--; b.prefix == nil {
		p.lowest = min(p.lowest, id)
		return
	}
	if b.prefix.place = p.kept.PushBack(b.prefix); p.Kept() > p.mostKept {
		p.forgetOldest()
	}
}
