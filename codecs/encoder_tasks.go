package codecs

import (
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// encoderTask is how one task reads a request, and what it gives.
type encoderTask struct {
	inputs textInputs
	// outputs are in the order of a reply.
	outputs []encoderOutput
}

type encoderOutput struct {
	name     string
	datatype v2.Datatype
	// shape has vectorWidth where the model's width goes.
	shape     []int64
	onRequest bool
}

const vectorWidth = -2

var encoderTasks = map[string]*encoderTask{
	TaskFeatureExtraction: {
		inputs:  textInputs{main: "text_inputs"},
		outputs: []encoderOutput{pipelineOutput, {name: "last_hidden_state", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput, truncatedOutput},
	},
	TaskSentenceEmbeddings: {
		inputs:  textInputs{main: "text_inputs"},
		outputs: []encoderOutput{{name: "embedding", datatype: v2.FP32, shape: []int64{-1, vectorWidth}}, promptTokensOutput, onRequest(pipelineOutput), truncatedOutput},
	},
	TaskSentenceSimilarity: {
		inputs:  textInputs{main: "sentences", partner: "source_sentence", partnerLeads: true},
		outputs: []encoderOutput{pipelineOutput, vectorOf("score", v2.FP32), truncatedOutput},
	},
	TaskTextRanking: {
		inputs:  textInputs{main: "texts", partner: "query", partnerLeads: true},
		outputs: []encoderOutput{pipelineOutput, vectorOf("score", v2.FP32), vectorOf("ranking", v2.Int64), promptTokensOutput, truncatedOutput},
	},
	TaskTextClassification: {
		inputs:  textInputs{main: "text_inputs", partner: "text_pair"},
		outputs: labelOutputs,
	},
	TaskZeroShotClassification: {
		inputs:  textInputs{main: "text_inputs", positional: true},
		outputs: labelOutputs,
	},
	TaskTokenClassification: {
		inputs: textInputs{main: "text_inputs"},
		outputs: []encoderOutput{
			pipelineOutput, vectorOf("label", v2.Bytes), vectorOf("score", v2.FP32), vectorOf("word", v2.Bytes),
			vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
		},
	},
	TaskQuestionAnswering: {
		inputs: textInputs{main: "context", partner: "question", partnerLeads: true, positional: true},
		outputs: []encoderOutput{
			pipelineOutput, vectorOf("answer", v2.Bytes), vectorOf("score", v2.FP32),
			vectorOf("start", v2.Int64), vectorOf("end", v2.Int64), vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
		},
	},
	TaskFillMask: {
		inputs: textInputs{main: "text_inputs"},
		outputs: []encoderOutput{
			pipelineOutput, matrixOf("token_str", v2.Bytes), matrixOf("token", v2.Int64), matrixOf("score", v2.FP32),
			vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
		},
	},
}

var labelOutputs = []encoderOutput{pipelineOutput, matrixOf("label", v2.Bytes), matrixOf("score", v2.FP32), promptTokensOutput, truncatedOutput}

// pipelineOutput is what MLServer's runtime makes of the pipeline's result.
var pipelineOutput = encoderOutput{name: "output", datatype: v2.Bytes, shape: []int64{-1, 1}}

var promptTokensOutput = vectorOf("prompt_tokens", v2.Int64)

var truncatedOutput = onRequest(vectorOf("truncated", v2.Bool))

func vectorOf(name string, datatype v2.Datatype) encoderOutput {
	return encoderOutput{name: name, datatype: datatype, shape: []int64{-1}}
}

func matrixOf(name string, datatype v2.Datatype) encoderOutput {
	return encoderOutput{name: name, datatype: datatype, shape: []int64{-1, -1}}
}

func onRequest(o encoderOutput) encoderOutput {
	o.onRequest = true
	return o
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
			return nil, v2.Errorf(v2.Invalid, "unknown output %s: this model has %s", quote.Value(r.Name), strings.Join(names, ", "))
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
		return v2.Parameters{"content_type": convention.JSONList}
	case o.datatype == v2.Bytes:
		return v2.Parameters{"content_type": convention.String}
	default:
		return v2.Parameters{"content_type": convention.Array}
	}
}
