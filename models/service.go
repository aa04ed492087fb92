package models

import (
	"cmp"
	"context"
	"strings"

	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// ServerLive is true from the first moment, unless a GPU has stopped working.
func (r *Repository) ServerLive(context.Context) (bool, error) { return r.registry.Live(), nil }

// ServerReady is true once every start-up model has loaded, until Drain, and
// for as long as no model that serves has a lasting fault.
func (r *Repository) ServerReady(context.Context) (bool, error) {
	// A server may be empty only if it can be given a model.
	return !r.draining.Load() && r.registry.Ready(!r.options.DisableLoadAPI), nil
}

// ServerMetadata names the server and its extensions.
func (r *Repository) ServerMetadata(context.Context) (*v2.ServerMetadata, error) {
	return &v2.ServerMetadata{
		Name:    cmp.Or(r.options.Name, "ortserve"),
		Version: r.options.Version,
		Extensions: []string{
			"binary_tensor_data", "classification", "model_repository", "model_configuration", "statistics", "generate",
		},
	}, nil
}

// ModelReady fails only for a model that the repository does not hold.
func (r *Repository) ModelReady(_ context.Context, name, version string) (bool, error) {
	return r.registry.ModelReady(name, version)
}

// WhyNotReady is the error that a call to the model would wait on, or get.
func (r *Repository) WhyNotReady(_ context.Context, name, version string) error {
	in, err := r.registry.LookUp(name, version)
	if err != nil {
		return err
	}
	return in.Fault()
}

// ModelMetadata describes a model that is serving.
func (r *Repository) ModelMetadata(_ context.Context, name, version string) (*v2.ModelMetadata, error) {
	in, err := r.registry.LookUp(name, version)
	if err != nil {
		return nil, err
	}
	return new(r.metadata(in)), nil
}

func (r *Repository) metadata(in *lifecycle.Instance) v2.ModelMetadata {
	return v2.ModelMetadata{
		Name:     in.Name,
		Versions: r.registry.Versions(in.Name),
		Platform: in.Info.Platform,
		Inputs:   append([]v2.TensorMetadata{}, in.Info.Inputs...),
		Outputs:  append([]v2.TensorMetadata{}, in.Info.Outputs...),
	}
}

// ModelConfig says how a model is served.
func (r *Repository) ModelConfig(_ context.Context, name, version string) (*v2.ModelConfig, error) {
	in, err := r.registry.LookUp(name, version)
	if err != nil {
		return nil, err
	}
	config := &v2.ModelConfig{
		ModelMetadata: r.metadata(in),
		Backend:       "onnxruntime",
		MaxBatchSize:  in.Info.MaxBatchSize,
		RunsAlone:     in.Info.RunsAlone,
		OnGPU:         strings.HasPrefix(in.Info.Device, "cuda"),
		Steps:         in.Settings.Steps,
	}
	if len(config.Steps) > 0 {
		config.Backend = ""
	} else if in.Settings.Runtime == runtimes.PythonBackend {
		config.Backend = runtimes.PythonBackend
	}
	if config.MaxBatchSize > 0 && !config.RunsAlone {
		config.MaxQueueDelay, config.PreferredBatchSizes = in.Settings.MaxBatchTime, in.Settings.PreferredBatchSizes
	}
	return config, nil
}

// ModelStatistics covers every model when name is empty, and every version
// when version is.
func (r *Repository) ModelStatistics(_ context.Context, name, version string) ([]v2.ModelStatistics, error) {
	return r.registry.Statistics(name, version)
}
