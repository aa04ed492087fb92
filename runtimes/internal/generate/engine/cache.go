package engine

import "github.com/ortserve/ortserve/runtimes/internal/generate/kv"

const (
	// The cache shrinks after so many steps in a row that half of it would have held with ease.
	shrinkAfter = 64
	// A block that stays free for so many steps gives up its memory. Sooner, its
	// next user would often pay to have the pages back.
	discardAfter = 8
)

// Discarder is a [Model] whose blocks take memory only once they are written to.
type Discarder interface {
	// Discard gives back the memory of free blocks, which are in order. They may be used again.
	Discard(blocks []int32)
}

// cache sizes the model's KV cache by what is running, not by what requests
// might reach, and charges it to the budget.
type cache struct {
	*kv.Pool
	model     Model
	options   Options
	charged   int
	oversized int
	steps     int
}

func newCache(model Model, options Options) *cache {
	return &cache{Pool: kv.NewPool(options.BlockSize, options.PrefixTokens/options.BlockSize), model: model, options: options}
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
				return true, c.resize(grown, nil)
			}
		}
	}
	return false, nil
}

// resize leaves the cache fit only to be reset, if it fails.
func (c *cache) resize(blocks int, tables []*kv.Table) error {
	if err := c.copy(c.Resize(blocks, tables)); err != nil {
		return err
	}
	if err := c.model.Resize(blocks); err != nil {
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
	return c.model.Copy(copies)
}

// trim shrinks a cache that has long been too large. Short of that, it keeps the
// blocks that only a past peak needed from staying resident.
func (b *batch) trim() error {
	c := b.cache
	c.steps++
	if model, ok := c.model.(Discarder); ok && c.steps%discardAfter == 0 {
		model.Discard(c.Cool())
	}
	fitting := max(roomy(c.Held()+c.Kept()+1), c.steady())
	if c.oversized++; c.Capacity() < 2*fitting {
		c.oversized = 0
	}
	if c.oversized < shrinkAfter {
		return nil
	}
	return c.resize(fitting, b.tables())
}

// shrink gives back every free block.
func (b *batch) shrink() error { return b.cache.resize(b.cache.Held()+b.cache.Kept(), b.tables()) }

// idle is the capacity to keep while nothing runs.
func (c *cache) idle() int { return max(c.Held()+c.Kept(), min(c.steady(), c.Capacity())) }

func (b *batch) rest() error { return b.cache.resize(b.cache.idle(), b.tables()) }

func (b *batch) tables() (all []*kv.Table) {
	for _, s := range b.running {
		all = append(all, &s.source)
		for i := range s.tables {
			all = append(all, &s.tables[i])
		}
	}
	return all
}

// reset frees the whole cache. No table of it may be used again.
func (c *cache) reset() {
	if c.charged > 0 {
		_ = c.model.Resize(0) // It is empty after an error too.
	}
	c.options.Budget.Return(c.bytes(c.charged))
	*c = *newCache(c.model, c.options)
}
