package models

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/models/internal/lifecycle"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// Call is one call to a model, by any API.
type Call struct {
	// Model is nil if the call got none: it is not serving, or does not fit the route.
	Model *LoadedModel
	// ID is the caller's. Where it is empty, an Interceptor may give the reply's.
	ID string
	// IsStep marks a call that an ensemble makes, inside its own. Several may run at once.
	IsStep bool
}

// Interceptor surrounds every call to a model. It calls run once, and returns
// run's error or one that wraps it.
type Interceptor func(ctx context.Context, call *Call, run func(context.Context) error) error

// call is the one way into a leased model: intercept, guard, record.
func (r *Repository) call(ctx context.Context, in *lifecycle.Instance, call *Call, inputs []v2.Tensor, run func(context.Context) error) error {
	call.Model = (*LoadedModel)(&in.Description)
	return r.intercept(ctx, call, func(ctx context.Context) error {
		began := time.Now()
		err := r.registry.Guard(in.Name, func() error { return run(ctx) })
		in.Record(inputs, began, err)
		return r.retryAfterSwap(err)
	})
}

// refuse shows the Interceptor a call that got no lease.
func (r *Repository) refuse(ctx context.Context, call *Call, cause error) error {
	return r.intercept(ctx, call, func(context.Context) error { return cause })
}

func (r *Repository) intercept(ctx context.Context, call *Call, run func(context.Context) error) error {
	if r.options.Intercept == nil {
		return run(ctx)
	}
	return r.options.Intercept(ctx, call, run)
}

// retryAfterSwap has a caller try again if its request may fit once the old
// copy of a model has given its memory back.
func (r *Repository) retryAfterSwap(err error) error {
	if long, isLong := errors.AsType[*codecs.ContextError](err); isLong && long.Crowded && r.registry.IsSwapping() {
		return v2.Errorf(v2.Overloaded, "memory holds a context of only %d tokens while a model is replaced or unloaded; retry shortly", long.Limit)
	}
	return err
}

// Infer runs one call.
func (r *Repository) Infer(ctx context.Context, req *v2.InferRequest) (resp *v2.InferResponse, err error) {
	err = r.infer(ctx, req, false, func(whole *v2.InferResponse) error {
		resp = whole
		return nil
	})
	return resp, err
}

// InferStream holds the model until the last part is sent. A model that does
// not stream answers in one part.
func (r *Repository) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	return r.infer(ctx, req, true, send)
}

func (r *Repository) infer(ctx context.Context, req *v2.InferRequest, inParts bool, send func(*v2.InferResponse) error) error {
	call := &Call{ID: req.ID}
	in, err := r.registry.Lease(req.ModelName, req.ModelVersion)
	if err != nil {
		return r.refuse(ctx, call, err)
	}
	defer in.Release()
	v2.ReportVersion(ctx, in.Version)
	return r.inferLeased(ctx, call, in, in.Model, req, inParts, send)
}

func (r *Repository) callStep(ctx context.Context, in *lifecycle.Instance, model runtimes.Model, req *v2.InferRequest, inParts bool, send func(*v2.InferResponse) error) error {
	return r.inferLeased(runtimes.AsStep(ctx), &Call{ID: req.ID, IsStep: true}, in, model, req, inParts, send)
}

// inferLeased has model answer for the instance.
func (r *Repository) inferLeased(ctx context.Context, call *Call, in *lifecycle.Instance, model runtimes.Model,
	req *v2.InferRequest, inParts bool, send func(*v2.InferResponse) error,
) error {
	return r.call(ctx, in, call, req.Inputs, func(ctx context.Context) error {
		req, err := reshapeInputs(req, in.Settings.InputReshapes)
		if err != nil {
			return err
		}
		// A codec may name the version inside its reply.
		req = new(*req)
		req.ModelVersion = in.Version
		id := call.ID
		if id == "" {
			id = uuid.NewString()
		}
		sendPart := func(part *v2.InferResponse) error {
			part.ModelName, part.ModelVersion, part.ID = in.Name, in.Version, id
			reshapeOutputs(part, in.Settings.OutputReshapes)
			return send(part)
		}
		if streamer, ok := model.(v2.Streamer); ok && inParts {
			return streamer.InferStream(ctx, req, sendPart)
		}
		resp, err := model.Infer(ctx, req)
		if err != nil {
			return err
		}
		return sendPart(resp)
	})
}

// Acquire implements [codecs.Backend]. Each Respond is a call, as an Infer is.
func (r *Repository) Acquire(ctx context.Context, name string, tasks []string) (codecs.TextModel, func(), error) {
	in, err := r.leaseTextModel(name, tasks)
	if err != nil {
		return nil, nil, r.refuse(ctx, &Call{}, err)
	}
	v2.ReportVersion(ctx, in.Version)
	return leasedTextModel{in.Model.(codecs.TextModel), r, in}, in.Release, nil
}

type leasedTextModel struct {
	codecs.TextModel
	repository *Repository
	instance   *lifecycle.Instance
}

func (m leasedTextModel) TextInfo() codecs.TextInfo {
	return m.repository.textInfoOf(m.instance, m.TextModel)
}

func (m leasedTextModel) Respond(ctx context.Context, req *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (result *codecs.Result, err error) {
	err = m.repository.call(ctx, m.instance, &Call{}, nil, func(ctx context.Context) (err error) {
		result, err = m.TextModel.Respond(ctx, req, emit)
		return err
	})
	return result, err
}
