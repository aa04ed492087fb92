package kv

import "slices"

// Table lists one sequence's blocks, in the order of its tokens.
type Table struct {
	Blocks []int32
	// findable is how many of the first blocks have a prefix. Nothing writes to those.
	findable int
}

// Blocks is how many it takes to hold so many tokens.
func Blocks(tokens, blockSize int) int { return (tokens + blockSize - 1) / blockSize }

// Missing is how many blocks [Pool.Extend] would take for all of these tables.
// No other table may hold the block in which they start to write.
func (p *Pool) Missing(tables []Table, start, end int) (missing int) {
	written := start / p.blockSize
	for i, t := range tables {
		missing += max(Blocks(end, p.blockSize)-len(t.Blocks), 0)
		sharesIt := func(other Table) bool {
			return written < len(other.Blocks) && other.Blocks[written] == t.Blocks[written]
		}
		if written < len(t.Blocks) && slices.ContainsFunc(tables[:i], sharesIt) {
			missing++
		}
	}
	return missing
}

// Extend gives a table blocks of its own for the tokens from start up to end,
// and appends the copy that the model must make first, if any. There must be
// enough blocks free or kept.
func (p *Pool) Extend(t *Table, start, end int, copies []Copy) []Copy {
	if written := start / p.blockSize; written < len(t.Blocks) && p.blocks[t.Blocks[written]].holders > 1 {
		shared := t.Blocks[written]
		t.Blocks[written] = p.take()
		p.drop(shared)
		copies = append(copies, Copy{t.Blocks[written], shared})
	}
	for len(t.Blocks) < Blocks(end, p.blockSize) {
		t.Blocks = append(t.Blocks, p.take())
	}
	return copies
}

// Fork makes a table that shares every block.
func (p *Pool) Fork(t Table) Table {
	for _, id := range t.Blocks {
		p.hold(id)
	}
	return Table{slices.Clone(t.Blocks), t.findable}
}

// Release empties a table. It starts at the end, so that a kept block is
// always forgotten before the one that it follows.
func (p *Pool) Release(t *Table) {
	for _, id := range slices.Backward(t.Blocks) {
		p.drop(id)
	}
	*t = Table{}
}
