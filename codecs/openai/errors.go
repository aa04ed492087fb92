package openai

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

type failure struct {
	Error problem `json:"error"`
}

type problem struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    *string `json:"code"`
}

func failureOf(err error) (status int, body any) {
	status = v2.KindOf(err).HTTPStatus()
	p := problem{Message: err.Error(), Type: "invalid_request_error"}
	if blamed, ok := errors.AsType[*codecs.FieldError](err); ok && status == http.StatusBadRequest {
		p.Param = &blamed.Field
	}
	tooLong, isLong := errors.AsType[*codecs.ContextError](err)
	switch _, byHandler := errors.AsType[*v2.StatusError](err); {
	case status >= http.StatusInternalServerError:
		p.Type = "server_error"
	case status == http.StatusTooManyRequests:
		p.Type, p.Code = "rate_limit_error", new("rate_limit_exceeded")
	case status == http.StatusNotFound && !byHandler:
		p.Param, p.Code = new("model"), new("model_not_found")
	case isLong: // LiteLLM looks in the message for its first words, and LangChain for the code.
		p.Code = new("context_length_exceeded")
		p.Message = fmt.Sprintf("This model's maximum context length is %d tokens (%s): %s", tooLong.Limit, *p.Code, p.Message)
	}
	return status, failure{p}
}

// problemOf is what an error's body has inside.
func problemOf(err error) any { return Failure(err).(failure).Error }

func refuseRoute(w http.ResponseWriter, status int, message string) {
	_ = route.WriteJSON(w, status, failure{problem{Message: message, Type: "invalid_request_error", Code: new("unknown_url")}}) // It always encodes.
}
