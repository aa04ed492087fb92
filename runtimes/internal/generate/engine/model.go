package engine

import "github.com/ortserve/ortserve/runtimes/internal/generate/kv"

// Model runs a decoder over a KV cache of blocks. Only the engine's goroutine calls it.
type Model interface {
	// Resize keeps the blocks that remain. After an error the cache has none.
	Resize(blocks int) error
	// Copy copies whole blocks.
	Copy(copies []kv.Copy) error
	// Encode reads an encoder-decoder's Source into its SourceBlocks.
	Encode(row *Row) error
	// Run reads every row's tokens into the cache, and returns the wanted logits,
	// row after row. They stay valid until the next call, and may be overwritten.
	// After an error, the same rows may be run again.
	Run(rows []Row) ([]float32, error)
}

// Row is one sequence's, or one beam's, part of a step.
type Row struct {
	// Tokens follow the Past ones, which are in the cache.
	Tokens []int32
	Past   int
	// Blocks have room for both. Rows share only blocks that they do not write,
	// and past a row's tokens a block may hold anything.
	Blocks []int32
	// Wanted is how many of the last tokens give logits. It may be 0.
	Wanted int
	// Source is an encoder-decoder's. Its blocks are of the same cache.
	Source, SourceBlocks []int32
	// State is what an unpaged model left in the row that this one continues. The
	// model replaces it, and never changes it, since beams share it.
	State any
}
