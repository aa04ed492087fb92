package resolve

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

// Perceiver is a pipeline that reads images or speech.
type Perceiver interface {
	Pipeline
	// Perceive gives a reading for each input, and its element of the output.
	// That is a []codecs.LabelScore for a task with labels. Embeddings come beside the output.
	// For speech it gives only the transcripts.
	Perceive(ctx context.Context, call MediaCall) (*codecs.Result, error)
}

// MediaCall is a validated request for a task that has a [codecs.Medium].
type MediaCall struct {
	// Inputs are each a [codecs.File], or a [codecs.Text] if the model has [Config.ReadsText].
	Inputs []codecs.Part
	// Parameters are the task's, with every default applied.
	Parameters params.Values
	// Warn adds to the result's warnings. It takes a [codecs.Field] for a parameter.
	Warn func(format string, args ...any)
}

// perception answers requests with a [Perceiver].
type perception struct {
	Perceiver
	resolver
}

// Perception is [Encoding] for a [Perceiver].
func Perception(p Perceiver, config Config) (codecs.TextModel, error) {
	r, err := newResolver(config)
	if err != nil {
		return nil, err
	}
	return &perception{p, r}, nil
}

func (p *perception) Respond(ctx context.Context, req *codecs.Request, _ func(*codecs.Result, codecs.Chunk) error) (*codecs.Result, error) {
	report := &params.Report{Names: req.Names}
	call, err := p.resolve(req, report)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	result, err := p.Perceive(ctx, call)
	if err != nil {
		return nil, report.Names.Word(err)
	}
	switch p.Task {
	case codecs.TaskSpeechRecognition:
		writeTranscripts(result, params.ValueOf[bool](call.Parameters, "return_language"))
	case codecs.TaskImageClassification, codecs.TaskZeroShotImageClassification:
		writeLabels(result, req.Lone && len(call.Inputs) == 1)
	case codecs.TaskImageFeatureExtraction:
		if req.Lone && len(result.Output) == 1 {
			result.Output[0] = outOfBatch(result.Output[0])
		}
	}
	result.Ignored, result.Warnings = report.Ignored(), report.Warnings()
	return result, nil
}

func (p *perception) resolve(req *codecs.Request, report *params.Report) (call MediaCall, err error) {
	if req.Messages != nil {
		return call, codecs.Invalid("this model does %s, which takes no messages", p.Task)
	}
	if err := p.scope.CheckTextCount(len(req.Inputs), "inputs"); err != nil {
		return call, err
	}
	if call.Inputs, err = p.files(req.Inputs); err != nil && req.Original != nil {
		// The error quotes the item, so it may be only of one that the caller sent.
		_, err = p.files(req.Original.Inputs)
		err = cmp.Or(err, errors.New("the model's handler made an input that is not a file in base64"))
	}
	if err != nil {
		return call, codecs.Refuse("inputs", "%w", err)
	}
	requested, defaults, err := p.decode(req, report)
	if err != nil {
		return call, err
	}
	call.Parameters, call.Warn = overlayEncoder(p.scope.Builtin, defaults, p.settings, requested), report.Warn
	if p.Task == codecs.TaskZeroShotImageClassification && len(params.ValueOf[[]string](call.Parameters, "candidate_labels")) == 0 {
		return call, codecs.Refuse("candidate_labels", `this is required: send labels such as ["cat", "dog"]`)
	}
	return call, nil
}

func (p *perception) files(parts []codecs.Part) (files []codecs.Part, err error) {
	files = make([]codecs.Part, len(parts))
	for i, part := range parts {
		_, isFile := part.(codecs.File)
		text, isText := part.(codecs.Text)
		if isFile || isText && p.ReadsText && !params.MeansImage(string(text)) {
			files[i] = part
		} else if files[i], err = params.ReadFile(params.InputsOf(p.Task).Value(part), codecs.MediumOf(p.Task)); err != nil {
			return nil, fmt.Errorf("element %d: %w", i, err)
		}
	}
	return files, nil
}

// outOfBatch is for a lone input, whose batch of one is the pipeline's whole output.
func outOfBatch(features any) any {
	switch batch := features.(type) {
	case [][]float32:
		return batch[0]
	case [][][]float32:
		return batch[0]
	}
	return features
}

// writeLabels spreads a lone input's labels over the output, as the pipeline does.
func writeLabels(result *codecs.Result, isLone bool) {
	var all []codecs.LabelScore
	for _, output := range result.Output {
		all = append(all, output.([]codecs.LabelScore)...)
	}
	shape := []int64{int64(len(result.Output)), int64(len(all) / len(result.Output))}
	result.Columns = map[string]v2.Tensor{
		"label": v2.NewBytesTensor("", shape, convertAll(all, func(l codecs.LabelScore) string { return l.Label })),
		"score": v2.NewTensor("", shape, convertAll(all, func(l codecs.LabelScore) float32 { return l.Score })),
	}
	if isLone {
		result.Output = convertAll(all, func(l codecs.LabelScore) any { return l })
	}
}

// writeTranscripts gives the output that transformers' pipeline does.
func writeTranscripts(result *codecs.Result, withLanguage bool) {
	result.Output = convertAll(result.Transcripts, func(t codecs.Transcript) any {
		chunks := convertAll(t.Segments, func(s codecs.Segment) map[string]any {
			return map[string]any{"timestamp": []float64{s.Start, s.End}, "text": s.Text}
		})
		if t.Segments == nil && !withLanguage {
			return map[string]any{"text": t.Text}
		} else if t.Segments == nil {
			chunks = append(chunks, map[string]any{"text": t.Text})
		}
		for _, chunk := range chunks {
			if withLanguage {
				chunk["language"] = t.Language
			}
		}
		return map[string]any{"text": t.Text, "chunks": chunks}
	})
	column := func(field func(codecs.Transcript) string) v2.Tensor {
		return v2.NewBytesTensor("", []int64{int64(len(result.Transcripts))}, convertAll(result.Transcripts, field))
	}
	result.Columns = map[string]v2.Tensor{
		"text":     column(func(t codecs.Transcript) string { return t.Text }),
		"language": column(func(t codecs.Transcript) string { return t.Language }),
	}
}
