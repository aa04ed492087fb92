package tokenizer

// maxSharedBytes bounds the texts whose tokens are kept at one time.
const maxSharedBytes = 4 << 20

// Sharing is t for one goroutine that is about to encode texts, in any pairs. A
// text that is listed several times is tokenized once, and kept until its last use.
func (t *Tokenizer) Sharing(texts []string) *Tokenizer {
	sharing := *t
	sharing.shared = &sharedTexts{tokenizer: t, uses: map[string]int{}, kept: map[string]sequence{}}
	for _, text := range texts {
		sharing.shared.uses[text]++
	}
	return &sharing
}

type sharedTexts struct {
	tokenizer *Tokenizer
	uses      map[string]int
	kept      map[string]sequence
	keptBytes int
}

func (s *sharedTexts) tokenize(text string) sequence {
	tokens, isKept := s.kept[text]
	if !isKept {
		tokens = s.tokenizer.tokenize(text, true)
	}
	left := s.uses[text] - 1
	s.uses[text] = left
	switch {
	case isKept && left <= 0:
		delete(s.kept, text)
		s.keptBytes -= len(text)
	case !isKept && left > 0 && s.keptBytes+len(text) <= maxSharedBytes:
		s.kept[text] = tokens
		s.keptBytes += len(text)
	}
	return tokens
}
