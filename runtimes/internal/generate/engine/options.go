package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
)

// Options size an engine.
type Options struct {
	// MaxSequences is how many run at once, each beam counting as one, and
	// MaxQueue is the places in the queue.
	MaxSequences, MaxQueue int
	// MaxContext bounds a prompt and its new tokens together, and MaxSource an
	// encoder-decoder's source.
	MaxContext, MaxSource int
	// ShortContext, unless 0, is the length past which the model reads all of a sequence differently.
	ShortContext int
	// MaxTokens is the most that the cache could ever hold.
	MaxTokens int
	// PrefixTokens is how much of earlier sequences is kept for reuse.
	PrefixTokens int
	// SteadyTokens is a size that the cache takes at once and keeps, unless another model needs
	// the memory. It is for a model to which a resize costs more than that memory is worth.
	SteadyTokens int
	// PrefillTokens is how much prompt one step reads, and so how long running
	// sequences stall for a new one.
	PrefillTokens int
	// DraftTokens is the size up to which drafts fill a step. With 0 there are none.
	DraftTokens int
	// Threads is how many goroutines may pick a step's tokens.
	Threads int
	// The cache is blocks of BlockSize tokens, and a token costs TokenBytes.
	BlockSize  int
	TokenBytes int64
	// StateBytes is what each row of a [Recurrent] model costs, however long it is.
	StateBytes int64
	// Unpaged is for a model that keeps its cache in each [Row]'s State. Its blocks
	// only count memory. It shares no tokens between rows, and cannot take a draft back.
	Unpaged bool
	Budget  *memory.Budget
}

func (o *Options) blocks(tokens int) int { return kv.Blocks(tokens, o.BlockSize) }

func (o *Options) blockBytes() int64 { return int64(o.BlockSize) * o.TokenBytes }

// stateBlocks is what a row's state is charged as.
func (o *Options) stateBlocks() int { return int((o.StateBytes + o.blockBytes() - 1) / o.blockBytes()) }

// StateTokens is how many tokens cost as much as a row's state.
func (o *Options) StateTokens() int { return o.stateBlocks() * o.BlockSize }

// blocksFor is the most that a request holds when each of its rows has so many tokens.
func (o *Options) blocksFor(r *Request, tokens int) int {
	shared := len(r.Prompt) / o.BlockSize
	if o.Unpaged {
		shared = 0
	}
	return o.blocks(len(r.Source)) + shared + r.width()*(o.blocks(tokens)-shared+o.stateBlocks())
}

// CanHold reports whether a request could run to its end with the engine to itself.
func (o *Options) CanHold(r *Request) bool {
	tokens := len(r.Prompt) + r.Sampling.MaxNewTokens
	if len(r.Prompt) == 0 || r.Sampling.MaxNewTokens < 1 && !r.onlyScores() || tokens > o.MaxContext || len(r.Source) > o.MaxSource {
		return false
	}
	return r.width() <= o.MaxSequences && o.blocksFor(r, tokens)*o.BlockSize <= o.MaxTokens
}

// ContextTokens is the cache that the longest request takes, in whole blocks.
func (o *Options) ContextTokens() int {
	return (o.blocks(o.MaxContext) + o.blocks(o.MaxSource) + o.stateBlocks()) * o.BlockSize
}

// CacheBytes is the most that so many sequences of the longest kind hold, with the prompts that are kept.
func (o *Options) CacheBytes(sequences int) int64 {
	blocks := sequences * o.blocks(o.ContextTokens())
	if o.MaxSource == 0 && !o.Unpaged {
		blocks += o.PrefixTokens / o.BlockSize
	}
	if o.PrefixTokens > 0 {
		blocks += o.snapshots() * o.stateBlocks()
	}
	return int64(blocks) * o.blockBytes()
}

// Affordable is the options with the lengths that memory holds now, which models
// that loaded later may have shortened. A MaxContext of 0 says that nothing fits.
func (o *Options) Affordable() Options {
	now, blocks := *o, min(o.MaxTokens/o.BlockSize, int(o.Budget.Ceiling()/o.blockBytes()))
	if now.MaxTokens = blocks * o.BlockSize; o.ContextTokens() > now.MaxTokens {
		now.MaxSource = min(o.MaxSource, max(blocks/2, blocks-o.blocks(o.MaxContext), 1)*o.BlockSize)
		now.MaxContext = min(o.MaxContext, max(blocks-o.blocks(now.MaxSource)-o.stateBlocks(), 0)*o.BlockSize)
	}
	return now
}

// FillsMemory reports whether it is memory that keeps the lengths from being longer.
func (o *Options) FillsMemory() bool { return o.ContextTokens()+o.BlockSize > o.MaxTokens }
