package endpoints

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// cutByDefault are the tasks of sentence-transformers and TEI, which truncate unasked.
var cutByDefault = []string{codecs.TaskSentenceEmbeddings, codecs.TaskSentenceSimilarity, codecs.TaskTextRanking}

// encode answers for every task that generates nothing.
func encode(w http.ResponseWriter, r *http.Request, model codecs.TextModel, body v2.Parameters, to audience) error {
	task := model.TextInfo().Task
	if streams, err := route.TakeBool(body, "stream"); err != nil {
		return err
	} else if streams {
		return v2.Errorf(v2.Invalid, "stream: this model does %s, which has no tokens to stream; leave it out", task)
	}
	req, err := readEncoderRequest(body, model.TextInfo())
	if err != nil {
		return err
	}
	lone := req.Lone
	if task == codecs.TaskTextClassification && to == forClient {
		req.Lone, req.Defaults["top_k"] = false, int64(-1)
	}
	compares := task == codecs.TaskSentenceEmbeddings && spreadComparison(req)
	result, err := run(w, r, model, req)
	if err != nil {
		return err
	}
	var reply any
	switch {
	case result.Value != nil:
		reply = result.Value
	case compares:
		reply = named("similarities", similarities(result.Embeddings), to)
	default:
		if reply, err = shape(result, task, lone, to); err != nil {
			return err
		}
	}
	return route.WriteJSON(w, http.StatusOK, reply)
}

// teiOptions are the parameters that TEI and InferenceClient put beside inputs.
var teiOptions = []string{"normalize", "truncate", "truncation_direction", "prompt_name", "dimensions", "raw_scores", "return_text", "top_n"}

func readEncoderRequest(body v2.Parameters, info codecs.TextInfo) (*codecs.Request, error) {
	if info.Task == codecs.TaskTextRanking && body["inputs"] == nil && (body["query"] != nil || body["texts"] != nil || !info.HasHandler) {
		if body["query"] == nil || body["texts"] == nil {
			return nil, v2.Errorf(v2.Invalid, `the body needs a query and texts, such as {"query": "Who?", "texts": ["Ann did."]}`)
		}
		body["inputs"] = map[string]any{"query": route.Take(body, "query"), "texts": route.Take(body, "texts")}
	}
	if format := route.Take(body, "encoding_format"); format != nil && format != "float" {
		return nil, v2.Errorf(v2.Invalid, "encoding_format: this route returns only float, not %s; /v1/embeddings has base64", route.Describe(format))
	}
	req, err := readRequest(body, info)
	if err != nil {
		return nil, err
	}
	if slices.Contains(cutByDefault, info.Task) {
		req.Defaults["truncate"] = true
	}
	return req, moveParameters(req, req.Fields, teiOptions)
}

// spreadComparison turns a request for similarities, which TEI answers with any
// embedding model, into one for the source's embedding and then the others'.
func spreadComparison(req *codecs.Request) bool {
	if !req.Lone {
		return false
	}
	inputs, _ := req.Inputs[0].(map[string]any)
	sentences, _ := inputs["sentences"].([]any)
	if len(inputs) != 2 || inputs["source_sentence"] == nil || len(sentences) == 0 {
		return false
	}
	req.Inputs, req.Lone = append([]any{inputs["source_sentence"]}, sentences...), false
	return true
}

func similarities(embeddings []codecs.Embedding) []float32 {
	scores := []float32{}
	for _, other := range embeddings[1:] {
		var ab, aa, bb float64
		for i, x := range embeddings[0].Vector {
			a, b := float64(x), float64(other.Vector[i])
			ab, aa, bb = ab+a*b, aa+a*a, bb+b*b
		}
		scores = append(scores, float32(ab/max(math.Sqrt(aa*bb), math.SmallestNonzeroFloat64)))
	}
	return scores
}

func shape(result *codecs.Result, task string, lone bool, to audience) (any, error) {
	if task == codecs.TaskSentenceEmbeddings {
		vectors := vectorsOf(result)
		// A hook may have made several texts of the one.
		if lone && len(vectors) == 1 && to == forToolkit {
			return named("embeddings", vectors[0], to), nil
		}
		return named("embeddings", vectors, to), nil
	}
	outputs, err := result.Outputs()
	if err != nil {
		return nil, err
	}
	switch task {
	case codecs.TaskSentenceSimilarity:
		return named("similarities", outputs, to), nil
	case codecs.TaskTextClassification:
		if to == forClient {
			return convertEach(outputs, inList)
		}
	case codecs.TaskZeroShotClassification:
		if to == forClient {
			outputs, err = convertEach(outputs, labelScores)
		}
		if err == nil && lone && len(outputs) == 1 {
			return outputs[0], nil
		}
	case codecs.TaskQuestionAnswering:
		if len(outputs) == 1 {
			return outputs[0], nil
		}
	}
	return outputs, err
}

// named wraps a value as the toolkit does.
func named(key string, value any, to audience) any {
	if to == forToolkit {
		return map[string]any{key: value}
	}
	return value
}

func vectorsOf(result *codecs.Result) [][]float32 {
	vectors := make([][]float32, len(result.Embeddings))
	for i, embedding := range result.Embeddings {
		vectors[i] = embedding.Vector
	}
	return vectors
}

func convertEach(outputs []json.RawMessage, convert func(json.RawMessage) (json.RawMessage, error)) ([]json.RawMessage, error) {
	for i, output := range outputs {
		var err error
		if outputs[i], err = convert(output); err != nil {
			return nil, fmt.Errorf("reshaping the reply: %w", err)
		}
	}
	return outputs, nil
}

// inList wraps a text's only label, which the pipeline leaves bare.
func inList(output json.RawMessage) (json.RawMessage, error) {
	if output[0] == '[' {
		return output, nil
	}
	return json.Marshal([]json.RawMessage{output})
}

// labelScores pairs up the pipeline's two lists.
func labelScores(output json.RawMessage) (json.RawMessage, error) {
	var lists struct {
		Labels []string
		Scores []float32
	}
	if err := json.Unmarshal(output, &lists); err != nil {
		return nil, err
	}
	type labelScore struct {
		Label string  `json:"label"`
		Score float32 `json:"score"`
	}
	pairs := make([]labelScore, len(lists.Labels))
	for i, label := range lists.Labels {
		pairs[i] = labelScore{Label: label, Score: lists.Scores[i]}
	}
	return json.Marshal(pairs)
}
