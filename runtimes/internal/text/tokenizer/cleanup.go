package tokenizer

import "strings"

// cleanUpRules apply in order, each to the result of the one before.
var cleanUpRules = [...]struct{ old, new string }{
	{" .", "."}, {" ?", "?"}, {" !", "!"}, {" ,", ","}, {" ' ", "'"},
	{" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"},
}

// CleanUpSpaces removes the space before punctuation and English contractions,
// as transformers' clean_up_tokenization does.
func CleanUpSpaces(text string) string {
	for _, rule := range cleanUpRules {
		text = strings.ReplaceAll(text, rule.old, rule.new)
	}
	return text
}

// SpaceCleaner is CleanUpSpaces for text that arrives in pieces. The zero value
// is ready to use.
type SpaceCleaner struct {
	held [len(cleanUpRules)]string // per rule, a tail that may yet become a match
}

// Push takes the next piece and returns the text that can no longer change.
func (c *SpaceCleaner) Push(text string) string {
	for i, rule := range cleanUpRules {
		text, c.held[i] = replaceSettled(c.held[i]+text, rule.old, rule.new)
	}
	return text
}

// Flush returns what Push held back, and resets the cleaner.
func (c *SpaceCleaner) Flush() string {
	var text string
	for i, rule := range cleanUpRules {
		text = strings.ReplaceAll(c.held[i]+text, rule.old, rule.new)
		c.held[i] = ""
	}
	return text
}

// replaceSettled replaces old in text, and holds back a tail that more text
// could turn into another match.
func replaceSettled(text, old, replacement string) (settled, held string) {
	unmatched := text
	for {
		_, after, found := strings.Cut(unmatched, old)
		if !found {
			break
		}
		unmatched = after
	}
	for n := min(len(old)-1, len(unmatched)); n > 0; n-- {
		if strings.HasSuffix(unmatched, old[:n]) {
			text, held = text[:len(text)-n], old[:n]
			break
		}
	}
	return strings.ReplaceAll(text, old, replacement), held
}
