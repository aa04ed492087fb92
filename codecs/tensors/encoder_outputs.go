package tensors

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/convention"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

type encoderOutput struct {
	name     string
	datatype v2.Datatype
	// shape has vectorWidth where the model's width goes.
	shape     []int64
	onRequest bool
}

const vectorWidth = -2

// encoderOutputs has each task's, in the order of a reply.
var encoderOutputs = map[string][]encoderOutput{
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
	codecs.TaskFillMask: {
		pipelineOutput, matrixOf("token_str", v2.Bytes), matrixOf("token", v2.Int64), matrixOf("score", v2.FP32),
		vectorOf("text_index", v2.Int64), promptTokensOutput, truncatedOutput,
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

func selectEncoderOutputs(task string, requested []v2.RequestedOutput) ([]encoderOutput, error) {
	all := encoderOutputs[task]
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

func (o encoderOutput) metadata(width int) v2.TensorMetadata {
	shape := slices.Clone(o.shape)
	if i := slices.Index(shape, vectorWidth); i >= 0 {
		shape[i] = int64(width)
	}
	return v2.TensorMetadata{Name: o.name, Datatype: o.datatype, Shape: shape, Parameters: o.parameters()}
}

func (o encoderOutput) tensor(result *codecs.Result) (v2.Tensor, error) {
	inputs := []int64{int64(len(result.Readings))}
	switch o.name {
	case pipelineOutput.name:
		return jsonList(result.Output)
	case promptTokensOutput.name:
		return v2.NewTensor("", inputs, convertAll(result.Readings, func(r codecs.Reading) int64 { return int64(r.PromptTokens) })), nil
	case truncatedOutput.name:
		return v2.NewTensor("", inputs, convertAll(result.Readings, func(r codecs.Reading) bool { return r.TruncatedTo > 0 })), nil
	case "embedding":
		return v2.NewTensor("", append(inputs, int64(len(result.Embeddings[0]))), slices.Concat(result.Embeddings...)), nil
	}
	tensor, found := result.Columns[o.name]
	if !found {
		return tensor, v2.Errorf(v2.Internal, "the model gave no %s", o.name)
	}
	return tensor, nil
}

func encoderReply(task string, result *codecs.Result, requested []v2.RequestedOutput) (*v2.InferResponse, error) {
	outputs, err := selectEncoderOutputs(task, requested)
	if err != nil {
		return nil, err
	}
	reply := &v2.InferResponse{Outputs: make([]v2.Tensor, len(outputs)), Parameters: replyParameters(result)}
	for i, o := range outputs {
		tensor, err := o.tensor(result)
		if err != nil {
			return nil, fmt.Errorf("encoding %s: %w", o.name, err)
		}
		tensor.Name, tensor.Parameters = o.name, o.parameters()
		reply.Outputs[i] = tensor
	}
	return reply, nil
}
