package engine

import "github.com/ortserve/ortserve/runtimes/internal/generate/kv"

// isLong reports whether a sequence is read as one that passes [Options.ShortContext].
func (b *batch) isLong(s *sequence) bool {
	return s.lengthened || b.options.ShortContext > 0 && len(s.Prompt) > b.options.ShortContext
}

// shortRoom is how many more tokens a sequence may read before its cache stops holding.
func (b *batch) shortRoom(s *sequence) int {
	if b.options.ShortContext == 0 || b.isLong(s) {
		return b.options.MaxContext
	}
	return b.options.ShortContext - s.length()
}

// lengthen has a sequence that has just become long read all of its tokens anew. It keeps its place in the batch.
func (b *batch) lengthen(s *sequence) {
	if b.shortRoom(s) >= 0 || s.gone() {
		return
	}
	s.outgrew = b.options.blocksFor(&s.Request, s.length())
	b.release(s)
	s.tables, s.states = make([]kv.Table, 1), make([]any, 1)
	s.lengthened, s.rereadsPrompt = true, s.beams != nil
	b.counts.SoughtTokens += uint64(len(s.tokens))
}
