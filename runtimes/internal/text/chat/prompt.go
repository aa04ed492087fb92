package chat

import "github.com/ortserve/ortserve/runtimes/internal/text/tokenizer"

// Prompt is a rendered chat.
type Prompt struct {
	// Text has its own special tokens.
	Text  string
	Calls CallFormat
	// OpensReasoning says that Text ends inside the model's reasoning.
	OpensReasoning bool
	// Literals, in order, are bytes of Text that the template, the system and the
	// assistant did not write. A control token that touches one is read as text.
	Literals []tokenizer.Span
}

// CallFormat is how a model writes a call: Marker, Before, its JSON, After.
type CallFormat struct {
	// Marker may be a special token. With no After, a call ends the reply.
	Marker, Before, After string
	// Unmarked says that the model may start the JSON with no marker.
	Unmarked bool
	// ArgumentsKey is "arguments" when empty.
	ArgumentsKey string
}
