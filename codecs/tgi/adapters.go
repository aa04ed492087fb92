package tgi

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// acquireAdapted takes the adapter that a body names in place of the route's model.
func (s *server) acquireAdapted(r *http.Request, body v2.Parameters) (codecs.TextModel, func(), error) {
	inPath := route.ModelName(r)
	parameters, _ := body["parameters"].(map[string]any)
	sent := route.Take(parameters, "adapter_id")
	if sent == nil {
		return s.backend.Acquire(r.Context(), inPath, codecs.GenerativeTasks())
	}
	for _, info := range s.backend.TextModels() {
		if info.Base != "" && sent == info.Name && (inPath == "" || inPath == info.Base || inPath == info.Name) {
			return s.backend.Acquire(r.Context(), info.Name, codecs.GenerativeTasks())
		}
	}
	return nil, nil, v2.Errorf(v2.Invalid, "adapter_id: %s is not an adapter that is loaded for this model; /v1/models lists those that are", route.Describe(sent))
}
