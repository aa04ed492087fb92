package textgen

import (
	"errors"
	"net/http"

	v2 "github.com/ortserve/ortserve/v2"
)

type failure struct {
	Error string `json:"error"`
	// Type is left out where TGI has none, and its client then goes by the status.
	Type string `json:"error_type,omitempty"`
}

// Failure is an error as TGI reports it.
func Failure(err error) (status int, body any) {
	if byHandler, ok := errors.AsType[*v2.StatusError](err); ok {
		return byHandler.Status, failure{Error: byHandler.Message}
	}
	switch kind := v2.KindOf(err); kind {
	case v2.Invalid:
		return http.StatusUnprocessableEntity, failure{"Input validation error: " + err.Error(), "validation"}
	case v2.Overloaded:
		return http.StatusTooManyRequests, failure{err.Error(), "overloaded"}
	case v2.Internal:
		return http.StatusFailedDependency, failure{"Request failed during generation: " + err.Error(), "generation"}
	default:
		return kind.HTTPStatus(), failure{Error: err.Error()}
	}
}
