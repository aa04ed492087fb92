package tgi

import (
	"context"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

func (s *server) acquireAny(r *http.Request) (codecs.TextModel, func(), error) {
	name := route.ModelName(r)
	return s.backend.Acquire(r.Context(), name, route.TasksForAny(s.backend, name))
}

func (s *server) health(w http.ResponseWriter, r *http.Request) error {
	if name := route.ModelName(r); name != "" {
		model, release, err := s.backend.Acquire(r.Context(), name, nil)
		if err != nil {
			return err
		}
		info := model.TextInfo()
		release()
		if diagnoser, ok := s.backend.(v2.Diagnoser); ok {
			if cause := diagnoser.WhyNotReady(r.Context(), info.Name, info.Version); cause != nil {
				return cause
			}
		}
	}
	if ready, err := s.backend.ServerReady(r.Context()); err != nil {
		return err
	} else if !ready {
		return v2.Errorf(v2.NotReady, "the server is not ready: a model is loading, failed to load or cannot answer, or the server is shutting down")
	}
	// KServe's V1 client asks there whether the server is live.
	if r.URL.Path == "/" {
		return route.WriteJSON(w, http.StatusOK, map[string]string{"status": "alive"})
	}
	// TGI sends no body, and the toolkit of Inference Endpoints sends this one.
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(w, "Ok")
	return nil
}

type info struct {
	ModelID               string  `json:"model_id"`
	ModelSHA              *string `json:"model_sha"`
	ModelPipelineTag      string  `json:"model_pipeline_tag"`
	MaxConcurrentRequests int     `json:"max_concurrent_requests"`
	MaxBestOf             int     `json:"max_best_of"`
	MaxStopSequences      int     `json:"max_stop_sequences"`
	MaxInputTokens        int     `json:"max_input_tokens"`
	// MaxInputLength is the older name of MaxInputTokens, and TEI's.
	MaxInputLength     int     `json:"max_input_length"`
	MaxTotalTokens     int     `json:"max_total_tokens"`
	MaxClientBatchSize int     `json:"max_client_batch_size"`
	ValidationWorkers  int     `json:"validation_workers"`
	Router             string  `json:"router"`
	Version            string  `json:"version"`
	SHA                *string `json:"sha"`
	DockerLabel        *string `json:"docker_label"`
}

func (s *server) info(w http.ResponseWriter, r *http.Request) error {
	model, release, err := s.acquireAny(r)
	if err != nil {
		return err
	}
	defer release()
	m := model.TextInfo()
	return route.WriteJSON(w, http.StatusOK, info{
		ModelID: m.Source, ModelPipelineTag: m.Task,
		MaxConcurrentRequests: m.MaxConcurrent, MaxClientBatchSize: m.Limits.MaxTexts,
		MaxBestOf: m.Limits.MaxReturnSequences, MaxStopSequences: m.Limits.MaxStopStrings,
		MaxInputTokens: m.MaxInputTokens, MaxInputLength: m.MaxInputTokens, MaxTotalTokens: m.MaxTotalTokens,
		// Each request is validated on a goroutine of its own.
		ValidationWorkers: runtime.GOMAXPROCS(0),
		Router:            "ortserve", Version: s.api.Version,
	})
}

type token struct {
	ID      int32  `json:"id"`
	Text    string `json:"text"`
	Start   int    `json:"start"`
	Stop    int    `json:"stop"`
	Special bool   `json:"special"`
}

// tokenize nests its reply for a list of texts and, as TEI does, for an encoder.
func (s *server) tokenize(w http.ResponseWriter, r *http.Request) error {
	body, err := s.api.ReadObject(r, apicall.TemplateMembers...)
	if err != nil {
		return err
	}
	if s.vllm.Tokenize(w, r, body) {
		return nil
	}
	addSpecialTokens := true
	if body["add_special_tokens"] != nil {
		if addSpecialTokens, err = route.TakeBool(body, "add_special_tokens"); err != nil {
			return err
		}
	}
	inputs := route.Take(body, "inputs")
	texts, isList := inputs.([]any)
	if !isList {
		texts = []any{inputs}
	}
	maps.DeleteFunc(body, func(_ string, value any) bool { return value == nil })
	model, release, err := s.acquireAny(r)
	if err != nil {
		return err
	}
	defer release()
	lists, err := tokenizeAll(r.Context(), model, texts, addSpecialTokens)
	if err != nil {
		return err
	}
	route.Report(w, slices.Sorted(maps.Keys(body)), nil)
	if !isList && codecs.Generates(model.TextInfo().Task) {
		return route.WriteJSON(w, http.StatusOK, lists[0])
	}
	return route.WriteJSON(w, http.StatusOK, lists)
}

// maxTokenizeBytes is TGI's limit on a body. A token's entry takes far more memory than its text.
const maxTokenizeBytes = 2_000_000

func tokenizeAll(ctx context.Context, model codecs.TextModel, texts []any, addSpecialTokens bool) ([][]token, error) {
	if limit := model.TextInfo().Limits.MaxTexts; len(texts) > limit {
		return nil, v2.Errorf(v2.Invalid, "inputs has %d texts, which exceeds the limit of %d (--max-texts)", len(texts), limit)
	}
	lists, size := make([][]token, len(texts)), 0
	for i, item := range texts {
		text, ok := item.(string)
		if !ok {
			return nil, v2.Errorf(v2.Invalid, "inputs: must be a string or a list of strings, but has %s", route.Describe(item))
		}
		if size += len(text); size > maxTokenizeBytes {
			return nil, v2.Errorf(v2.TooLarge, "inputs: /tokenize takes at most %d bytes of text; split the request", maxTokenizeBytes)
		}
		spans, err := model.Tokenize(ctx, text, addSpecialTokens)
		if err != nil {
			return nil, err
		}
		lists[i] = make([]token, len(spans))
		for j, span := range spans {
			lists[i][j] = token{span.ID, span.Text, span.Start, span.End, span.Special}
		}
	}
	return lists, nil
}
