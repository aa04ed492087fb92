package endpoints

import (
	"maps"
	"net/http"
	"reflect"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/internal/textgen"
	v2 "github.com/ortserve/ortserve/v2"
)

// fillFromQuery takes the query string for the parameters of a body that has
// none, as the toolkit does. It reports whether it did.
func fillFromQuery(body v2.Parameters, w http.ResponseWriter, r *http.Request) bool {
	if r.URL.RawQuery == "" || body["parameters"] != nil {
		return false
	}
	parameters := map[string]any{}
	for name, texts := range route.TakeQuery(w, r) {
		values := make([]any, len(texts))
		for i, text := range texts {
			values[i] = queryValue(text)
		}
		if parameters[name] = values[0]; len(values) > 1 {
			parameters[name] = values
		}
	}
	body["parameters"] = parameters
	return true
}

// queryValue is a number or a boolean if it can be, and otherwise a string.
func queryValue(text string) any {
	switch value, _ := v2.ParseJSON([]byte(text)); value.(type) {
	case bool, int64, uint64, float64:
		return value
	default:
		return text
	}
}

// bundles are the parameters that hold more: InferenceClient's, and the pipelines'.
var bundles = []string{"generate_parameters", "generation_parameters", "generate_kwargs", "tokenize_kwargs", "tokenizer_kwargs"}

func readRequest(body v2.Parameters, info codecs.TextInfo) (*codecs.Request, error) {
	req, err := textgen.ReadRequest(body, info)
	if err != nil {
		return nil, err
	}
	for _, name := range bundles {
		bundle, err := route.AsObject("parameters."+name, route.Take(req.Parameters, name))
		if err != nil {
			return nil, err
		}
		if err := moveParameters(req, bundle, slices.Sorted(maps.Keys(bundle))); err != nil {
			return nil, err
		}
	}
	return req, nil
}

// moveParameters takes the named members of another place into the request's parameters.
func moveParameters(req *codecs.Request, from v2.Parameters, names []string) error {
	for _, name := range names {
		value, found := from[name]
		if !found {
			continue
		}
		switch earlier := req.Parameters[name]; {
		case earlier == nil:
			req.Parameters[name] = value
		case value != nil && !reflect.DeepEqual(earlier, value):
			return v2.Errorf(v2.Invalid, "%.64q is set twice, to %s and to %s; send it once", name, route.Describe(earlier), route.Describe(value))
		}
		delete(from, name)
	}
	return nil
}
