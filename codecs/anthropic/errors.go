package anthropic

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/sse"
)

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusPaymentRequired:       "billing_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusServiceUnavailable:    "overloaded_error",
	http.StatusGatewayTimeout:        "timeout_error",
}

func failure(status int, message string) object {
	otherwise := "invalid_request_error"
	if status >= http.StatusInternalServerError {
		otherwise = "api_error"
	}
	return object{"type": "error", "error": object{"type": cmp.Or(errorTypes[status], otherwise), "message": message}}
}

// ErrorBody is the JSON of an error, for a request that is refused before it is routed.
func ErrorBody(status int, message string) string {
	line, _ := route.Line(failure(status, message)) // It always encodes.
	return string(line)
}

func failureOf(err error) (status int, body any) {
	status = v2.KindOf(err).HTTPStatus()
	if chosen, byHandler := errors.AsType[*v2.StatusError](err); byHandler {
		status = chosen.Status
	}
	if _, isLong := errors.AsType[*codecs.ContextError](err); isLong && status == http.StatusBadRequest {
		// At these words Claude Code compacts its history, and LiteLLM falls back.
		return status, failure(status, "prompt is too long: "+err.Error())
	}
	reply := failure(status, err.Error())
	if blamed, ok := errors.AsType[*codecs.FieldError](err); ok && blamed.Field == "thread" {
		// The client's tool runner asks for a thread by default, and at this code goes on without one.
		reply["error"].(object)["details"] = object{"error_code": "thread_unsupported_request"}
	}
	return status, reply
}

func refuseRoute(w http.ResponseWriter, status int, message string) {
	_ = route.WriteJSON(w, status, failure(status, message)) // It always encodes.
}

func endStream(events *sse.Writer, err error) {
	if err != nil {
		_, body := failureOf(err)
		line, _ := route.Line(body)         // It always encodes.
		_ = events.SendNamed("error", line) // If this fails, the client has gone.
	}
}
