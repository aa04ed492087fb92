// Package route has what the HTTP routes of the APIs other than V2 share:
// reading a JSON body, and writing a reply, whole or as events.
package route

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
	"github.com/ortserve/ortserve/v2/rest"
)

// API is how one API reads requests and reports errors.
type API struct {
	rest.API
	codecs.RouteOptions
	// Failure gives an error's status and body.
	Failure func(error) (status int, body any)
}

// Handler writes a reply, or else returns an error before it has written any.
type Handler func(http.ResponseWriter, *http.Request) error

// Routes serves handle at path, and at /models/{name} followed by path.
func (a API) Routes(method, path string, handle Handler) []rest.Route {
	named := "/models/{name}"
	if path != "/" {
		named += path
	}
	handler := a.Handler(handle)
	return []rest.Route{{Method: method, Path: path, Handler: handler, API: a.API}, {Method: method, Path: named, Handler: handler, API: a.API}}
}

// Handler reports handle's error in the API's form.
func (a API) Handler(handle Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.URL.RawQuery != "" {
			w.Header().Set(warningsHeader, "the query string had no effect: put parameters in the body")
		}
		if err := handle(w, r); err != nil {
			a.Log(r, err)
			status, body := a.Failure(err)
			if chosen, ok := errors.AsType[*v2.StatusError](err); ok {
				status = chosen.Status
			}
			if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
				w.Header().Set("Retry-After", "1")
			}
			_ = WriteJSON(w, status, body) // An error's body always encodes.
		}
	})
}

// Log records err if it is the server's own fault.
func (a API) Log(r *http.Request, err error) {
	if a.OnError != nil {
		a.OnError(r.Context(), err)
	} else if v2.KindOf(err) == v2.Internal {
		slog.Error("request failed", "path", r.URL.Path, "error", err)
	}
}

// TakeQuery is for a route that reads the query string. A reply otherwise warns
// that it had no effect.
func TakeQuery(w http.ResponseWriter, r *http.Request) url.Values {
	w.Header().Del(warningsHeader)
	return r.URL.Query()
}

// ModelName is empty unless the path names a model.
func ModelName(r *http.Request) string { return r.PathValue("name") }

// ReadJSON parses the body whatever its Content-Type, since curl -d calls it a
// form. It also returns the JSON text, without a byte order mark. The members
// that trees names keep the order of their keys, as [jsontree] values.
func (a API) ReadJSON(r *http.Request, trees ...string) (any, json.RawMessage, error) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, nil, codecs.Invalid("the request has no body: send a JSON object")
	}
	limits := a.Limits.WithDefaults()
	value, err := jsontree.Parser{MaxDepth: limits.MaxJSONDepth, MaxValues: limits.MaxJSONValues()}.Plain(data, trees...)
	switch passed, isLimit := errors.AsType[*jsontree.LimitError](err); {
	case err == nil:
		return value, bytes.TrimPrefix(data, []byte("\uFEFF")), nil
	case isLimit && passed.IsDepth:
		return nil, nil, codecs.Invalid("the JSON is nested more than %d levels deep (--max-json-depth)", passed.Limit)
	case isLimit:
		return nil, nil, v2.Errorf(v2.TooLarge, "%w; split the request, or raise --max-request-bytes", err)
	case !bytes.Contains(data, []byte("{")):
		return nil, nil, codecs.Invalid("the body must be a JSON object, not a form or plain text: %w", err)
	default:
		return nil, nil, codecs.Invalid("%w", err)
	}
}

// ReadObject is ReadJSON for a body that must be an object.
func (a API) ReadObject(r *http.Request, trees ...string) (v2.Parameters, error) {
	value, _, err := a.ReadJSON(r, trees...)
	if err != nil {
		return nil, err
	}
	return AsObject("the body", value)
}

// AsObject takes null for an empty object.
func AsObject(name string, value any) (v2.Parameters, error) {
	switch object := value.(type) {
	case nil:
		return v2.Parameters{}, nil
	case map[string]any:
		return object, nil
	default:
		return nil, codecs.Invalid("%s must be a JSON object, not %s", name, Describe(value))
	}
}

// Take removes a member from an object. It is nil if there is none.
func Take(object v2.Parameters, name string) any {
	value := object[name]
	delete(object, name)
	return value
}

// TakeBool is Take for a flag that is false unless set.
func TakeBool(object v2.Parameters, name string) (bool, error) {
	value := Take(object, name)
	flag, err := params.DecodeBoolean(value)
	if err != nil && value != nil {
		return false, codecs.Refuse(name, "must be true or false, not %s", Describe(value))
	}
	return flag, nil
}

// IsFalse reports whether a flag is set, and to false in any of its spellings.
func IsFalse(value any) bool {
	flag, err := params.DecodeBoolean(value)
	return err == nil && !flag
}

// Describe writes a caller's value for a message: short, and on one line.
func Describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("%.60q", v)
	case []any, jsontree.Array:
		return "a list"
	case map[string]any, jsontree.Object:
		return "an object"
	default:
		return fmt.Sprint(v)
	}
}
