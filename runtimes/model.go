// Package runtimes is the contract between the model repository and the code
// that runs models.
package runtimes

import (
	"context"
	"errors"
	"fmt"
	"time"

	v2 "github.com/ortserve/ortserve/v2"
)

// Runtime loads one family of models.
type Runtime interface {
	// Name is "onnx" or "huggingface" for the built-in runtimes.
	Name() string
	// Recognizes reports whether files with these names are a model of its
	// family.
	Recognizes(files []string) bool
	// Settings lists the keys of Spec.Extra that it honours.
	Settings() []string
	// Load returns a model that is warmed up and ready for calls.
	Load(ctx context.Context, spec Spec) (Model, error)
}

// Preparer is a Runtime that can do a load's slow work ahead of time.
type Preparer interface {
	// Prepare downloads and converts all that Load will need. Unless outputDir
	// is empty, it also writes there a model folder that loads with neither.
	Prepare(ctx context.Context, spec Spec, outputDir string) error
}

// Model is a loaded model, safe for concurrent use. It may also be a
// [v2.Streamer], a [Counter] and [Fallible].
type Model interface {
	Info() Info
	// Infer leaves the reply's model name, version and id to its caller.
	Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error)
	// Close frees the model. No call may be running.
	Close() error
}

// Info describes a loaded model.
type Info struct {
	Platform string
	Inputs   []v2.TensorMetadata
	Outputs  []v2.TensorMetadata
	// NamedOutputs, unless nil, are all that a request may name, where that is more than Outputs.
	NamedOutputs []v2.TensorMetadata
	// AnyRank names the tensors whose shape is only a placeholder.
	AnyRank []string
	// AnyInputs and AnyOutputs say that a handler decides what the model takes, or gives.
	AnyInputs, AnyOutputs bool
	// Task is empty for a plain tensor model.
	Task string
	// Device is where the model runs: "cpu" or "cuda:N".
	Device string
	// DType is empty for a graph that runs in the types that it came with.
	DType string
	// WeightBytes is the memory that its weights take there.
	WeightBytes int64
	// SharesBase is true of an adapter that runs on the weights and in the batch of its base.
	SharesBase bool
	// MaxBatchSize is zero unless the first dimension of every tensor counts rows.
	MaxBatchSize int
	// RunsAlone says that calls share no run, though MaxBatchSize is positive.
	RunsAlone bool
}

// Fallible is a Model that may stop answering after it has loaded.
type Fallible interface {
	// Fault is why it cannot answer now, or nil. It never waits, and may follow Close.
	Fault() error
}

// ErrRecovering is in a fault that should pass by itself, and that calls wait out.
var ErrRecovering = errors.New("calls wait for it")

// Fatal marks a fault that only a new process mends. It is nil for nil.
func Fatal(fault error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("%w; %w", fault, ErrFatal)
}

// ErrFatal is in a fault from [Fatal].
var ErrFatal = errors.New("the server is no longer live")

// Counter is a Model that keeps totals of its own work.
type Counter interface {
	// Counts never waits for a run.
	Counts() Counts
}

// Counts are a model's totals since it loaded, and its present load.
type Counts struct {
	Rows       uint64
	Executions uint64
	Queue      v2.Timing
	Compute    v2.Timing
	// A model that generates has run so many decoding Steps, with StepRows in
	// them all, and has put a sequence back in its queue Preemptions times.
	Steps, StepRows, Preemptions uint64
	// It has looked for SoughtTokens among earlier prompts, and found ReusedTokens.
	SoughtTokens, ReusedTokens uint64
	// It has guessed DraftTokens ahead, of which AcceptedTokens were right.
	DraftTokens, AcceptedTokens uint64
	// Replays counts the runs that a GPU made in one launch.
	Replays uint64

	// Waiting counts the calls or sequences in the queue, and Running the sequences that
	// are being generated.
	Waiting, Running int
	Cache            CacheUse
	Adapters         AdapterUse
	// FastPaths says whether each of the GPU's fast paths that suit the model is on.
	FastPaths map[string]bool
}

// AdapterUse describes the adapters that share a model's batch.
type AdapterUse struct {
	// Running names those with sequences in the batch, and Waiting those whose sequences all wait.
	Running, Waiting []string
	// Most is how many could run at once, or 0 while none is loaded.
	Most int
}

// CacheUse describes a KV cache. It is zero for a model that has none.
type CacheUse struct {
	// Bytes are allocated now, and PrefixBytes more hold earlier prompts.
	Bytes, PrefixBytes int64
	// Usage is what running sequences need, out of all that the cache could
	// grow to now: from 0 to 1.
	Usage float64
	// MaxTokens is the most that the cache could ever hold.
	MaxTokens int
}

// Spec is one model version to load: its files and its settings.
type Spec struct {
	Name    string
	Version string
	Files   Files
	// File is the graph's name among Files, where the source or the settings
	// single one out.
	File string
	// Tokenizer, unless nil, is another model, whose tokenizer replaces any among Files.
	Tokenizer Files
	// Handler, unless nil, is a folder whose handler replaces any among Files:
	// that of the settings, when they point to a model elsewhere.
	Handler Files

	// Base is set if Files are an adapter.
	Base *Base

	// Task, Device and DType are empty or "auto" unless chosen.
	Task   string
	Device string
	DType  string
	// DeviceSetting names the setting of Triton or MLServer from which Device follows, if any.
	DeviceSetting string

	// MaxBatchSize counts requests, as MLServer's does, unless BatchByRows
	// makes it count rows, as Triton's does.
	MaxBatchSize int
	BatchByRows  bool
	MaxBatchTime time.Duration
	// A batch with one of PreferredBatchSizes rows does not wait for more.
	PreferredBatchSizes []int
	// RunAlone makes MaxBatchSize only a limit on the rows of one call.
	RunAlone bool

	// ContentType, Inputs and Outputs are what the settings declare.
	ContentType string
	Inputs      []v2.TensorMetadata
	Outputs     []v2.TensorMetadata
	// ExactInputs and ExactOutputs say that the model takes and gives only what
	// is declared, as Triton's does. MLServer's declarations only describe it.
	ExactInputs, ExactOutputs bool
	// FirstOutputAlias, unless empty, is another name by which a call may ask for the first output.
	FirstOutputAlias string
	// Labels are class names by output, for the classification extension.
	Labels map[string][]string
	// Extra is parameters.extra of model-settings.json.
	Extra v2.Parameters
	// BackendParameters are those of a config.pbtxt that are for the model's own code.
	BackendParameters v2.Parameters
}

// Files are a model's files, in a folder or on the Hub. Names are relative
// and use forward slashes. One that is absent gives [io/fs.ErrNotExist], and
// one that leads outside the model's own files is refused.
type Files interface {
	// String is the source as the user wrote it.
	String() string
	List(ctx context.Context) ([]string, error)
	// Stat downloads nothing.
	Stat(ctx context.Context, name string) (FileInfo, error)
	// Fetch returns the file's local path, downloading it first if need be.
	// It refuses a Git LFS pointer or an HTML page in the file's place. The
	// user may rewrite the file later, so a model must not keep it mapped.
	Fetch(ctx context.Context, name string) (string, error)
}

// CommitOf is the commit of a Hub repository that files are from, if their method Commit gives one.
func CommitOf(files Files) string {
	if committed, ok := files.(interface{ Commit() string }); ok {
		return committed.Commit()
	}
	return ""
}

// FileInfo describes a file without its content.
type FileInfo struct {
	Size int64
	// Identity changes whenever the content does.
	Identity string
}
