package rest

import (
	"net/http"

	v2 "github.com/ortserve/ortserve/v2"
)

func (s *server) serverLive(w http.ResponseWriter, r *http.Request) error {
	live, err := s.service.ServerLive(r.Context())
	if err != nil {
		return err
	}
	return writeHealth(w, r, live, "the server is not live", map[string]any{"live": live})
}

func (s *server) serverReady(w http.ResponseWriter, r *http.Request) error {
	ready, err := s.service.ServerReady(r.Context())
	if err != nil {
		return err
	}
	// KServe's client reads "ready"; the specification calls the same answer "live".
	return writeHealth(w, r, ready, "the server is not ready; POST /v2/repository/index gives each model's state",
		map[string]any{"ready": ready, "live": ready})
}

func (s *server) modelReady(w http.ResponseWriter, r *http.Request) error {
	name, version := modelOf(r)
	ready, err := s.service.ModelReady(r.Context(), name, version)
	if err != nil {
		return err
	}
	otherwise := "the model is not ready"
	if diagnoser, ok := s.service.(v2.Diagnoser); ok && !ready {
		if cause := diagnoser.WhyNotReady(r.Context(), name, version); cause != nil {
			otherwise += ": " + cause.Error()
		}
	}
	return writeHealth(w, r, ready, otherwise, map[string]any{"name": name, "ready": ready})
}

func writeHealth(w http.ResponseWriter, r *http.Request, healthy bool, otherwise string, reply map[string]any) error {
	if healthy {
		return writeJSON(w, r, http.StatusOK, reply)
	}
	reply["error"] = otherwise
	return writeJSON(w, r, v2.NotReady.HTTPStatus(), reply)
}

func (s *server) serverMetadata(w http.ResponseWriter, r *http.Request) error {
	metadata, err := s.service.ServerMetadata(r.Context())
	if err != nil {
		return err
	}
	reply := *metadata
	reply.Extensions = orEmpty(reply.Extensions)
	return writeJSON(w, r, http.StatusOK, reply)
}

func (s *server) modelMetadata(w http.ResponseWriter, r *http.Request) error {
	name, version := modelOf(r)
	metadata, err := s.service.ModelMetadata(r.Context(), name, version)
	if err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, map[string]any{
		"name":     metadata.Name,
		"versions": orEmpty(metadata.Versions),
		"platform": metadata.Platform,
		"inputs":   describeTensors(metadata.Inputs),
		"outputs":  describeTensors(metadata.Outputs),
	})
}

func describeTensors(tensors []v2.TensorMetadata) []any {
	described := make([]any, len(tensors))
	for i, t := range tensors {
		members := map[string]any{"name": t.Name, "datatype": t.Datatype, "shape": orEmpty(t.Shape)}
		if len(t.Parameters) > 0 {
			members["parameters"] = t.Parameters
		}
		described[i] = members
	}
	return described
}

// orEmpty makes a nil slice encode as [], where the schemas allow no null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
