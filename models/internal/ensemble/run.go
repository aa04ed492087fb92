package ensemble

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/ortserve/ortserve/codecs/arrays"
	v2 "github.com/ortserve/ortserve/v2"
)

const lessMemory = "send a smaller input, ask for fewer outputs"

// run is one call to an ensemble.
type run struct {
	*binding
	call *arrays.Call
	// shared is the part of the request that every step gets.
	shared v2.InferRequest
	// planned are the steps that lead to the requested outputs, and wanted the tensors on the way.
	planned []int
	wanted  map[string]bool

	mu sync.Mutex
	// tensors lacks an optional one that the caller or a step has left out.
	tensors map[string]v2.Tensor
	// readers counts, by tensor, the steps that have yet to finish with it, and the reply.
	readers map[string]int
	// reports are the parameters of the steps' replies, by step.
	reports map[int]v2.Parameters
}

func (b *binding) begin(req *v2.InferRequest) (*run, error) {
	own, shared, err := b.split(req)
	if err != nil {
		return nil, err
	}
	r := &run{binding: b, shared: shared, tensors: map[string]v2.Tensor{}, readers: map[string]int{}, reports: map[int]v2.Parameters{}}
	if r.call, err = b.signature.Decode(&own); err != nil {
		return nil, err
	}
	for _, input := range r.call.Inputs {
		r.tensors[input.Name] = input
	}
	r.planned, r.wanted = b.needs(r.call.Outputs)
	for _, i := range r.planned {
		for _, tensor := range r.steps[i].Inputs {
			r.readers[tensor]++
		}
	}
	for _, tensor := range r.call.Outputs {
		r.readers[tensor]++
	}
	return r, nil
}

func (b *binding) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	r, err := b.begin(req)
	if err != nil {
		return nil, err
	}
	return r.whole(ctx)
}

// InferStream answers in the last step's parts, if that step gives every requested output.
func (b *binding) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	r, err := b.begin(req)
	if err != nil {
		return err
	}
	last := b.sources[r.call.Outputs[0]]
	if last == fromRequest || slices.ContainsFunc(r.call.Outputs, func(output string) bool { return b.sources[output] != last }) {
		reply, err := r.whole(ctx)
		if err != nil {
			return err
		}
		return send(reply)
	}
	if err := r.runSteps(ctx, r.planned[:len(r.planned)-1]); err != nil {
		return err
	}
	inner, _ := v2.InnerCall(ctx)
	return r.callStep(inner, last, true, func(part *v2.InferResponse) error {
		r.keep(last, part)
		reply, cost, err := r.reply(ctx)
		if err != nil {
			return err
		}
		defer v2.OverdrawReply(ctx, -cost)
		// What the earlier steps reported goes in the first part alone.
		clear(r.reports)
		return send(reply)
	})
}

func (r *run) whole(ctx context.Context) (*v2.InferResponse, error) {
	if err := r.runSteps(ctx, r.planned); err != nil {
		return nil, err
	}
	reply, _, err := r.reply(ctx)
	return reply, err
}

