package route

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
)

// placeholders fill the required field for a server that has only one model.
var placeholders = []string{"", "tgi", "tei", "dummy", "default", "-"}

// ChooseModel reads a body's model. It is empty when the choice is the backend's.
func ChooseModel(backend codecs.Backend, r *http.Request, sent any) (string, error) {
	id, isText := sent.(string)
	if !isText && sent != nil {
		return "", codecs.Refuse("model", "must be a name that /v1/models lists, not %s", Describe(sent))
	}
	if inPath := ModelName(r); inPath != "" {
		return agree(backend.TextModels(), inPath, id)
	}
	switch matches := ModelsCalled(backend.TextModels(), id); {
	case len(matches) > 1:
		return "", codecs.Refuse("model", "%s is served more than once: use a name such as %q or %q", Describe(id), matches[0].Name, matches[1].Name)
	case len(matches) == 1:
		return matches[0].Name, nil
	case slices.Contains(placeholders, id):
		return "", nil
	default: // The backend knows whether it pins a version, or is loading, failed or unknown.
		return id, nil
	}
}

// agree chooses the model of a path, at the version that the path or the body pins.
// A body that names no model of ours is taken for a placeholder.
func agree(all []codecs.TextInfo, inPath, inBody string) (string, error) {
	pathName, pathPins := PinOf(all, inPath)
	bodyName, bodyPins := PinOf(all, inBody)
	matches := ModelsCalled(all, bodyName)
	switch {
	case len(matches) > 0 && !slices.ContainsFunc(matches, named(pathName)), pathPins && bodyPins && inPath != inBody:
		return "", codecs.Refuse("model", "%s is not the model that the path names, %s", Describe(inBody), Describe(inPath))
	case bodyPins:
		return inBody, nil
	default:
		return inPath, nil
	}
}

// PinOf finds the name in an id that is NAME@VERSION, for one of these models.
func PinOf(all []codecs.TextInfo, id string) (name string, pins bool) {
	if at := strings.LastIndex(id, "@"); at > 0 && !slices.ContainsFunc(all, named(id)) && slices.ContainsFunc(all, named(id[:at])) {
		return id[:at], true
	}
	return id, false
}

func named(name string) func(codecs.TextInfo) bool {
	return func(info codecs.TextInfo) bool { return info.Name == name }
}

// ModelsCalled goes by name or else by source, since users of vLLM and
// InferenceClient send a Hub id.
func ModelsCalled(all []codecs.TextInfo, id string) []codecs.TextInfo {
	if i := slices.IndexFunc(all, named(id)); i >= 0 {
		return all[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(all), func(info codecs.TextInfo) bool {
		return id == "" || info.Source != id && !strings.HasPrefix(info.Source, id+"@")
	})
}

// TasksForAny is for a route that any text model can answer. Unless the request
// names one, a model that generates comes first.
func TasksForAny(backend codecs.Backend, name string) []string {
	if name == "" && slices.ContainsFunc(backend.TextModels(), func(info codecs.TextInfo) bool { return codecs.Generates(info.Task) }) {
		return codecs.GenerativeTasks()
	}
	return nil
}
