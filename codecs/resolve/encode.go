package resolve

import (
	"context"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
)

// Encoder is a pipeline that reads texts in one pass and generates nothing.
type Encoder interface {
	Pipeline
	Encode(ctx context.Context, call EncodeCall) (*codecs.Result, error)
}

// EncodeCall is a validated request for an encoder's task.
type EncodeCall struct {
	Texts []codecs.Pair
	// Shown stand for Texts where a reply repeats them, since a handler may have added to those.
	Shown []codecs.Pair
	// TokenIDs are texts that the caller has tokenized, in place of Texts. Only
	// [codecs.TaskSentenceEmbeddings] gets them.
	TokenIDs [][]int32
	// Lone says that transformers' pipeline would have been given one text, not a list.
	Lone bool
	// WantsHeads is the request's.
	WantsHeads bool
	// Parameters are the task's, with every default applied. Each is a bool, an
	// int, a string or a []string.
	Parameters params.Values
	// Warn adds to the result's warnings. It takes a [codecs.Field] for a parameter.
	Warn func(format string, args ...any)
}

// encoding answers requests with an [Encoder].
type encoding struct {
	Encoder
	resolver
}

// Encoding makes a model of e, which it does not call yet. It fails on an unknown
// key or a bad value in config.Settings.
func Encoding(e Encoder, config Config) (codecs.TextModel, error) {
	r, err := newResolver(config)
	if err != nil {
		return nil, err
	}
	return &encoding{e, r}, nil
}

func (e *encoding) Respond(ctx context.Context, req *codecs.Request, _ func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	report := &params.Report{Names: req.Names}
	call, err := e.resolve(req, report)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	shortened, err := e.shortenPairs(ctx, &call)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	result, err := e.Encode(ctx, call)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	for _, i := range shortened {
		result.Readings[i].TruncatedTo = result.Readings[i].PromptTokens
	}
	result.Ignored, result.Warnings = report.Ignored(), report.Warnings()
	return result, nil
}

func (e *encoding) resolve(req *codecs.Request, report *params.Report) (call EncodeCall, err error) {
	if req.Messages != nil {
		return call, codecs.Invalid("this model does %s, which takes no messages", e.Task)
	}
	if call.Texts, call.TokenIDs, err = e.inputs(req); err != nil {
		return call, err
	}
	if call.TokenIDs != nil && e.Task != codecs.TaskSentenceEmbeddings {
		return call, codecs.Refuse("inputs", "an encoder takes token ids only for %s", codecs.TaskSentenceEmbeddings)
	}
	requested, defaults, err := e.decode(req, report)
	if err != nil {
		return call, err
	}
	call.Shown, call.Lone = e.shownPairs(call.Texts, req.Original), req.Lone && len(call.Texts) == 1
	call.Parameters = overlayEncoder(e.scope.Builtin, defaults, e.settings, requested)
	call.Warn = report.Warn
	if call.WantsHeads = req.WantsHeads; call.WantsHeads {
		return call, e.checkHeads(call, requested)
	}
	// Most words have the label O.
	if !slices.Equal(call.Shown, call.Texts) && !slices.Contains(params.ValueOf[[]string](requested, "ignore_labels"), "O") {
		err = refuseCopying(req, "ignore_labels")
	}
	return call, err
}

// headParameters are those that apply before the last layer.
var headParameters = []string{"truncate", "max_length", "truncation_direction"}

func (e *encoding) checkHeads(call EncodeCall, requested params.Values) error {
	const advice = "call /models/NAME/predict, or V2 with the output named output"
	for _, name := range slices.Sorted(maps.Keys(requested)) {
		if !slices.Contains(headParameters, name) {
			return codecs.Refuse(name, "this does not apply to KServe's predictions; leave it out, or %s", advice)
		}
	}
	for _, name := range []string{"function_to_apply", "targets"} {
		if e.settings[name] != nil {
			return codecs.Invalid("the model's defaults set %s, which KServe's predictions cannot follow; %s", name, advice)
		}
	}
	if e.Task == codecs.TaskTokenClassification && !slices.Equal(call.Shown, call.Texts) {
		return codecs.Invalid("a prediction for every token would show the text that the model's handler has written; %s", advice)
	}
	return nil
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
