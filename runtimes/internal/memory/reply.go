package memory

// TextCopies is how often a reply's text is in memory at once: as it was made,
// in each output that has it, and in the growing buffers of its JSON.
const TextCopies = 6

// tokenBytes is what one token's details take on the dearest API.
const tokenBytes = 384

// TokensCost is the memory that so many tokens or rivals take in a reply's
// details, beside their texts, for v2.ChargeReply.
func TokensCost(count int) int64 { return tokenBytes * int64(count) }

// TextCost is the memory that one occurrence of text in a reply takes, for v2.ChargeReply.
func TextCost(text string) int64 {
	size := int64(len(text))
	for i := range len(text) {
		// JSON escapes these, and V2 escapes them again.
		switch c := text[i]; {
		case c == '"' || c == '\\' || c == '\n' || c == '\t':
			size += 2
		case c < ' ' || c == '<' || c == '>' || c == '&':
			size += 5
		}
	}
	return TextCopies * size
}
