package codecs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Encoder is a model that reads texts in one pass and generates nothing.
type Encoder interface {
	Encode(ctx context.Context, call EncodeCall) (*Encoding, error)
}

// EncodeCall is a validated request for an encoder's task.
type EncodeCall struct {
	Texts []Pair
	// Shown, unless nil, stand for Texts where a reply repeats them, since a
	// handler may have added to those.
	Shown []Pair
	// TokenIDs are texts that the caller has tokenized, in place of Texts. Only
	// [TaskSentenceEmbeddings] gets them.
	TokenIDs [][]int32
	// Lone says that transformers' pipeline would have been given one text, not a list.
	Lone bool
	// Parameters are the task's, by their own names, with every default applied.
	// Each is a bool, an int, a string or a []string. One that is unset is absent.
	Parameters map[string]any
}

// Pair is a text or, unless Second is empty, two that a model reads together. A
// question, a query or a source sentence comes first.
type Pair struct{ First, Second string }

// Encoding is an [Encoder]'s answer.
type Encoding struct {
	// Output is the list that the task's pipeline would return. Its elements
	// are marshalled as JSON if the reply needs them.
	Output []any
	// Tensors has, by name, the others that [EncoderCodec.Outputs] lists.
	Tensors map[string]v2.Tensor
	// Warnings are passed on to the caller.
	Warnings []string
}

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

// EncoderCodec answers requests with an [Encoder]. It is safe for concurrent use.
type EncoderCodec struct {
	config   EncoderConfig
	task     *encoderTask
	scope    *params.Scope
	settings params.Values
}

// NewEncoderCodec fails on an unknown key or a bad value in config.Settings.
func NewEncoderCodec(config EncoderConfig) (*EncoderCodec, error) {
	task := encoderTasks[config.Task]
	if task == nil {
		return nil, fmt.Errorf("%q is not a task of encoder models", config.Task)
	}
	s := params.NewScope(config.Task, params.Limits(config.Limits), 0)
	settings, err := s.DecodeSettings(config.Settings)
	if err != nil {
		return nil, fmt.Errorf("parameters.extra.defaults: %w", err)
	}
	return &EncoderCodec{config: config, task: task, scope: s, settings: settings}, nil
}

// Inputs describes the inputs that a request needs, under their usual names.
func (c *EncoderCodec) Inputs() []v2.TensorMetadata {
	return convertAll(c.task.inputs.required(), func(name string) v2.TensorMetadata {
		return v2.TensorMetadata{Name: name, Datatype: v2.Bytes, Shape: []int64{-1}, Parameters: v2.Parameters{"content_type": convention.String}}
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
	return TextInfo{Task: c.config.Task, Limits: Limits(c.scope.Limits)}
}

// Respond is [TextModel]'s, for a model that encodes with e.
func (c *EncoderCodec) Respond(ctx context.Context, e Encoder, req *Request) (*Result, error) {
	result, err := c.respond(ctx, e, req)
	return result, respell(err, req, c.scope)
}

func (c *EncoderCodec) respond(ctx context.Context, e Encoder, req *Request) (*Result, error) {
	if req.Messages != nil {
		return nil, v2.Errorf(v2.Invalid, "this model does %s, which takes no messages", c.config.Task)
	}
	pairs, err := c.pairsOf(req)
	if err != nil {
		return nil, err
	}
	requested, defaults, report, err := decodeRequest(c.scope, req, c.config.Strict)
	if err != nil {
		return nil, err
	}
	shown := c.task.inputs.shownPairs(pairs, req.SentInputs)
	// Most words have the label O.
	if shown != nil && !slices.Equal(shown, pairs) && !slices.Contains(params.ValueOf[[]string](requested, "ignore_labels"), "O") {
		if err := req.refuseCopying("ignore_labels"); err != nil {
			return nil, err
		}
	}
	encoding, err := e.Encode(ctx, EncodeCall{
		Texts: pairs, Shown: shown, TokenIDs: req.TokenIDs, Lone: req.Lone && len(pairs) == 1,
		Parameters: overlayEncoder(c.scope.Builtin, defaults, c.settings, requested),
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range encoding.Warnings {
		report.Warn("%s", warning)
	}
	result := newResult(c.config.Task, report, req, c.scope)
	result.encoding = encoding
	if c.config.Task == TaskSentenceEmbeddings {
		if result.Embeddings, err = encoding.embeddings(len(pairs) + len(req.TokenIDs)); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// pairsOf is empty for a request of token ids.
func (c *EncoderCodec) pairsOf(req *Request) ([]Pair, error) {
	switch {
	case req.TokenIDs == nil:
		return c.task.inputs.pairsOf(req, c.scope)
	case c.config.Task != TaskSentenceEmbeddings || len(req.Inputs) > 0:
		return nil, v2.Errorf(v2.Invalid, "inputs: an encoder takes token ids only for %s, and with no texts beside them", TaskSentenceEmbeddings)
	default:
		return nil, checkTextCount(c.scope, len(req.TokenIDs), "inputs")
	}
}

func (e *Encoding) tensor(name string) (v2.Tensor, error) {
	if name == pipelineOutput.name {
		return jsonList(e.Output)
	}
	tensor, found := e.Tensors[name]
	if !found {
		return tensor, v2.Errorf(v2.Internal, "the model gave no %s", name)
	}
	return tensor, nil
}

// promptTokens is nil for a task that counts none.
func (e *Encoding) promptTokens() []int64 {
	counts, _ := v2.Values[int64](e.Tensors[promptTokensOutput.name])
	return counts
}

func (e *Encoding) embeddings(texts int) ([]Embedding, error) {
	values, _ := v2.Values[float32](e.Tensors["embedding"])
	counts := e.promptTokens()
	if len(values) == 0 || len(values)%texts != 0 || len(counts) != texts {
		return nil, v2.Errorf(v2.Internal, "the model did not give an embedding and a count of tokens for each of %d texts", texts)
	}
	embeddings := make([]Embedding, 0, texts)
	for vector := range slices.Chunk(values, len(values)/texts) {
		embeddings = append(embeddings, Embedding{Vector: vector, PromptTokens: int(counts[len(embeddings)])})
	}
	return embeddings, nil
}

func (t *encoderTask) reply(result *Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	outputs, err := t.selectOutputs(requested)
	if err != nil {
		return nil, err
	}
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(outputs)), Parameters: result.replyParameters()}
	for i, o := range outputs {
		tensor, err := result.encoding.tensor(o.name)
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

func overlayEncoder(layers ...params.Values) params.Values {
	merged := params.Values{}
	for _, layer := range layers {
		for _, rivals := range rivalParameters {
			if slices.ContainsFunc(rivals, layer.Has) {
				delete(merged, rivals[0])
				delete(merged, rivals[1])
			}
		}
		maps.Copy(merged, layer)
	}
	return merged
}
