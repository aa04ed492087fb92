package tgi

import (
	"net/http"
	"slices"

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
	infos := s.backend.TextModels()
	for _, info := range infos {
		if info.Base != "" && sent == info.Name && (inPath == "" || inPath == info.Base || inPath == info.Name) {
			isGuarded := func(base codecs.TextInfo) bool { return base.Name == info.Base && base.HasHandler }
			if inPath != info.Name && slices.ContainsFunc(infos, isGuarded) {
				return nil, nil, v2.Errorf(v2.Invalid, "adapter_id: this model has a handler, which its adapters lack; call the adapter by its own name")
			}
			return s.backend.Acquire(r.Context(), info.Name, codecs.GenerativeTasks())
		}
	}
	return nil, nil, v2.Errorf(v2.Invalid, "adapter_id: %s is not an adapter that is loaded for this model; /v1/models lists those that are", route.Describe(sent))
}
