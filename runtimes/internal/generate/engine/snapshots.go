package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/plan"
)

// A recurrent model can reuse blocks only up to one at whose end its state was copied. Such a
// snapshot is a kept slot, which that block finds. It is taken where another prompt is likely
// to go on from: near a prompt's end, and where two prompts part.

const (
	// leastSnapshots serve a shared start and a few conversations.
	leastSnapshots = 4
	// templateTail is how much of a prompt's end a chat template may write otherwise in the next turn.
	templateTail = 8
)

// snapshots is how many are kept. They may take as much memory as the kept blocks.
func (o *Options) snapshots() int {
	if o.StateBytes == 0 {
		return 0
	}
	return max(o.PrefixTokens/o.StateTokens(), leastSnapshots)
}

var oneToken = []int32{0}

func snapshotKey(end kv.End) kv.Text { return kv.Text{Owner: end, Tokens: oneToken} }

// lastSnapshot is the furthest that a sequence could go on from, and after how many tokens. That is 0 for none.
func (b *batch) lastSnapshot(s *sequence) (key kv.Text, position int) {
	for tokens, end := range b.cache.Ends(b.reusable(s)) {
		if found, _ := b.states.Match(snapshotKey(end)); found > 0 {
			key, position = snapshotKey(end), tokens
		}
	}
	return key, position
}

// restore takes a sequence on to its last snapshot, if that is ahead of it.
func (b *batch) restore(s *sequence) error {
	key, position := b.lastSnapshot(s)
	if position <= s.cached {
		return nil
	}
	var snapshot kv.Table
	b.states.Reuse(&snapshot, key)
	defer b.states.Release(&snapshot)
	b.reuse(s, b.text(s, s.tokens[:position]))
	return b.states.copy([]kv.Copy{{To: s.stateSlot(0), From: snapshot.Blocks[0]}})
}

// planSnapshots sets where each prompt next pauses for one. A prompt that starts
// as an older one does waits for that one's snapshot, unless it is too late.
func (b *batch) planSnapshots(running []plan.Sequence) {
	var leaders []*sequence
	for i, s := range b.running {
		if s.step.pause = 0; running[i].Unread <= 1 {
			continue
		}
		text := b.reusable(s)
		for _, leader := range leaders {
			if shared := b.cache.Shared(text, b.reusable(leader)); shared > max(s.cached, leader.cached) {
				running[i].Follows = true
				leader.pauseAt(shared)
				break
			}
		}
		if running[i].Follows {
			continue
		}
		leaders = append(leaders, s)
		// A conversation also parts from its last turn, where a snapshot would add little and push another out.
		if known, _ := b.cache.Match(text); known >= 2*s.reused {
			s.pauseAt(known)
		}
		kept := min(min(len(text.Tokens), len(s.Prompt))-templateTail, b.options.PrefixTokens)
		s.pauseAt(kept / b.options.BlockSize * b.options.BlockSize)
	}
}

func (s *sequence) pauseAt(position int) {
	if position > s.cached && (s.step.pause == 0 || position < s.step.pause) {
		s.step.pause = position
	}
}

// takeSnapshots copies the state of each sequence that has reached its pause, if there is memory to spare.
func (b *batch) takeSnapshots() error {
	if b.states == nil {
		return nil
	}
	if len(b.running) == 0 && b.options.PrefixTokens == 0 { // No block leads to them any more.
		b.states.Forget()
	}
	for _, s := range b.running {
		if s.step.pause == 0 || s.step.pause != s.cached {
			continue
		}
		s.step.pause = 0
		end, isPublished := b.cache.EndOf(s.tables[0], s.cached)
		if !isPublished {
			continue
		}
		if fits, err := b.states.makeRoom(1); err != nil {
			return err
		} else if !fits {
			continue
		}
		snapshot := b.states.Fork(s.slots[0])
		if err := b.states.copy(b.states.Extend(&snapshot, 0, 1, nil)); err != nil {
			return err
		}
		b.states.Publish(&snapshot, snapshotKey(end))
		b.states.Release(&snapshot)
	}
	return nil
}
