// Package tensors is V2's codec for text models. It finds the texts and the
// parameters among a request's tensors, and writes a result as MLServer would.
package tensors

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Model gives a text model V2's two calls.
type Model struct{ codecs.TextModel }

// Metadata describes the inputs that a task needs, under their usual names, and the
// outputs of a request that selects none. Parameters that may come as inputs are left
// out, because metadata cannot mark them optional. width is that of an encoder's vectors.
func Metadata(task string, width int) (inputs, outputs []v2.TensorMetadata) {
	t := params.InputsOf(task)
	names := []string{t.Main}
	if t.PartnerLeads {
		names = []string{t.Partner, t.Main}
	}
	inputs = convertAll(names, func(name string) v2.TensorMetadata {
		return v2.TensorMetadata{Name: name, Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": convention.String}}
	})
	if codecs.Generates(task) {
		return inputs, convertAll(usualOutputs(), output.metadata)
	}
	usual, _ := selectEncoderOutputs(task, nil)
	return inputs, convertAll(usual, func(o encoderOutput) v2.TensorMetadata { return o.metadata(width) })
}

// Infer answers in one reply.
func (m Model) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	info := m.TextInfo()
	request, unnested, err := readRequest(info, req)
	if err != nil {
		return nil, err
	}
	result, err := m.Respond(ctx, request, nil)
	switch {
	case err != nil:
		return nil, err
	case result.Value != nil:
		return valueReply(info.Task, result, req.Outputs)
	case !codecs.Generates(info.Task):
		return encoderReply(info.Task, result, req.Outputs)
	}
	e, err := newReplyWriter(info.Task, unnested, result, req.Outputs)
	if err != nil {
		return nil, err
	}
	return e.reply(result.Generations)
}

// InferStream answers in parts if the model generates, each with the new text of one sequence.
func (m Model) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	info := m.TextInfo()
	sendWhole := func(reply *v2.InferResponse, err error) error {
		if err != nil {
			return err
		}
		return send(reply)
	}
	if !codecs.Generates(info.Task) {
		return sendWhole(m.Infer(ctx, req))
	}
	request, unnested, err := readRequest(info, req)
	if err != nil {
		return err
	}
	var e *replyWriter
	result, err := m.Respond(ctx, request, func(result *codecs.Result, chunk codecs.Chunk) (err error) {
		if result.Value != nil || chunk.Text == "" && chunk.Finished == nil && !result.Options.Details {
			return nil
		}
		if e == nil {
			if e, err = newReplyWriter(info.Task, unnested, result, req.Outputs); err != nil {
				return err
			}
		}
		return sendWhole(e.part(chunk))
	})
	if err != nil || e != nil || result.Value == nil {
		return err
	}
	return sendWhole(valueReply(info.Task, result, req.Outputs))
}

// readRequest also says whether a generator's reply is one level less nested.
func readRequest(info codecs.TextInfo, req *v2.InferRequest) (_ *codecs.Request, unnested bool, err error) {
	if info.Task == codecs.TaskCustom {
		request, err := readCustom(req, info.Limits)
		return request, false, err
	}
	s, inputs, generates := params.ScopeOf(info.Task, info.Limits), params.InputsOf(info.Task), codecs.Generates(info.Task)
	if info.HasHandler {
		if req, err = forHooks(s, req, inputs); err != nil {
			return nil, false, err
		}
	}
	var text *textRequest
	switch hasText := slices.ContainsFunc(req.Inputs, func(input v2.Tensor) bool { return mayBeText(s, input) }); {
	case info.HasHandler && !hasText:
		text, err = readAround(s, req, nil, nil)
	case generates:
		text, err = readTexts(s, req)
	default:
		text, err = readPairs(inputs, s, req)
	}
	if err != nil {
		return nil, false, err
	}
	// Triton's generate has its parameters at the top level. A handler may want such members for itself.
	for _, field := range params.ArgumentsOf(text.Fields, "the body") {
		if s.Allowlist[field.Name] != nil && !info.HasHandler {
			text.arguments = append(text.arguments, field)
			delete(text.Fields, field.Name)
		}
	}
	request := &text.Request
	unnested, request.Lone = request.Lone, request.Lone && len(request.Inputs) == 1
	s.SetArguments(request, text.arguments)

	// An unknown output is refused before the model runs.
	if generates {
		var outputs []output
		outputs, err = selectOutputs(req.Outputs, false)
		request.WantsTokens = hasOutput(outputs, detailsOutput)
		request.ValueAlone = len(outputs) == 1 && hasOutput(outputs, pipelineOutput.name)
	} else {
		_, err = selectEncoderOutputs(info.Task, req.Outputs)
	}
	return request, unnested, err
}

func mayBeText(s *params.Scope, input v2.Tensor) bool {
	return input.Datatype == v2.Bytes && !takesArgument(s, input.Name) && !convention.IsProtocolKey(input.Name)
}
