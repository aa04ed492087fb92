package tokenizer

import "slices"

// LowercaseFirst puts a Lowercase normalizer before the others, as
// sentence-transformers does for do_lower_case. Call it before any other use.
func (t *Tokenizer) LowercaseFirst() {
	t.normalizers = slices.Insert(t.normalizers, 0, mapping(appendLowercase))
	t.added.index(t.normalizers)
}
