package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/plan"
)

// Owner keeps prompts apart, since the time that reuse saves would tell one
// caller what another has sent.
type Owner struct {
	Caller, Salt string
	// IsStep keeps what an ensemble wrote from its caller's guesses.
	IsStep bool
}

// reading keeps apart the blocks that the same tokens fill differently: under
// different adapters or loads of one, and in a short sequence and a long one.
type reading struct {
	owner   any
	adapter *Adapter
	isLong  bool
}

// sharesPrefixes is false with a source, since a decoder's tokens would mean nothing under another.
func (b *batch) sharesPrefixes(s *sequence) bool { return !b.options.Unpaged && s.Source == nil }

func (b *batch) text(s *sequence, tokens []int32) kv.Text {
	switch {
	case !b.sharesPrefixes(s):
		return kv.Text{}
	case b.options.PrefixTokens == 0: // Only one call's sequences share, then.
		return kv.Text{Owner: reading{owner: s.job, isLong: b.isLong(s)}, Tokens: tokens}
	default:
		return kv.Text{Owner: reading{s.Owner, s.Adapter, b.isLong(s)}, Tokens: tokens}
	}
}

// reusable leaves out the tokens whose logits are needed.
func (b *batch) reusable(s *sequence) kv.Text {
	tokens := s.tokens
	if tokens == nil {
		tokens = s.Prompt
	}
	if s.scoresPrompt() {
		return b.text(s, tokens[:len(s.promptLogprobs)])
	}
	return b.text(s, tokens[:len(tokens)-1])
}

// skipKnown takes a sequence past what others have computed of its tokens.
func (b *batch) skipKnown(s *sequence) error {
	if b.states != nil {
		return b.restore(s)
	}
	b.reuse(s, b.reusable(s))
	return nil
}

func (b *batch) reuse(s *sequence, text kv.Text) {
	if reused := b.cache.Reuse(&s.tables[0], text); reused > s.cached {
		b.counts.ReusedTokens += uint64(reused - s.cached)
		if s.outgrew == 0 { // Afterwards it finds its own blocks.
			s.reused += reused - s.cached
		}
		s.cached = reused
	}
}

// catchUp skips what others have read of each prompt since the last step.
func (b *batch) catchUp() error {
	for _, s := range b.running {
		if s.cached+1 >= len(s.tokens) {
			continue
		}
		if err := b.skipKnown(s); err != nil {
			return err
		}
	}
	return nil
}

// markFollowers has prompts that start alike wait for the oldest to read that part.
func (b *batch) markFollowers(running []plan.Sequence) {
	if b.states != nil {
		b.planSnapshots(running)
		return
	}
	coming := map[kv.Next]bool{}
	for i, s := range b.running {
		if running[i].Unread == 1 {
			continue
		}
		if next, isFull := b.cache.Next(s.tables[0], b.reusable(s)); isFull {
			running[i].Follows, coming[next] = coming[next], true
		}
	}
}

// publish offers what a sequence has computed to those that start as it does.
func (b *batch) publish(s *sequence) {
	computed := min(s.cached, len(s.tokens))
	if s.Private {
		computed = min(computed, len(s.Prompt))
	}
	b.cache.Publish(&s.tables[0], b.text(s, s.tokens[:computed]))
}
