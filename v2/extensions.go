package v2

import (
	"context"
	"strconv"
	"time"
)

// Repository is a Service whose models can be listed, loaded and unloaded.
type Repository interface {
	RepositoryIndex(ctx context.Context, readyOnly bool) ([]IndexEntry, error)
	// LoadModel returns once the model serves or has failed to load.
	LoadModel(ctx context.Context, name string, params Parameters) error
	UnloadModel(ctx context.Context, name string, params Parameters) error
}

// Diagnoser is a Service that can say why a model is not ready.
type Diagnoser interface {
	// WhyNotReady is nil for a model that can answer.
	WhyNotReady(ctx context.Context, name, version string) error
}

// ModelState is where a model version stands in its life cycle.
type ModelState string

// The states of the repository index.
const (
	StateReady       ModelState = "READY"
	StateLoading     ModelState = "LOADING"
	StateUnloading   ModelState = "UNLOADING"
	StateUnavailable ModelState = "UNAVAILABLE"
)

// IndexEntry is one model version in the repository index.
type IndexEntry struct {
	Name    string     `json:"name"`
	Version string     `json:"version,omitempty"`
	State   ModelState `json:"state"`
	// Reason says why the model is unavailable or why its last update failed.
	Reason string `json:"reason"`
}

// Describer is a Repository that can tell more of each model than its index does.
type Describer interface {
	DescribeModels(ctx context.Context, readyOnly bool) ([]ModelDetails, error)
}

// ModelDetails add to an entry what is known once its model has loaded. What does not apply is zero.
type ModelDetails struct {
	IndexEntry
	Runtime string `json:"runtime,omitempty"`
	// Source is a Hub id or a path, and Commit the Hub's commit that the files are from.
	Source string `json:"source,omitempty"`
	Commit string `json:"commit,omitempty"`
	Task   string `json:"task,omitempty"`
	Device string `json:"device,omitempty"`
	DType  string `json:"dtype,omitempty"`
	// CacheBytes is the KV cache as it is now, kept prompts included.
	WeightBytes int64 `json:"weight_bytes,omitempty"`
	CacheBytes  int64 `json:"cache_bytes,omitempty"`
	// MaxInputTokens and MaxTotalTokens are what a request can use, with the memory that all weights leave.
	MaxInputTokens int `json:"max_input_tokens,omitempty"`
	MaxTotalTokens int `json:"max_total_tokens,omitempty"`
}

// Inspector is a Service with Triton's model configuration and statistics
// extensions.
type Inspector interface {
	ModelConfig(ctx context.Context, name, version string) (*ModelConfig, error)
	// ModelStatistics covers every model when name is empty, and every
	// version when version is.
	ModelStatistics(ctx context.Context, name, version string) ([]ModelStatistics, error)
}

// ModelConfig is how a model is served.
type ModelConfig struct {
	// ModelMetadata's shapes include the batch dimension, which Triton's wire
	// form leaves out when MaxBatchSize is positive.
	ModelMetadata
	Backend string
	// MaxBatchSize is zero unless the first dimension of every tensor counts rows.
	MaxBatchSize int
	// RunsAlone says that calls share no run, though MaxBatchSize is positive.
	RunsAlone           bool
	MaxQueueDelay       time.Duration
	PreferredBatchSizes []int
	OnGPU               bool
	// Steps are set for an ensemble, which has no backend and no device.
	Steps []EnsembleStep
}

// EnsembleStep is one call that an ensemble makes.
type EnsembleStep struct {
	Model string `json:"model_name"`
	// Version is -1 for the model's newest.
	Version int64 `json:"model_version"`
	// Inputs and Outputs go from the model's names for its tensors to the ensemble's.
	Inputs  map[string]string `json:"input_map"`
	Outputs map[string]string `json:"output_map"`
}

// VersionName is the step's version as a request names it.
func (s EnsembleStep) VersionName() string {
	if s.Version < 0 {
		return ""
	}
	return strconv.FormatInt(s.Version, 10)
}

// ModelStatistics are one model version's running totals.
type ModelStatistics struct {
	Name          string
	Version       string
	LastInference time.Time
	// InferenceCount counts rows; ExecutionCount counts runs of the model.
	InferenceCount uint64
	ExecutionCount uint64
	Success        Timing
	Fail           Timing
	Queue          Timing
	Compute        Timing
}

// Timing is a number of requests and the time they took together.
type Timing struct {
	Count uint64
	Total time.Duration
}
