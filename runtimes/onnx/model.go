package onnx

import (
	"context"
	"errors"
	"regexp"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort"
	v2 "github.com/ortserve/ortserve/v2"
)

type model struct {
	info      runtimes.Info
	signature *arrays.Signature
	scheduler *scheduler
	session   *ort.Session
	// images is nil unless the model takes image files. If it seems made for them, whyNoImages then says why.
	images      *images
	whyNoImages error
	// releaseData lets the store evict the external data.
	releaseData func()
	graphBytes  int64
	memory      *runtimes.Budget
	reserved    int64
}

func (m *model) Info() runtimes.Info { return m.info }

func (m *model) Fault() error { return runtimes.Fatal(m.session.Lost()) }

func (m *model) Counts() runtimes.Counts { return m.scheduler.counts() }

func (m *model) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	if at := m.findFiles(req.Inputs); at >= 0 {
		return m.inferFiles(ctx, req, at)
	}
	return m.inferTensors(ctx, req, m.scheduler.submit)
}

func (m *model) inferTensors(ctx context.Context, req *v2.InferRequest, submit runFunc) (*v2.InferResponse, error) {
	call, err := m.signature.Decode(req)
	if err != nil {
		return nil, err
	}
	if err := refuseVastEmpties(call.Inputs); err != nil {
		return nil, err
	}
	results, err := submit(ctx, call.Inputs, call.Outputs)
	if err != nil {
		return nil, err
	}
	if err := v2.ChargeReply(ctx, call.ReplyCost(ctx, results), "send a smaller input, ask for fewer outputs or classes"); err != nil {
		return nil, err
	}
	return call.Encode(results)
}

func (m *model) Close() (err error) {
	if m.scheduler != nil {
		m.scheduler.drain()
	}
	if m.session != nil {
		err = m.session.Close()
	}
	if m.releaseData != nil {
		m.releaseData()
	}
	m.session, m.releaseData = nil, nil
	m.release(m.reserved)
	return err
}

func (m *model) reserve(ctx context.Context, bytes int64) error {
	err := m.memory.Reserve(ctx, bytes)
	if err == nil {
		m.reserved += bytes
	}
	return err
}

func (m *model) release(bytes int64) {
	m.memory.Release(bytes)
	m.reserved -= bytes
}

var (
	outOfMemory = regexp.MustCompile(`(?i)failed to allocate|bad_alloc|out of memory|ALLOC_FAILED|is smaller than requested bytes`)
	deviceFault = regexp.MustCompile(`\b(CUDA|CUDNN|CUBLAS|CUFFT|CURAND) (failure|error)`)
)

// blame gives a failed run's error its kind. The graph and the inputs' names,
// types and shapes are known to be good, so unless the machine is at fault the
// inputs' values are.
func blame(err error) error {
	switch text := err.Error(); {
	case errors.Is(err, context.Canceled), v2.KindOf(err) == v2.TimedOut, v2.KindOf(err) == v2.TooLarge, errors.Is(err, ort.ErrDeviceFull):
		return err
	case failedCheck.MatchString(text):
		return v2.Errorf(v2.Invalid, "the model cannot run on this input: %s", failedCheck.FindStringSubmatch(text)[1])
	case v2.KindOf(err) == v2.Overloaded, outOfMemory.MatchString(text):
		return v2.Errorf(v2.Overloaded, "not enough memory for this input; send a smaller one or try again "+
			"(on the CPU, the limits are --max-memory and the model's max_memory): %s", ort.Message(err))
	case deviceFault.MatchString(text):
		return v2.Errorf(v2.Internal, "the GPU failed: %s", ort.Message(err))
	default:
		return v2.Errorf(v2.Invalid, "the model cannot run on this input: %s", ort.Message(err))
	}
}
