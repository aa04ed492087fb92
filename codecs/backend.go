package codecs

import (
	"context"

	v2 "github.com/ortserve/ortserve/v2"
)

// Backend is what an API other than V2 needs of a server.
type Backend interface {
	// ServerReady is [v2.Service]'s.
	ServerReady(ctx context.Context) (bool, error)
	// TextModels lists the newest version of each text model that is serving, by name.
	TextModels() []TextInfo
	// Acquire keeps a model open until release is called, once, after the reply's
	// last byte. The model must do one of tasks, unless that is empty. With no name
	// it is the default model if that fits, or else the only one that does.
	// NAME@VERSION pins a version.
	Acquire(ctx context.Context, name string, tasks []string) (model TextModel, release func(), err error)
}

// Directory is a [Backend] that also has models which read no text.
type Directory interface {
	// ModelNames lists every model that is serving, in order.
	ModelNames() []string
}

// FileBackend is a [Backend] whose models of plain tensors may be [FileReader]s.
type FileBackend interface {
	// AcquireAny is Acquire for any task, and takes such a model too.
	AcquireAny(ctx context.Context, name string) (model TextModel, release func(), err error)
}

// FileReader is a model of plain tensors that may also take files.
type FileReader interface {
	// ForFiles is nil if it takes none. An error says why a model that seems made for them does not.
	ForFiles() (TextModel, error)
}

// AdapterLoader is a [Backend] that loads adapters on request.
type AdapterLoader interface {
	// LoadAdapter serves the adapter at a path or Hub id under a name. Unless it replaces, the name must be free.
	LoadAdapter(ctx context.Context, name, location string, replaces bool) error
	UnloadAdapter(ctx context.Context, name string) error
}

// RouteOptions configure the routes of such an API. The zero value is ready to use.
type RouteOptions struct {
	Limits v2.Limits
	// OnError gets each error that a route answers with. By default,
	// [log/slog] gets the internal ones.
	OnError func(context.Context, error)
	// Version is the server's.
	Version string
}

// TextModel is a loaded model that reads text. Every API reaches it through
// Respond, V2 by way of package tensors, so a wrapper around it applies to all of them.
type TextModel interface {
	TextInfo() TextInfo
	// Respond validates a request, applies the defaults and runs it. Unless emit
	// is nil, a model that generates passes it every chunk, on the calling
	// goroutine, with the result as far as it is known: its Options, Prompts,
	// Ignored and Warnings. emit's first error ends the call.
	Respond(ctx context.Context, req *Request, emit func(*Result, Chunk) error) (*Result, error)
	// Tokenize splits a text as Respond would, but never truncates it.
	Tokenize(ctx context.Context, text string, addSpecialTokens bool) ([]TokenSpan, error)
	// Detokenize gives the text of ids, special tokens included, and each one as the vocabulary spells it.
	Detokenize(ctx context.Context, ids []int32) (text string, spellings []string, err error)
}

// TextInfo describes a [TextModel].
type TextInfo struct {
	// Name, Version, Versions, Device and Base are filled in by the [Backend].
	Name string
	// Version is empty for a model that has none. Versions are all that serve, oldest first.
	Version  string
	Versions []string
	Device   string
	// Base names an adapter's base model.
	Base string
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
	Predictions   PredictionForm
	// Chats says that it has a chat template. MaskToken is what [TaskFillMask] fills.
	Chats     bool
	MaskToken string
	// Defaults are the numbers and switches that the model's files and settings set. Do not change it.
	Defaults v2.Parameters
}

// TokenSpan is a token and the bytes of the text that it covers. A token that
// the tokenizer added covers none, and has its own spelling for Text.
type TokenSpan struct {
	ID         int32
	Text       string
	Start, End int
	Special    bool
}