// runSteps starts each step once its inputs are there. The first failure
// cancels the rest, and none still runs when it returns.
func (r *run) runSteps(ctx context.Context, steps []int) error {
	done := map[int]chan struct{}{}
	for _, i := range steps {
		done[i] = make(chan struct{})
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, i := range steps {
		group.Go(func() error {
			for _, tensor := range r.steps[i].Inputs {
				if source := r.sources[tensor]; source != fromRequest {
					select {
					case <-done[source]:
					case <-ctx.Done():
						return ctx.Err()
					}
				}
			}
			var bytes int64
			inner, charged := v2.InnerCall(ctx)
			err := r.callStep(inner, i, false, func(reply *v2.InferResponse) error {
				bytes = r.keep(i, reply)
				return nil
			})
			if err != nil {
				return err
			}
			// Of all that the step took, only its outputs remain.
			if err := v2.ChargeReply(ctx, bytes-charged()-r.dropInputs(i), lessMemory); err != nil {
				return fmt.Errorf("the outputs of %s: %w", r.describe(i), err)
			}
			close(done[i])
			return nil
		})
	}
	return group.Wait()
}

func (r *run) callStep(ctx context.Context, i int, inParts bool, send func(*v2.InferResponse) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.runtime.Call(ctx, r.members[i].Instance, r.members[i].answerer, r.request(i), inParts, send); err != nil {
		return fmt.Errorf("%s: %w", r.describe(i), err)
	}
	return nil
}

func (r *run) request(i int) *v2.InferRequest {
	r.mu.Lock()
	defer r.mu.Unlock()
	step, m, req := r.steps[i], r.members[i], r.shared
	req.ModelName, req.ModelVersion = m.Name, m.Version
	for _, name := range slices.Sorted(maps.Keys(step.Inputs)) {
		if tensor, isThere := r.tensors[step.Inputs[name]]; isThere {
			// The model itself refuses a shape that does not fit.
			tensor.Shape, _ = m.takes[name].reshape(tensor.Shape, r.given[step.Inputs[name]])
			tensor.Name = name
			req.Inputs = append(req.Inputs, tensor)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(step.Outputs)) {
		if r.wanted[step.Outputs[name]] {
			req.Outputs = append(req.Outputs, v2.RequestedOutput{Name: name})
		}
	}
	return &req
}

// keep stores a step's reply in place of any earlier part, and returns its tensors' size.
func (r *run) keep(i int, reply *v2.InferResponse) (bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tensor := range r.steps[i].Outputs {
		delete(r.tensors, tensor)
	}
	for _, output := range reply.Outputs {
		if tensor := r.steps[i].Outputs[output.Name]; r.wanted[tensor] {
			r.tensors[tensor] = v2.Tensor{Datatype: output.Datatype, Shape: output.Shape, Data: output.Data}
			bytes += int64(len(output.Data))
		}
	}
	r.reports[i] = reply.Parameters
	return bytes
}

// dropInputs lets go of the earlier steps' tensors that this one was the last to read, and returns their size.
func (r *run) dropInputs(i int) (bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, tensor := range r.steps[i].Inputs {
		if r.readers[tensor]--; r.readers[tensor] == 0 && r.sources[tensor] != fromRequest {
			bytes += int64(len(r.tensors[tensor].Data))
			delete(r.tensors, tensor)
		}
	}
	return bytes
}

// reply also returns what it has charged. No other step may be running.
func (r *run) reply(ctx context.Context) (_ *v2.InferResponse, cost int64, _ error) {
	results := make([]v2.Tensor, len(r.call.Outputs))
	for i, name := range r.call.Outputs {
		tensor, isThere := r.tensors[name]
		if !isThere {
			continue
		}
		output, _ := tensorNamed(r.info.Outputs, name)
		declared := portOf(r.info, output)
		if tensor.Datatype != declared.datatype {
			return nil, 0, v2.Errorf(v2.Internal, "the ensemble's output %q is %s, but the tensor from %s is %s", name, declared.datatype, r.describe(r.sources[name]), tensor.Datatype)
		}
		// Triton, too, passes on a shape that the dims do not describe.
		tensor.Shape, _ = declared.reshape(tensor.Shape, r.given[name])
		results[i] = tensor
	}
	cost = r.call.ReplyCost(ctx, results)
	if err := v2.ChargeReply(ctx, cost, lessMemory); err != nil {
		return nil, 0, err
	}
	reply, err := r.call.Encode(results)
	if err != nil {
		return nil, 0, err
	}
	var reports []v2.Parameters
	for _, i := range r.planned {
		if report, hasReplied := r.reports[i]; hasReplied {
			reports = append(reports, report)
		}
	}
	reply.Parameters = joinReports(reply.Parameters, reports)
	return reply, cost, nil
}
