package codecs

import (
	"encoding/json"

	v2 "github.com/ortserve/ortserve/v2"
)

// Request is a call as its caller wrote it: nothing has been checked, and no
// default applied. Every value is of a type that [v2.Parameters] holds, but
// for a parameter whose keys must keep their order, which may be a jsontree value.
type Request struct {
	// Inputs has one part for each text that the model is to read.
	Inputs []Part
	// Lone says that the caller sent one input rather than a list of one. Some
	// pipelines then return one level of nesting fewer.
	Lone bool
	// Messages is a chat, in place of Inputs.
	Messages []any
	// Parameters go by the allowlist's names. Others are refused, or reported as ignored.
	Parameters v2.Parameters
	// Sent, unless nil, has each entry of Parameters as it came, in all its places.
	Sent map[string][]Argument
	// Fields are the members of the body that its API does not define. A handler
	// may take them; any that are left are refused, or reported as ignored.
	Fields v2.Parameters
	// Strays are keys in a place where neither a model nor a handler reads them.
	Strays []Argument
	// Body is the whole body of POST /, for a model of [TaskCustom].
	Body json.RawMessage

	// Defaults are the API's own. They replace the built-in ones, and yield to
	// generation_config.json and the model's settings. Those that the model's
	// task does not have are skipped.
	Defaults v2.Parameters
	// SkipModelDefaults takes from generation_config.json only the tokens that
	// end a text, must start it or may never appear.
	SkipModelDefaults bool
	// EchoOnly asks for the prompt and its details, and for no new tokens.
	EchoOnly bool
	// PromptOnly asks a model that generates for each prompt's tokens and their
	// count, however long it is. The model does not run.
	PromptOnly bool
	// LengthYields has the requested length end at the context, as a default one does.
	LengthYields bool
	// WantsTokens asks for each token's details, whatever the parameters say.
	WantsTokens bool
	// WantsHeads asks a model that classifies or fills masks for [Result.Heads],
	// in place of its pipeline's output.
	WantsHeads bool
	// ValueAlone says that a handler's value, if there is one, is the whole reply.
	ValueAlone bool
	// Original, unless nil, is the request before a handler's preprocess. A reply
	// that repeats its inputs shows those.
	Original *Request
	// Hooked says that the request and its reply pass through a handler's hooks.
	Hooked bool

	// Names are the API's words, for messages.
	Names Names
}

// Argument is a key and its value as a caller sent them.
type Argument struct {
	Name  string
	Value any
	// Place says where it was found, for messages.
	Place string
}

// Part is one input: a [Text], [TokenIDs], a [Pair], a [File] or [JSON].
type Part interface{ isPart() }

// Text is a prompt, or a text for an encoder.
type Text string

// TokenIDs is a text that the caller has tokenized. A handler could not read
// it, so it is not for a model that has one.
type TokenIDs []int32

// Pair is two texts that a model reads together, or one if Second is empty. A
// question, a query or a source sentence comes first.
type Pair struct{ First, Second string }

// JSON is an input whose meaning depends on the model: a handler gets it as it
// was sent, and a task that reads pairs takes {"question", "context"} and the like.
type JSON struct{ Value any }

func (Text) isPart()     {}
func (TokenIDs) isPart() {}
func (Pair) isPart()     {}
func (JSON) isPart()     {}

// PartsOf makes a part of each JSON value.
func PartsOf(values ...any) []Part {
	if values == nil {
		return nil
	}
	parts := make([]Part, len(values))
	for i, value := range values {
		if text, isText := value.(string); isText {
			parts[i] = Text(text)
		} else {
			parts[i] = JSON{value}
		}
	}
	return parts
}
