package endpoints

import (
	"maps"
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
	return answer(w, r, model, req, to)
}

func answer(w http.ResponseWriter, r *http.Request, model codecs.TextModel, req *codecs.Request, to audience) error {
	task, lone := model.TextInfo().Task, req.Lone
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
		reply = shape(result, task, lone, to)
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
	keywords := takeKeywords(body, info)
	req, err := readRequest(body, info)
	if err == nil {
		err = moveParameters(req, keywords, slices.Sorted(maps.Keys(keywords)))
	}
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
	part, _ := req.Inputs[0].(codecs.JSON)
	inputs, _ := part.Value.(map[string]any)
	sentences, _ := inputs["sentences"].([]any)
	if len(inputs) != 2 || inputs["source_sentence"] == nil || len(sentences) == 0 {
		return false
	}
	req.Inputs, req.Lone = codecs.PartsOf(append([]any{inputs["source_sentence"]}, sentences...)...), false
	return true
}

func similarities(embeddings [][]float32) []float32 {
	scores := []float32{}
	for _, other := range embeddings[1:] {
		var ab, aa, bb float64
		for i, x := range embeddings[0] {
			a, b := float64(x), float64(other[i])
			ab, aa, bb = ab+a*b, aa+a*a, bb+b*b
		}
		scores = append(scores, float32(ab/max(math.Sqrt(aa*bb), math.SmallestNonzeroFloat64)))
	}
	return scores
}

func shape(result *codecs.Result, task string, lone bool, to audience) any {
	outputs := result.Output
	switch task {
	case codecs.TaskSentenceEmbeddings:
		// A hook may have made several texts of the one.
		if lone && len(result.Embeddings) == 1 && to == forToolkit {
			return named("embeddings", result.Embeddings[0], to)
		}
		return named("embeddings", result.Embeddings, to)
	case codecs.TaskSentenceSimilarity:
		return named("similarities", outputs, to)
	case codecs.TaskTextClassification:
		for i, output := range outputs {
			// The pipeline leaves a text's only label bare.
			if label, isBare := output.(codecs.LabelScore); isBare && to == forClient {
				outputs[i] = []codecs.LabelScore{label}
			}
		}
	case codecs.TaskZeroShotClassification:
		for i, output := range outputs {
			if labels, ok := output.(codecs.ZeroShotLabels); ok && to == forClient {
				outputs[i] = labelScores(labels)
			}
		}
		if lone && len(outputs) == 1 {
			return outputs[0]
		}
	case codecs.TaskSpeechRecognition:
		if lone && len(outputs) == 1 {
			return outputs[0]
		}
	case codecs.TaskQuestionAnswering:
		if len(outputs) == 1 {
			return outputs[0]
		}
	}
	return outputs
}

// named wraps a value as the toolkit does.
func named(key string, value any, to audience) any {
	if to == forToolkit {
		return map[string]any{key: value}
	}
	return value
}

// labelScores pairs up the pipeline's two lists.
func labelScores(lists codecs.ZeroShotLabels) []codecs.LabelScore {
	pairs := make([]codecs.LabelScore, len(lists.Labels))
	for i, label := range lists.Labels {
		pairs[i] = codecs.LabelScore{Label: label, Score: lists.Scores[i]}
	}
	return pairs
}
