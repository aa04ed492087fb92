package endpoints

import (
	"maps"
	"net/http"
	"strconv"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

func (s *server) embed(w http.ResponseWriter, r *http.Request) error {
	body, err := s.api.ReadObject(r)
	if err != nil {
		return err
	}
	return s.answerAsTEI(w, r, body, codecs.TaskSentenceEmbeddings, func(result *codecs.Result) any { return result.Embeddings })
}

func (s *server) rerank(w http.ResponseWriter, r *http.Request) error {
	body, err := s.api.ReadObject(r)
	if err != nil || s.vllm.Rerank(w, r, body) {
		return err
	}
	return s.answerAsTEI(w, r, body, codecs.TaskTextRanking, func(result *codecs.Result) any { return result.Output })
}

// teiDefaults hold whatever the model's files say.
var teiDefaults = v2.Parameters{"normalize": true, "function_to_apply": "sigmoid"}

func (s *server) answerAsTEI(w http.ResponseWriter, r *http.Request, body v2.Parameters, task string, replyTo func(*codecs.Result) any) error {
	model, release, err := s.backend.Acquire(r.Context(), route.ModelName(r), []string{task})
	if err != nil {
		return err
	}
	defer release()
	req, err := readEncoderRequest(body, model.TextInfo())
	if err != nil {
		return err
	}
	maps.Copy(req.Defaults, teiDefaults)
	// TEI's clients send false, which must not unset the sigmoid.
	if route.IsFalse(req.Parameters["raw_scores"]) && req.Parameters["function_to_apply"] == nil {
		delete(req.Parameters, "raw_scores")
	}
	result, err := run(w, r, model, req)
	if err != nil {
		return err
	}
	var reply any = result.Value
	if result.Value == nil {
		reply = replyTo(result)
	}
	// TEI gives it in milliseconds, where TGI gives seconds.
	w.Header().Set("X-Compute-Time", w.Header().Get("X-Total-Time"))
	w.Header().Set("X-Compute-Tokens", strconv.Itoa(result.PromptTokens()))
	return route.WriteJSON(w, http.StatusOK, reply)
}

func teiFailure(err error) (status int, body any) {
	kind := v2.KindOf(err)
	status, name := kind.HTTPStatus(), "Validation"
	switch kind {
	case v2.Invalid:
		status = http.StatusUnprocessableEntity
	case v2.Overloaded:
		name = "Overloaded"
	case v2.NotReady:
		name = "Unhealthy"
	case v2.Internal:
		status, name = http.StatusFailedDependency, "Backend"
	}
	return status, map[string]string{"error": err.Error(), "error_type": name}
}
