// Package tensors is V2's codec for text models. It finds the texts and the
// parameters among a request's tensors, and writes a result as MLServer would.
package tensors

import (
	"context"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/predictions"
	"github.com/ortserve/ortserve/codecs/internal/seldon"
	"github.com/ortserve/ortserve/codecs/openai"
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
	contentType := convention.String
	switch codecs.MediumOf(task) {
	case codecs.Image:
		contentType = convention.Image
	case codecs.Audio:
		contentType = convention.Base64
	}
	inputs = convertAll(names, func(name string) v2.TensorMetadata {
		return v2.TensorMetadata{Name: name, Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": contentType}}
	})
	usual, _ := selectOutputs(task, nil)
	return inputs, convertAll(usual, func(o output) v2.TensorMetadata { return o.metadata(width) })
}

// NamedOutputs describes all those that a request may ask for.
func NamedOutputs(info codecs.TextInfo, width int) []v2.TensorMetadata {
	outputs := convertAll(taskOutputs[info.Task], func(o output) v2.TensorMetadata { return o.metadata(width) })
	if predictions.Cover(info.Task) {
		outputs = append(outputs, predictions.Metadata(info, width)...)
	}
	return outputs
}

// Infer answers in one reply.
func (m Model) Infer(ctx context.Context, req *v2.InferRequest) (*v2.InferResponse, error) {
	info := m.TextInfo()
	if seldon.IsTranslated(info, req) {
		return seldon.Infer(ctx, m.TextModel, req)
	}
	request, w, err := readRequest(info, req)
	if err != nil {
		return nil, err
	}
	result, err := m.Respond(ctx, request, nil)
	switch {
	case err != nil:
		return nil, err
	case result.Value != nil && len(result.Generations) == 0:
		return onlyValue(result, req.Outputs)
	case wantsPredictions(info, req.Outputs):
		return w.predictions(ctx, info, result)
	default:
		return w.whole(result)
	}
}

// InferStream answers in parts if the model generates, each with the new text of one sequence.
func (m Model) InferStream(ctx context.Context, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	info := m.TextInfo()
	if seldon.IsTranslated(info, req) {
		return seldon.InferStream(ctx, m.TextModel, req, send)
	}
	sendWhole := func(reply *v2.InferResponse, err error) error {
		if err != nil {
			return err
		}
		return send(reply)
	}
	if !codecs.Generates(info.Task) {
		return sendWhole(m.Infer(ctx, req))
	}
	request, w, err := readRequest(info, req)
	if err != nil {
		return err
	}
	result, err := m.Respond(ctx, request, func(result *codecs.Result, chunk codecs.Chunk) error {
		if result.Value != nil || chunk.Text == "" && chunk.Finished == nil && !result.Options.Details {
			return nil
		}
		return sendWhole(w.part(result, chunk))
	})
	if err != nil || w.parts > 0 || result.Value == nil {
		return err
	}
	return sendWhole(w.whole(result))
}

// readRequest also gives the writer of its reply, so that an unknown output is refused before the model runs.
func readRequest(info codecs.TextInfo, req *v2.InferRequest) (_ *codecs.Request, w *replyWriter, err error) {
	w = &replyWriter{task: info.Task}
	if info.Task == codecs.TaskCustom {
		request, err := readCustom(req, info.Limits)
		return request, w, err
	}
	s, inputs := params.ScopeOf(info.Task, info.Limits), params.InputsOf(info.Task)
	if info.HasHandler {
		if req, err = forHooks(s, req, info.Task); err != nil {
			return nil, nil, err
		}
	}
	var text *reader
	switch hasText := slices.ContainsFunc(req.Inputs, func(input v2.Tensor) bool { return mayBeInput(s, info.Task, input) }); {
	case info.HasHandler && !hasText:
		text, err = readAround(s, req, nil, nil)
	case codecs.MediumOf(info.Task) != "":
		text, err = readMedia(info.Task, s, req)
	case codecs.Generates(info.Task):
		text, err = readTexts(s, req)
	default:
		text, err = readPairs(inputs, s, req)
	}
	if err != nil {
		return nil, nil, err
	}
	// Triton's generate has its parameters at the top level. A handler may want such members for itself.
	for _, field := range params.ArgumentsOf(text.Fields, "the body") {
		if s.Allowlist[field.Name] != nil && !info.HasHandler {
			text.arguments = append(text.arguments, field)
			delete(text.Fields, field.Name)
		}
	}
	request := &text.Request
	w.unnested, request.Lone = request.Lone, request.Lone && len(request.Inputs) == 1
	s.SetArguments(request, text.arguments)

	if wantsPredictions(info, req.Outputs) {
		predictions.Ask(request, info.Task)
		w.outputs, err = selectPredictions(info, req.Outputs)
		return request, w, err
	}
	w.outputs, err = selectOutputs(info.Task, req.Outputs)
	if len(req.Outputs) == 0 && request.Messages != nil {
		w.outputs = append(w.outputs, messageOutput)
	}
	if hasOutput(w.outputs, messageOutput.name) || hasOutput(w.outputs, contentOutput.name) {
		w.chat = &chatWriter{isHooked: info.HasHandler, readers: map[int]*openai.MessageReader{}}
	}
	request.WantsTokens = hasOutput(w.outputs, detailsOutput.name)
	request.ValueAlone = len(w.outputs) == 1 && hasOutput(w.outputs, pipelineOutput.name)
	return request, w, err
}

func mayBeText(s *params.Scope, input v2.Tensor) bool {
	return input.Datatype == v2.Bytes && !takesArgument(s, input.Name) && !convention.IsProtocolKey(input.Name)
}
