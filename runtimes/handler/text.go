package handler

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/codecs/tensors"
	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/handler/internal/script"
	"github.com/ortserve/ortserve/runtimes/internal/memory"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// textModel runs hooks in Respond, which every API goes through.
type textModel struct {
	hooked
	// TextModel is the model inside, and Model is V2's way into this one.
	codecs.TextModel
	tensors.Model
}

func (m *textModel) generates() bool {
	return codecs.Generates(m.TextInfo().Task)
}

func (m *textModel) Info() runtimes.Info {
	info := m.hooked.Info()
	if m.code.Defines(script.Postprocess) && !m.generates() {
		info.Outputs, info.NamedOutputs = tensors.ValueMetadata(), tensors.NamedOutputs(codecs.TextInfo{Task: codecs.TaskCustom}, 0)
	}
	info.AnyInputs = true
	return info
}

func (m *textModel) TextInfo() codecs.TextInfo {
	info := m.TextModel.TextInfo()
	info.HasHandler = true
	return info
}

func (m *textModel) Respond(ctx context.Context, sent *codecs.Request, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	req, request, err := m.prepare(ctx, sent)
	if err != nil {
		return nil, err
	}
	filters := m.code.Defines(script.OnChunk) && m.generates()
	req.Hooked = true
	switch {
	case req.PromptOnly: // There is no reply for the other hooks.
		return m.TextModel.Respond(ctx, req, emit)
	case filters && emit != nil:
		return m.filterStream(ctx, req, request, emit)
	case m.code.Defines(script.Postprocess):
		return m.postprocess(ctx, req, request, emit)
	case filters:
		return m.filterWhole(ctx, req, request)
	default:
		return m.TextModel.Respond(ctx, req, emit)
	}
}

// prepare returns the request for the model, and the same for the later hooks.
func (m *textModel) prepare(ctx context.Context, sent *codecs.Request) (_ *codecs.Request, forHooks any, _ error) {
	if err := chargeSharedTexts(ctx, sent.Inputs); err != nil {
		return nil, nil, err
	}
	req, task := *sent, m.TextInfo().Task
	params.ScopeOf(task, codecs.Limits{}).SetArguments(&req, treesAsText(params.Arguments(sent)))
	request := map[string]any{}
	maps.Copy(request, req.Fields)
	request["inputs"], request["parameters"] = valuesOf(task, req.Inputs), req.Parameters
	if req.Messages != nil {
		request["messages"] = req.Messages
	}
	if !m.code.Defines(script.Preprocess) {
		return &req, request, m.code.CheckQueue(ctx)
	}

	req.Original = sent
	request, text, err := m.preprocess(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	switch inputs := request["inputs"].(type) {
	case nil:
		req.Inputs = nil
	case []any:
		req.Inputs = codecs.PartsOf(inputs...)
	default:
		return nil, nil, m.misuse(script.Preprocess, `must leave a list in request["inputs"]`)
	}
	var isList bool
	if req.Messages, isList = request["messages"].([]any); !isList && request["messages"] != nil {
		return nil, nil, m.misuse(script.Preprocess, `must leave a list in request["messages"], or remove it`)
	}
	req.Lone = req.Lone && len(req.Inputs) == 1
	salt := req.Parameters["cache_salt"]
	req.Parameters, _ = request["parameters"].(map[string]any)
	// A hook that writes its own parameters must not join callers who asked to be apart.
	if salt != nil && req.Parameters["cache_salt"] == nil {
		kept := map[string]any{}
		maps.Copy(kept, req.Parameters)
		kept["cache_salt"], req.Parameters = salt, kept
	}
	req.Fields = remainingFields(req.Fields, request)
	delete(req.Fields, "messages")
	return &req, text, nil
}

// treesAsText is how tools and schemas keep the order of their keys through a hook.
func treesAsText(arguments []codecs.Argument) []codecs.Argument {
	for i, argument := range arguments {
		switch argument.Value.(type) {
		case jsontree.Array, jsontree.Object:
			arguments[i].Value = jsontree.Text(argument.Value)
		}
	}
	return arguments
}

// postprocess holds a stream back until the hook has seen all of it.
func (m *textModel) postprocess(ctx context.Context, req *codecs.Request, request any, emit func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	req.Lone, req.WantsHeads = false, false
	result, err := m.TextModel.Respond(ctx, req, nil)
	if err != nil {
		return nil, err
	}
	task := m.TextInfo().Task
	outputs, err := json.Marshal(outputsOf(task, result, len(req.Inputs)))
	if err != nil {
		return nil, err
	}
	value, err := m.callPostprocess(ctx, json.RawMessage(outputs), request)
	if err != nil {
		return nil, err
	}
	if setValue(task, result, value); !req.ValueAlone {
		for _, g := range result.Generations {
			if err := v2.ChargeReply(ctx, memory.TextCost(g.Text), "each sequence has the handler's value, so send fewer texts, ask for fewer sequences"); err != nil {
				return nil, err
			}
		}
	}
	if emit == nil {
		return result, nil
	}
	for i := range result.Generations {
		whole := &result.Generations[i]
		if err := emit(result, codecs.Chunk{Index: i, Text: whole.Text, Prompt: whole.Prompt, Finished: whole}); err != nil {
			return nil, err
		}
	}
	return result, nil
}
