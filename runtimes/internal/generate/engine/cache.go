package engine

import "github.com/ortserve/ortserve/runtimes/internal/generate/kv"

const (
	// The cache shrinks after so many steps in a row that half of it would have held with ease.
	shrinkAfter = 64
	// A block that stays free for so many steps gives up its memory. Sooner, its
	// next user would often pay to have the pages back.
	discardAfter = 8
)

// Discarder is a [Store] whose blocks take memory only once they are written to.
type Discarder interface {
	// Discard gives back the memory of free blocks, which are in order. They may be used again.
	Discard(blocks []int32)
}

// cache sizes the model's KV cache by what is running, not by what requests
// might reach, and charges it to the budget.
type cache struct {
	*kv.Pool
	store   Store
	options Options
	// tables lists all that hold its blocks.
	tables    func() []*kv.Table
	charged   int
	oversized int
	steps     int
}

func newCache(store Store, options Options, tables func() []*kv.Table) *cache {
	return &cache{Pool: kv.NewPool(options.BlockSize, options.PrefixTokens/options.BlockSize), store: store, options: options, tables: tables}
}

func (c *cache) bytes(blocks int) int64 { return int64(blocks) * c.options.blockBytes() }

// roomy keeps resizes rare.
func roomy(blocks int) int { return blocks * 3 / 2 }

func (c *cache) steady() int { return c.options.SteadyTokens / c.options.BlockSize }

// sizesFor lists the capacities to ask the budget for, from the most wanted.
func (c *cache) sizesFor(blocks int) []int {
	if c.steady() == 0 {
		return []int{roomy(blocks), blocks}
	}
	// Near the budget's end it takes half of what is left, or it would be resized for every block.
	half := c.charged + int(c.options.Budget.Free()/c.options.blockBytes())/2
	return []int{max(roomy(blocks), c.steady()), roomy(blocks), max(half, blocks), blocks}
}

// spare is how many more blocks tables could get, unless another model is quicker.
func (c *cache) spare() int {
	return c.Free() + c.Kept() + int(c.options.Budget.Free()/c.options.blockBytes())
}

// makeRoom reports whether tables may take so many more blocks. It gives up
// earlier prompts only if the budget cannot pay.
func (c *cache) makeRoom(blocks int) (bool, error) {
	exact := c.Held() + blocks
	for _, capacity := range []int{exact + c.Kept(), exact} {
		if capacity <= c.Capacity() {
			return true, nil
		}
		for _, grown := range c.sizesFor(capacity) {
			if c.options.Budget.Borrow(c.bytes(grown - c.charged)) {
				c.charged = grown
				return true, c.resize(grown)
			}
		}
	}
	return false, nil
}

// resize leaves the cache fit only to be reset, if it fails.
func (c *cache) resize(blocks int) error {
	if err := c.copy(c.Resize(blocks, c.tables())); err != nil {
		return err
	}
	if err := c.store.Resize(blocks); err != nil {
		return err
	}
	c.options.Budget.Return(c.bytes(c.charged - blocks))
	c.charged, c.oversized = blocks, 0
	return nil
}

func (c *cache) copy(copies []kv.Copy) error {
	if len(copies) == 0 {
		return nil
	}
	return c.store.Copy(copies)
}

// trim shrinks a cache that has long been too large. Short of that, it keeps the
// blocks that only a past peak needed from staying resident.
func (c *cache) trim() error {
	c.steps++
	if store, ok := c.store.(Discarder); ok && c.steps%discardAfter == 0 {
		store.Discard(c.Cool())
	}
	fitting := max(roomy(c.Held()+c.Kept()+1), c.steady())
	if c.oversized++; c.Capacity() < 2*fitting {
		c.oversized = 0
	}
	if c.oversized < shrinkAfter {
		return nil
	}
	return c.resize(fitting)
}

// shrink gives back every free block.
func (c *cache) shrink() error { return c.resize(c.Held() + c.Kept()) }

// idle is the capacity to keep while nothing runs.
func (c *cache) idle() int { return max(c.Held()+c.Kept(), min(c.steady(), c.Capacity())) }

func (c *cache) rest() error { return c.resize(c.idle()) }

// reset frees the whole cache. No table of it may be used again.
func (c *cache) reset() {
	if c.charged > 0 {
		_ = c.store.Resize(0) // It is empty after an error too.
	}
	c.options.Budget.Return(c.bytes(c.charged))
	*c = *newCache(c.store, c.options, c.tables)
}

// caches are a model's blocks, and then its states if it has any.
type caches []*cache

func (all caches) each(do func(*cache) error) error {
	for _, c := range all {
		if err := do(c); err != nil {
			return err
		}
	}
	return nil
}

func (all caches) trim() error   { return all.each((*cache).trim) }
func (all caches) shrink() error { return all.each((*cache).shrink) }
func (all caches) rest() error   { return all.each((*cache).rest) }

func (all caches) forget() {
	for _, c := range all {
		c.Forget()
	}
}

func (all caches) reset() {
	for _, c := range all {
		c.reset()
	}
}

// bytes is the size of the blocks that count gives for each.
func (all caches) bytes(count func(*cache) int) (bytes int64) {
	for _, c := range all {
		bytes += c.bytes(count(c))
	}
	return bytes
}

func (b *batch) tables() (all []*kv.Table) {
	for _, s := range b.running {
		all = append(all, &s.source)
		for i := range s.tables {
			all = append(all, &s.tables[i])
		}
	}
	return all
}
