package engine

import (
	"github.com/ortserve/ortserve/runtimes/internal/generate/kv"
	"github.com/ortserve/ortserve/runtimes/internal/generate/sample"
)

// Store is the memory of a cache's blocks.
type Store interface {
	// Resize keeps the blocks that remain. After an error the cache has none.
	Resize(blocks int) error
	// Copy copies whole blocks.
	Copy(copies []kv.Copy) error
}

// Model runs a decoder over a KV cache of blocks. Only the engine's goroutine calls it.
type Model interface {
	Store
	// Encode reads an encoder-decoder's Source into its SourceBlocks.
	Encode(row *Row) error
	// Run reads every row's tokens into the cache, and returns the wanted logits,
	// row after row. They stay valid until the next call, and may be overwritten.
	// After an error, the same rows may be run again.
	Run(rows []Row) ([]float32, error)
}

// Recurrent is a [Model] whose options have StateBytes. Each row then has a state, which a run
// starts afresh if the row has no past, and updates in place. A failed run spoils its rows' states.
type Recurrent interface {
	// States has a block for each slot.
	States() Store
}

// Accelerator is a paged [Model] on a device that works while the host does, and keeps the
// logits until they are asked for. The engine's goroutine stays on one OS thread for it.
type Accelerator interface {
	Model
	// RunBeside is Run, and calls meanwhile while the device is busy.
	RunBeside(rows []Row, meanwhile func()) (Outcome, error)
	// Logits fetches those of some of the last run's wanted tokens. Any number
	// of goroutines may call it at once, each for tokens of its own.
	Logits(first, count int) ([]float32, error)
}

// Outcome is what an accelerator tells of a run unasked. It is valid until the next one.
type Outcome struct {
	Vocabulary int
	// Shortlists, unless nil, has one for each wanted token.
	Shortlists []sample.Shortlist
	// Replayed says that the run was one launch of a captured graph.
	Replayed bool
}

// Row is one sequence's, or one beam's, part of a step.
type Row struct {
	// Tokens follow the Past ones, which are in the cache.
	Tokens []int32
	Past   int
	// Blocks have room for both. Rows share only blocks that they do not write,
	// and past a row's tokens a block may hold anything.
	Blocks []int32
	// StateSlot has a [Recurrent] model's state after the Past tokens. No two rows share one.
	StateSlot int32
	// Wanted is how many of the last tokens give logits. It may be 0.
	Wanted int
	// Long says that the sequence passes [Options.ShortContext]. A row that passes it too need not.
	Long bool
	// Adapter is nil for the model as it is.
	Adapter *Adapter
	// Source is an encoder-decoder's. Its blocks are of the same cache.
	Source, SourceBlocks []int32
	// Features are the request's. Only Encode is given them.
	Features []float32
	// State is what an unpaged model left in the row that this one continues. The
	// model replaces it, and never changes it, since beams share it.
	State any
}
