package tokenizer

// Join is Decode for tokens that are spelled out, and need not be in the
// vocabulary. It is transformers' convert_tokens_to_string.
func (t *Tokenizer) Join(tokens []string) string {
	s := t.newStream(false)
	for _, token := range tokens {
		s.first.write(token)
	}
	return s.Flush()
}
