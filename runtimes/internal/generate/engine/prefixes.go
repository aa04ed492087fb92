package engine

import "slices"

// PrefixSaver is a Model that can keep the start of a slot for later sequences.
type PrefixSaver interface {
	SavePrefix(slot, tokens int) (Prefix, error)
}

// Prefix is a saved start of a slot.
type Prefix interface {
	// Restore copies its first tokens into a slot.
	Restore(slot, tokens int) error
	Free()
}

// Owner keeps prompts apart, since the time that reuse saves would tell one
// caller what another has sent.
type Owner struct{ Caller, Salt string }

const (
	// minSaved is how much a prompt must add to what is kept, to be worth a copy.
	minSaved = 64
	// minRestored is how much must match, to save more time than it costs.
	minRestored = 16
)

// prefixes keeps the latest prompts, so that one which starts as another did, as
// with a system prompt or a chat's earlier turns, is not read again.
type prefixes struct {
	// saver is nil when nothing is kept.
	saver   PrefixSaver
	options Options
	// entries go from the one used longest ago.
	entries []savedPrompt
	tokens  int
}

type savedPrompt struct {
	Prefix
	owner  Owner
	tokens []int32
}

func sharedStart(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func (p *prefixes) longestMatch(owner Owner, tokens []int32) (entry, shared int) {
	for i, saved := range p.entries {
		if saved.owner != owner {
			continue
		}
		if n := sharedStart(saved.tokens, tokens); n >= shared {
			entry, shared = i, n
		}
	}
	return entry, shared
}

// restore fills a slot with as many of tokens as are kept, and says how many.
func (p *prefixes) restore(owner Owner, slot int, tokens []int32) (int, error) {
	i, shared := p.longestMatch(owner, tokens)
	if shared < minRestored {
		return 0, nil
	}
	used := p.entries[i]
	p.entries = append(slices.Delete(p.entries, i, i+1), used)
	return shared, used.Restore(slot, shared)
}

// save keeps a slot's prompt, or its start, if there is memory to spare.
func (p *prefixes) save(owner Owner, slot int, prompt []int32) {
	prompt = prompt[:min(len(prompt), p.options.PrefixTokens)]
	i, shared := p.longestMatch(owner, prompt)
	if p.saver == nil || len(prompt)-shared < minSaved {
		return
	}
	if shared > 0 && len(p.entries[i].tokens)-shared < minRestored {
		p.drop(i)
	}
	for p.tokens+len(prompt) > p.options.PrefixTokens {
		p.drop(0)
	}
	if !p.options.Budget.Borrow(p.bytes(len(prompt))) {
		return
	}
	paidFor := p.tokens + len(prompt)
	defer func() { p.options.Budget.Return(p.bytes(paidFor - p.tokens)) }()
	if saved, err := p.saver.SavePrefix(slot, len(prompt)); err == nil {
		p.entries, p.tokens = append(p.entries, savedPrompt{saved, owner, slices.Clone(prompt)}), paidFor
	}
}

func (p *prefixes) bytes(tokens int) int64 { return int64(tokens) * p.options.TokenBytes }

func (p *prefixes) drop(i int) {
	p.entries[i].Free()
	p.tokens -= len(p.entries[i].tokens)
	p.options.Budget.Return(p.bytes(len(p.entries[i].tokens)))
	p.entries = slices.Delete(p.entries, i, i+1)
}

// dropOldest reports whether there was anything to drop.
func (p *prefixes) dropOldest() bool {
	if len(p.entries) == 0 {
		return false
	}
	p.drop(0)
	return true
}

func (p *prefixes) clear() {
	for len(p.entries) > 0 {
		p.drop(0)
	}
}
