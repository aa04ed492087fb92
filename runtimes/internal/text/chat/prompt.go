package chat

import (
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
	"github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"
)

// Prompt is a rendered chat.
type Prompt struct {
	// Text has its own special tokens.
	Text string
	// Format is the reply's.
	Format parse.Format
	// OpensReasoning says that Text ends inside the model's reasoning, and
	// MayReason that it does or that the model may start some.
	OpensReasoning, MayReason bool
	// Literals, in order, are bytes of Text that the template, the system and the
	// assistant did not write. A control token that touches one is read as text.
	Literals []tokenizer.Span
}
