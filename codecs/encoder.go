package codecs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	v2 "github.com/ortserve/ortserve/v2"
)

// EncoderConfig is what one encoder model adds to the parameter table.
type EncoderConfig struct {
	// Task is one of the Task constants.
	Task string
	// Settings are the model's own defaults for the task's parameters.
	Settings v2.Parameters
	// Strict refuses a request that has an unknown parameter.
	Strict bool
	// Width is the size of the model's vectors, or 0 if it makes none.
	Width  int
	Limits Limits
}

// EncoderCodec answers V2 requests for one encoder task. It is safe for
// concurrent use.
type EncoderCodec struct {
	config   EncoderConfig
	task     *encoderTask
	scope    *scope
	settings values
}

// encoderTask is how one task reads a request and answers it.
type encoderTask struct {
	inputs textInputs
	// outputs are in the order of a reply.
	outputs []encoderOutput
	answer  answerFunc
}

type encoderOutput struct {
	name     string
	datatype v2.Datatype
	// shape has vectorWidth where the model's width goes.
	shape     []int64
	onRequest bool
}

const vectorWidth = -2

// tensors makes each output when it is selected, by name.
type tensors map[string]func() (v2.Tensor, error)

type answerFunc func(ctx context.Context, model any, request *encoderRequest) (tensors, error)

// using gives answer the model as the interface that its task needs.
func using[M any](answer func(context.Context, M, *encoderRequest) (tensors, error)) answerFunc {
	return func(ctx context.Context, model any, request *encoderRequest) (tensors, error) {
		able, ok := model.(M)
		if !ok {
			return nil, v2.Errorf(v2.Internal, "a %T cannot do this task", model)
		}
		return answer(ctx, able, request)
	}
}

// encoderRequest is a request whose texts and parameters are known to be good.
type encoderRequest struct {
	pairs []Pair
	// lone says that MLServer would have passed the pipeline one text, not a list.
	lone bool
	// values has the defaults too.
	values values
	report *report
	// embeddings is set by the task that makes them.
	embeddings []Embedding
}

// NewEncoderCodec fails on an unknown key or a bad value in config.Settings.
func NewEncoderCodec(config EncoderConfig) (*EncoderCodec, error) {
	task := encoderTasks[config.Task]
	if task == nil {
		return nil, fmt.Errorf("%q is not a task of encoder models", config.Task)
	}
	s := newScope(config.Task, config.Limits, 0)
	settings, err := s.decodeSettings(config.Settings)
	if err != nil {
		return nil, fmt.Errorf("parameters.extra.defaults: %w", err)
	}
	return &EncoderCodec{config: config, task: task, scope: s, settings: settings}, nil
}

// Inputs describes the inputs that a request needs, under their usual names.
func (c *EncoderCodec) Inputs() []v2.TensorMetadata {
	return convertAll(c.task.inputs.required(), func(name string) v2.TensorMetadata {
		return v2.TensorMetadata{Name: name, Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": contentString}}
	})
}

// Outputs describes the outputs of a request that selects none.
func (c *EncoderCodec) Outputs() []v2.TensorMetadata {
	usual, _ := c.task.selectOutputs(nil)
	return convertAll(usual, func(o encoderOutput) v2.TensorMetadata {
		shape := slices.Clone(o.shape)
		if i := slices.Index(shape, vectorWidth); i >= 0 {
			shape[i] = int64(c.config.Width)
		}
		return v2.TensorMetadata{Name: o.name, Datatype: o.datatype, Shape: shape, Parameters: o.parameters()}
	})
}

// TextInfo has the task and the limits. The rest is the model's to fill in.
func (c *EncoderCodec) TextInfo() TextInfo {
	return TextInfo{Task: c.config.Task, Limits: c.scope.limits}
}

// Infer is [Infer] for a bare model with the task's interface, such as [Embedder].
func (c *EncoderCodec) Infer(ctx context.Context, model any, req *v2.InferRequest) (*v2.InferResponse, error) {
	return infer(ctx, c.TextInfo(), func(ctx context.Context, req *Request, _ func(*Result, Chunk) error) (*Result, error) {
		return c.Respond(ctx, model, req)
	}, req)
}

// Respond is [TextModel]'s, for a model with the task's interface.
func (c *EncoderCodec) Respond(ctx context.Context, model any, req *Request) (*Result, error) {
	if req.Messages != nil {
		return nil, v2.Errorf(v2.Invalid, "this model does %s, which takes no messages", c.config.Task)
	}
	pairs, err := c.task.inputs.pairsOf(req, c.scope)
	if err != nil {
		return nil, err
	}
	requested, defaults, report, err := c.scope.decodeRequest(req, c.config.Strict)
	if err != nil {
		return nil, err
	}
	request := &encoderRequest{
		pairs: pairs, lone: req.Lone && len(pairs) == 1,
		values: overlayEncoder(c.scope.builtin, defaults, c.settings, requested), report: report,
	}
	makers, err := c.task.answer(ctx, model, request)
	if err != nil {
		return nil, err
	}
	result := report.result(c.config.Task)
	result.tensors, result.Embeddings = makers, request.embeddings
	return result, nil
}

func (t *encoderTask) reply(result *Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	outputs, err := t.selectOutputs(requested)
	if err != nil {
		return nil, err
	}
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(outputs)), Parameters: result.replyParameters()}
	for i, o := range outputs {
		tensor, err := result.tensors[o.name]()
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", o.name, err)
		}
		tensor.Name, tensor.Parameters = o.name, o.parameters()
		reply.Outputs[i] = tensor
	}
	return reply, nil
}

// rivalParameters each set one thing. A layer with any of a group replaces the
// whole group in the layers below.
var rivalParameters = [][]string{
	{"truncate", "max_length"},
	{"prompt", "prompt_name"},
	{"top_k", "return_all_scores"},
	{"function_to_apply", "raw_scores"},
	{"aggregation_strategy", "grouped_entities"},
}

func overlayEncoder(layers ...values) values {
	merged := values{}
	for _, layer := range layers {
		for _, rivals := range rivalParameters {
			if slices.ContainsFunc(rivals, layer.has) {
				delete(merged, rivals[0])
				delete(merged, rivals[1])
			}
		}
		maps.Copy(merged, layer)
	}
	return merged
}

func (t *encoderTask) selectOutputs(requested []v2.RequestedOutput) ([]encoderOutput, error) {
	all := t.outputs
	if len(requested) == 0 {
		return slices.DeleteFunc(slices.Clone(all), func(o encoderOutput) bool { return o.onRequest }), nil
	}
	var selected []encoderOutput
	for _, r := range requested {
		isNamed := func(o encoderOutput) bool { return o.name == r.Name }
		i := slices.IndexFunc(all, isNamed)
		if i < 0 {
			names := convertAll(all, func(o encoderOutput) string { return o.name })
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model has %s", show(r.Name), strings.Join(names, ", "))
		}
		if !slices.ContainsFunc(selected, isNamed) {
			selected = append(selected, all[i])
		}
	}
	return selected, nil
}

func (o encoderOutput) parameters() v2.Parameters {
	switch {
	case o.name == pipelineOutput.name:
		return v2.Parameters{"content_type": contentJSONList}
	case o.datatype == v2.Bytes:
		return v2.Parameters{"content_type": contentString}
	default:
		return v2.Parameters{"content_type": contentArray}
	}
}
