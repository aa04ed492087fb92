package tensors

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// output is one tensor that a reply can hold.
type output struct {
	name     string
	datatype v2.Datatype
	// shape has vectorWidth where the model's width goes.
	shape []int64
	// onRequest keeps it out of a reply that does not ask for it.
	onRequest bool
}

const vectorWidth = -2

// taskOutputs has each task's, in the order of a reply.
var taskOutputs = map[string][]output{
	codecs.TaskTextGeneration:         generationOutputs,
	codecs.TaskText2Text:              generationOutputs,
	codecs.TaskSummarization:          generationOutputs,
	codecs.TaskCustom:                 {pipelineOutput, textOutput},
	codecs.TaskTranslation:            generationOutputs,
	codecs.TaskFeatureExtraction:      {pipelineOutput, {name: "last_hidden_state", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput, truncatedOutput},
	codecs.TaskSentenceEmbeddings:     {{name: "embedding", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput, onRequest(pipelineOutput), truncatedOutput},
	codecs.TaskSentenceSimilarity:     {pipelineOutput, vectorOf("score", v2.FP32), truncatedOutput},
	codecs.TaskTextRanking:            {pipelineOutput, vectorOf("score", v2.FP32), vectorOf("ranking", v2.Int64), promptTokensOutput, truncatedOutput},
	codecs.TaskTextClassification:     labelOutputs,
	codecs.TaskZeroShotClassification: labelOutputs,
	codecs.TaskTokenClassification: {
		pipelineOutput, vectorOf("label", v2.Bytes), vectorOf("score", v2.FP32), vectorOf("word", v2.Bytes),
		vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
	},
	codecs.TaskQuestionAnswering: {
		pipelineOutput, vectorOf("answer", v2.Bytes), vectorOf("score", v2.FP32),
		vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
	},
	codecs.TaskImageClassification:         imageLabelOutputs,
	codecs.TaskZeroShotImageClassification: imageLabelOutputs,
	codecs.TaskImageFeatureExtraction:      {pipelineOutput, {name: "embedding", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}},
	codecs.TaskSpeechRecognition:           {pipelineOutput, vectorOf("text", v2.Bytes), vectorOf("language", v2.Bytes)},
	codecs.TaskFillMask: {
		pipelineOutput, matrixOf("token_str", v2.Bytes), matrixOf("token", v2.Int64), matrixOf("score", v2.FP32),
		vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
	},
}

var generationOutputs = []output{
	pipelineOutput, vectorOf("generated_text", v2.Bytes), vectorOf("finish_reason", v2.Bytes), promptTokensOutput,
	vectorOf("generated_tokens", v2.Int64), textOutput, detailsOutput, messageOutput, contentOutput,
}

var labelOutputs = []output{pipelineOutput, matrixOf("label", v2.Bytes), matrixOf("score", v2.FP32), promptTokensOutput, truncatedOutput}

var imageLabelOutputs = []output{pipelineOutput, matrixOf("label", v2.Bytes), matrixOf("score", v2.FP32)}

// pipelineOutput is what MLServer's runtime makes of the pipeline's result.
var pipelineOutput = output{name: "output", datatype: v2.Bytes, shape: []int64{-1, 1}}

var promptTokensOutput = vectorOf("prompt_tokens", v2.Int64)

// textOutput is the generate extension's.
var textOutput = onRequest(vectorOf("text_output", v2.Bytes))

var detailsOutput = onRequest(vectorOf("details", v2.Bytes))

var truncatedOutput = onRequest(vectorOf("truncated", v2.Bool))

func vectorOf(name string, datatype v2.Datatype) output {
	return output{name: name, datatype: datatype, shape: []int64{-1}}
}

func matrixOf(name string, datatype v2.Datatype) output {
	return output{name: name, datatype: datatype, shape: []int64{-1, -1}}
}

func onRequest(o output) output {
	o.onRequest = true
	return o
}

func hasOutput(outputs []output, name string) bool {
	return slices.ContainsFunc(outputs, func(o output) bool { return o.name == name })
}

// selectOutputs keeps the request's order.
func selectOutputs(task string, requested []v2.RequestedOutput) (selected []output, _ error) {
	all := taskOutputs[task]
	if len(requested) == 0 {
		return slices.DeleteFunc(slices.Clone(all), func(o output) bool { return o.onRequest }), nil
	}
	for _, r := range requested {
		i := slices.IndexFunc(all, func(o output) bool { return o.name == r.Name })
		if i < 0 {
			names := convertAll(all, func(o output) string { return o.name })
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model has %s", quote.Value(r.Name), strings.Join(names, ", "))
		}
		if !hasOutput(selected, r.Name) {
			selected = append(selected, all[i])
		}
	}
	return selected, nil
}

func (o output) parameters() v2.Parameters {
	switch {
	case o.name == pipelineOutput.name, o.name == detailsOutput.name, o.name == messageOutput.name:
		return v2.Parameters{"content_type": convention.JSONList}
	case o.datatype == v2.Bytes:
		return v2.Parameters{"content_type": convention.String}
	default:
		return v2.Parameters{"content_type": convention.Array}
	}
}

func (o output) metadata(width int) v2.TensorMetadata {
	shape := slices.Clone(o.shape)
	if i := slices.Index(shape, vectorWidth); i >= 0 {
		shape[i] = int64(width)
	}
	return v2.TensorMetadata{Name: o.name, Datatype: o.datatype, Shape: shape, Parameters: o.parameters()}
}
