package engine

// CacheSize is a KV cache's layout: so many slots, each of so many tokens and,
// for an encoder-decoder, so many more of source.
type CacheSize struct{ Slots, Tokens, Source int }

func (s CacheSize) holds(need CacheSize) bool {
	return s.Slots >= need.Slots && s.Tokens >= need.Tokens && s.Source >= need.Source
}

const (
	// tokenStep is the unit in which slots grow.
	tokenStep = 64
	// The cache shrinks after shrinkAfter fits in a row that a shrinkFactor-th
	// of it would have held.
	shrinkAfter  = 64
	shrinkFactor = 3
)

// cache sizes the model's KV cache by what is running, not by what requests
// might reach, and charges it to the budget.
type cache struct {
	model     Model
	options   Options
	size      CacheSize
	oversized int
}

func (c *cache) bytes(size CacheSize) int64 {
	return int64(size.Slots) * int64(size.Tokens+size.Source) * c.options.TokenBytes
}

// fit makes the cache hold need, and reports false if the budget cannot pay.
// If it must grow, it makes room for the coming slots too. After an error the
// cache is empty.
func (c *cache) fit(need CacheSize, comingSlots int, live []int) (bool, error) {
	roomy := c.options.rounded(CacheSize{max(need.Slots*3/2, need.Slots+comingSlots), need.Tokens * 3 / 2, need.Source * 3 / 2})
	if c.size.holds(need) {
		if c.oversized++; c.bytes(c.size) < shrinkFactor*c.bytes(roomy) {
			c.oversized = 0
		}
		if c.oversized < shrinkAfter {
			return true, nil
		}
		return c.resize(roomy, live)
	}
	// Growing only the dimension that is short keeps resizes rare.
	grown := c.size
	if need.Slots > grown.Slots {
		grown.Slots = roomy.Slots
	}
	if need.Tokens > grown.Tokens {
		grown.Tokens = roomy.Tokens
	}
	if need.Source > grown.Source {
		grown.Source = roomy.Source
	}
	for _, size := range []CacheSize{grown, roomy, c.options.rounded(need)} {
		if paid, err := c.resize(size, live); paid || err != nil {
			return paid, err
		}
	}
	return false, nil
}

func (o *Options) rounded(size CacheSize) CacheSize {
	steps := func(tokens int) int { return (tokens + tokenStep - 1) / tokenStep * tokenStep }
	return CacheSize{
		Slots:  min(size.Slots, o.MaxSequences),
		Tokens: min(steps(size.Tokens), o.MaxContext),
		Source: min(steps(size.Source), o.MaxSource),
	}
}

func (c *cache) resize(size CacheSize, live []int) (bool, error) {
	held := max(c.bytes(size), c.bytes(c.size))
	if !c.options.Budget.Borrow(held - c.bytes(c.size)) {
		return false, nil
	}
	defer func() { c.options.Budget.Return(held - c.bytes(c.size)) }()
	err := c.model.Resize(size, live)
	if c.size, c.oversized = size, 0; err != nil {
		c.size = CacheSize{}
	}
	return err == nil, err
}

// release frees the whole cache. Nothing may be running.
func (c *cache) release() {
	if c.size != (CacheSize{}) {
		_, _ = c.resize(CacheSize{}, nil) // It is empty after an error too.
	}
}
