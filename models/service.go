package models

import (
	"cmp"
	"context"
	"errors"
	"runtime/debug"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// ServerLive is true from the first moment.
func (r *Repository) ServerLive(context.Context) (bool, error) { return true, nil }

// ServerReady is true once every start-up model has loaded, until Drain, and
// for as long as no model that serves has a lasting fault.
func (r *Repository) ServerReady(context.Context) (bool, error) {
	return !r.draining.Load() && r.discovered.Load() && r.isStartupComplete() && r.canAnswer(), nil
}

// canAnswer lets a server be empty only if it can be given a model. A model that
// is recovering does not count against the others, or a request that ends its
// worker on each replica would take them all out of service.
func (r *Repository) canAnswer() bool {
	var someAnswer, someRecover bool
	for _, m := range r.models.Range {
		for _, in := range m.(*model).instances() {
			switch fault := in.fault(); {
			case fault == nil:
				someAnswer = true
			case errors.Is(fault, runtimes.ErrRecovering):
				someRecover = true
			default:
				return false
			}
		}
	}
	return someAnswer || !someRecover && !r.options.DisableLoadAPI
}

func (r *Repository) isStartupComplete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for source := range r.failedSources {
		if !r.servesFrom(source) {
			return false
		}
		delete(r.failedSources, source)
	}
	for _, m := range r.models.Range {
		if m.(*model).required {
			return false
		}
	}
	return true
}

func (r *Repository) servesFrom(source int) bool {
	for _, m := range r.models.Range {
		if in := m.(*model).serves(""); in != nil && in.source == source {
			return true
		}
	}
	return false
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
	in, err := r.lookUp(name, version)
	if err == nil {
		return in.canAnswer(), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if v2.KindOf(err) == v2.NotReady || r.declares(name, version) {
		return false, nil
	}
	return false, err
}

// WhyNotReady is the error that a call to the model would wait on, or get.
func (r *Repository) WhyNotReady(_ context.Context, name, version string) error {
	in, err := r.lookUp(name, version)
	if err != nil {
		return err
	}
	return in.fault()
}

// ModelMetadata describes a model that is serving.
func (r *Repository) ModelMetadata(_ context.Context, name, version string) (*v2.ModelMetadata, error) {
	in, err := r.lookUp(name, version)
	if err != nil {
		return nil, err
	}
	return new(r.metadata(in)), nil
}

func (r *Repository) metadata(in *instance) v2.ModelMetadata {
	return v2.ModelMetadata{
		Name:     in.Name,
		Versions: r.find(in.Name).versions(),
		Platform: in.Info.Platform,
		Inputs:   append([]v2.TensorMetadata{}, in.Info.Inputs...),
		Outputs:  append([]v2.TensorMetadata{}, in.Info.Outputs...),
	}
}

// ModelConfig says how a model is served.
func (r *Repository) ModelConfig(_ context.Context, name, version string) (*v2.ModelConfig, error) {
	in, err := r.lookUp(name, version)
	if err != nil {
		return nil, err
	}
	config := &v2.ModelConfig{
		ModelMetadata: r.metadata(in),
		Backend:       "onnxruntime",
		MaxBatchSize:  in.Info.MaxBatchSize,
		RunsAlone:     in.Info.RunsAlone,
		OnGPU:         strings.HasPrefix(in.Info.Device, "cuda"),
	}
	if config.MaxBatchSize > 0 && !config.RunsAlone {
		config.MaxQueueDelay, config.PreferredBatchSizes = in.settings.MaxBatchTime, in.settings.PreferredBatchSizes
	}
	return config, nil
}

// Infer runs one call.
func (r *Repository) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	var resp *v2.InferResponse
	err := r.withModel(ctx, req.ModelName, req.ModelVersion, req.ID, func(ctx context.Context, in *instance, id string) error {
		return r.call(in, req, func(req *v2.InferRequest) (err error) {
			if resp, err = in.model.Infer(ctx, req); err == nil {
				in.finish(resp, id)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// InferStream holds the model until the last part is sent. A model that does
// not stream answers in one part.
func (r *Repository) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return r.withModel(ctx, req.ModelName, req.ModelVersion, req.ID, func(ctx context.Context, in *instance, id string) error {
		sendPart := func(part *v2.InferResponse) error {
			in.finish(part, id)
			return send(part)
		}
		return r.call(in, req, func(req *v2.InferRequest) error {
			if streamer, ok := in.model.(v2.Streamer); ok {
				return streamer.InferStream(ctx, req, sendPart)
			}
			resp, err := in.model.Infer(ctx, req)
			if err != nil {
				return err
			}
			return sendPart(resp)
		})
	})
}

// call runs one request on a leased instance and counts it.
func (r *Repository) call(in *instance, req *v2.InferRequest, run func(*v2.InferRequest) error) error {
	began := time.Now()
	req, err := reshapeInputs(req, in.settings.InputReshapes)
	if err == nil {
		err = r.guard(in.Name, func() error { return run(req) })
	}
	in.stats.record(in, req, began, err)
	return err
}

func replyID(id string) string {
	if id != "" {
		return id
	}
	return uuid.NewString()
}

func (in *instance) finish(resp *v2.InferResponse, id string) {
	resp.ModelName, resp.ModelVersion, resp.ID = in.Name, in.Version, id
	reshapeOutputs(resp, in.settings.OutputReshapes)
}

var errPanicked = errors.New("the runtime failed unexpectedly")

// guard turns a runtime's panic into the failure of one operation.
func (r *Repository) guard(name string, run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			r.log.Error("runtime panicked", "model", name, "panic", cause, "stack", string(debug.Stack()))
			err = v2.Errorf(v2.Internal, "%w on %s; the server's log has the details", errPanicked, describe(name, ""))
		}
	}()
	return run()
}
