package codecs

// Delta is one piece of a chat's reply.
type Delta struct {
	Kind DeltaKind
	Text string
	// Call counts from 0 the calls of a reply, for a name or arguments.
	Call int
}

// DeltaKind says what a [Delta]'s text is a piece of.
type DeltaKind uint8

// A call's name comes whole and once, before the pieces of its arguments, which are JSON.
const (
	DeltaContent DeltaKind = iota
	DeltaReasoning
	DeltaCallName
	DeltaCallArguments
)

// Parser takes one sequence's text apart, wherever its pieces are cut. It runs
// after the hooks, so that what they remove is gone from a call's arguments too.
type Parser interface {
	// Parse may hold text back until the next piece, unless this is the last.
	Parse(piece string, isLast bool) []Delta
}

// ParseOptions are what only the caller's API knows of a reply.
type ParseOptions struct {
	// Calls says that the caller offered tools. Otherwise a call is content.
	Calls bool
	// Hooked says that a handler may have removed the reasoning that the prompt opened.
	Hooked bool
}
