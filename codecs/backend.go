package codecs

import (
	"context"
	"encoding/json"

	v2 "github.com/ortserve/ortserve/v2"
)

// Backend is what an API other than V2 needs of a server.
type Backend interface {
	// ServerReady is [v2.Service]'s.
	ServerReady(ctx context.Context) (bool, error)
	// TextModels lists the text models that are serving, by name.
	TextModels() []TextInfo
	// UseTextModel keeps a model open while use runs, so write the whole reply
	// there. The model must do one of tasks, unless that is empty. With no name
	// it is the default model if that fits, or else the only one that does.
	UseTextModel(name string, tasks []string, use func(TextModel) error) error
}

// TextModel is a loaded model that reads text. Every API reaches it through
// Respond, V2 by way of [Infer], so a wrapper around it applies to all of them.
type TextModel interface {
	TextInfo() TextInfo
	// Respond validates a request, applies the defaults and runs it. Unless emit
	// is nil, a model that generates passes it every chunk, on the calling
	// goroutine, with the result as far as it is known: its Options, Prompts,
	// Ignored and Warnings. emit's first error ends the call.
	Respond(ctx context.Context, req *Request, emit func(*Result, Chunk) error) (*Result, error)
	// Tokenize splits a text as Respond would, but never truncates it.
	Tokenize(text string, addSpecialTokens bool) ([]TokenSpan, error)
}

// TextInfo describes a [TextModel].
type TextInfo struct {
	// Name and Device are filled in by the [Backend].
	Name   string
	Device string
	// Source is the Hub id or the path, as the user wrote it.
	Source string
	Task   string
	// HasHandler says that code sees each request first, so it may have no inputs.
	HasHandler bool
	// Limits has no zero field.
	Limits Limits
	// MaxInputTokens bounds one text, and MaxTotalTokens a text and what is
	// generated from it.
	MaxInputTokens int
	MaxTotalTokens int
	// MaxConcurrent is how many sequences may run or wait.
	MaxConcurrent int
}

// TokenSpan is a token and the bytes of the text that it covers. A token that
// the tokenizer added covers none, and has its own spelling for Text.
type TokenSpan struct {
	ID         int32
	Text       string
	Start, End int
	Special    bool
}

// Request is a call as its caller wrote it: nothing has been checked, and no
// default applied. Every value is of a type that [v2.Parameters] holds. To
// change one, copy it whole, since it also remembers where its parts came from.
type Request struct {
	// Inputs are strings. A task that reads pairs also takes lists of two, and
	// objects such as {"question", "context"} and {"query", "texts"}.
	Inputs []any
	// Lone says that the caller sent one input rather than a list of one. Some
	// pipelines then return one level of nesting fewer.
	Lone bool
	// Messages is a chat, in place of Inputs.
	Messages []any
	// Parameters go by the allowlist's names. Others are reported as ignored.
	Parameters v2.Parameters
	// Fields are the members of the body that its API does not define. A handler
	// may take them; any that are left are reported as ignored.
	Fields v2.Parameters
	// Body is the whole body of POST /, for a model of [TaskCustom].
	Body json.RawMessage

	// Defaults are the API's own. They replace the built-in ones, and yield to
	// generation_config.json and the model's settings. Those that the model's
	// task does not have are skipped.
	Defaults v2.Parameters
	// SkipModelDefaults takes from generation_config.json only the tokens that
	// end a text, must start it or may never appear.
	SkipModelDefaults bool

	// sent has each entry of Parameters as it came, in all its places.
	sent map[string][]argument
	// report has what reading the request found.
	report report
	// wantsTokens is set when V2's details output is selected.
	wantsTokens bool
}

// Embedding is one text's vector.
type Embedding struct {
	Vector       []float32
	PromptTokens int
}

// Result is the answer to a [Request].
type Result struct {
	// Options are what a generation ran with. Seed matters under DoSample.
	Options GenerateOptions
	// Prompts are the texts that were continued.
	Prompts []string
	// Generations has Options.NumReturnSequences for each input, in order.
	Generations []Generation
	// RunnersUp has, for each input, the sequences that best_of passed over.
	RunnersUp [][]Generation
	// Embeddings has one for each input of [TaskSentenceEmbeddings].
	Embeddings []Embedding

	// Value, unless nil, is a handler's reply. It is the body on POST / and
	// TEI's routes, and "output" on V2. Other routes go on reading the fields
	// above, which [Result.SetValue] keeps in step with it.
	Value json.RawMessage

	// Ignored names the keys that had no effect. Warnings explains those, and
	// whatever else the caller should know.
	Ignored  []string
	Warnings []string

	task     string
	encoding *Encoding
	chat     *chatCall
}
