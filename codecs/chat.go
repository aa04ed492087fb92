package codecs

import "encoding/json"

// Chat is a validated conversation. Its parts are JSON text, which keeps the
// order of keys for the template to print. One that was not sent is nil.
type Chat struct {
	// Messages is a list of objects, each with a role and a string for content.
	Messages  json.RawMessage
	Tools     json.RawMessage
	Documents json.RawMessage
	// Variables are the template's own, such as enable_thinking.
	Variables map[string]json.RawMessage

	AddGenerationPrompt  bool
	ContinueFinalMessage bool
}
