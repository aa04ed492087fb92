package codecs

import "github.com/ortserve/ortserve/v2/jsontree"

// Chat is a validated conversation. A part that was not sent is nil.
type Chat struct {
	// Messages are objects, each with a role and a string for content.
	Messages, Tools, Documents jsontree.Array
	// Variables are the template's own, such as enable_thinking. Of a repeated one, the last counts.
	Variables jsontree.Object

	AddGenerationPrompt  bool
	ContinueFinalMessage bool
}

// AllVariables are the parts and the Variables, by the names that a template reads.
func (c Chat) AllVariables() (all jsontree.Object) {
	for name, part := range map[string]jsontree.Array{"messages": c.Messages, "tools": c.Tools, "documents": c.Documents} {
		if part != nil {
			all = all.With(name, part)
		}
	}
	return append(all, c.Variables...)
}
