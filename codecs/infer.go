package codecs

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Infer answers a V2 request with model's Respond, in one reply.
func Infer(ctx context.Context, model TextModel, req *v2.InferRequest) (*v2.InferResponse, error) {
	info := model.TextInfo()
	request, unnested, err := readRequest(info, req)
	if err != nil {
		return nil, err
	}
	if info.HasHandler {
		if err := chargeSharedTexts(ctx, request.Inputs); err != nil {
			return nil, err
		}
	}
	result, err := model.Respond(ctx, request, nil)
	switch {
	case err != nil:
		return nil, err
	case result.Value != nil:
		return valueReply(result, req.Outputs)
	case encoderTasks[info.Task] != nil:
		return encoderTasks[info.Task].reply(result, req.Outputs)
	}
	e, err := newReplyWriter(info.Task, unnested, result, req.Outputs)
	if err != nil {
		return nil, err
	}
	return e.reply(result.Generations)
}

// InferStream answers a V2 request with model's Respond. A model that generates
// answers in parts, each with the new text of one sequence.
func InferStream(ctx context.Context, model TextModel, req *v2.InferRequest, send func(*v2.InferResponse) error) error {
	info := model.TextInfo()
	sendWhole := func(reply *v2.InferResponse, err error) error {
		if err != nil {
			return err
		}
		return send(reply)
	}
	if !slices.Contains(generative, info.Task) {
		return sendWhole(Infer(ctx, model, req))
	}
	request, unnested, err := readRequest(info, req)
	if err != nil {
		return err
	}
	var e *replyWriter
	result, err := model.Respond(ctx, request, func(result *Result, chunk Chunk) (err error) {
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
	return sendWhole(valueReply(result, req.Outputs))
}

// readRequest also says whether a generator's reply is one level less nested.
func readRequest(info TextInfo, req *v2.InferRequest) (_ *Request, unnested bool, err error) {
	if info.Task == TaskCustom {
		request, err := readCustom(req, info.Limits)
		return request, false, err
	}
	s, task := params.ScopeOf(info.Task, params.Limits(info.Limits)), encoderTasks[info.Task]
	if info.HasHandler {
		if req, err = forHooks(s, req, cmp.Or(task, &encoderTask{}).inputs); err != nil {
			return nil, false, err
		}
	}
	var text *textRequest
	request := &Request{}
	switch hasText := slices.ContainsFunc(req.Inputs, func(input v2.Tensor) bool { return mayBeText(s, input) }); {
	case info.HasHandler && !hasText:
		text, err = readAround(s, req, nil, nil)
	case task != nil:
		var pairs *EncodeCall
		if text, pairs, err = task.inputs.read(s, req); err == nil {
			request.Inputs, request.Lone = convertAll(pairs.Texts, task.inputs.item), pairs.Lone
		}
	default:
		if text, err = readTexts(s, req); err == nil {
			request.Inputs = convertAll(text.texts, func(text string) any { return text })
			request.Lone = text.unnested && len(text.texts) == 1
		}
	}
	if err != nil {
		return nil, false, err
	}
	// Triton's generate has its parameters at the top level. A handler may want such members for itself.
	for _, field := range params.ArgumentsOf(text.fields, "the body") {
		if s.Allowlist[field.Name] != nil && !info.HasHandler {
			text.arguments = append(text.arguments, field)
			delete(text.fields, field.Name)
		}
	}
	request.Messages, request.Fields, request.report = text.messages, text.fields, text.report
	request.setArguments(text.arguments, s)

	// An unknown output is refused before the model runs.
	if task != nil {
		_, err = task.selectOutputs(req.Outputs)
	} else {
		var outputs []output
		outputs, err = selectOutputs(req.Outputs, false)
		request.wantsTokens = hasOutput(outputs, detailsOutput)
		request.ValueAlone = len(outputs) == 1 && hasOutput(outputs, pipelineOutput.name)
	}
	return request, text.unnested, err
}

func mayBeText(s *params.Scope, input v2.Tensor) bool {
	return input.Datatype == v2.Bytes && !takesArgument(s, input.Name) && !convention.IsProtocolKey(input.Name)
}

// item is the inverse of readItem.
func (t textInputs) item(pair Pair) any {
	switch {
	case t.partnerLeads:
		return map[string]any{t.partner: pair.First, t.mainKey(): pair.Second}
	case pair.Second != "":
		return map[string]any{t.mainKey(): pair.First, t.partner: pair.Second}
	default:
		return pair.First
	}
}

// replyParameters are strings, because not every client can read a list
// parameter. They are nil when there is nothing to say.
func (r *Result) replyParameters() v2.Parameters {
	parameters := v2.Parameters{}
	if len(r.Ignored) > 0 {
		parameters["ignored_parameters"] = strings.Join(r.Ignored, ",")
	}
	if len(r.Warnings) > 0 {
		parameters["warnings"] = strings.Join(r.Warnings, "; ")
	}
	if r.Options.DoSample {
		parameters["seed"] = convention.Unsigned(r.Options.Seed)
	}
	if len(parameters) == 0 {
		return nil
	}
	return parameters
}
