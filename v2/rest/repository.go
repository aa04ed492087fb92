package rest

import (
	"context"
	"net/http"
	"slices"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

func (s *server) repositoryCall(r *http.Request) (v2.Repository, v2.Parameters, error) {
	repository, err := extension[v2.Repository](s.service, "model repository")
	if err != nil {
		return nil, nil, err
	}
	members, err := decodeBody(r, "", s.Limits, wire.DecodeParameters)
	return repository, members, err
}

func (s *server) listModels(w http.ResponseWriter, r *http.Request) error {
	repository, _, err := s.repositoryCall(r)
	if err != nil {
		return err
	}
	entries, err := repository.RepositoryIndex(r.Context(), true)
	if err != nil {
		return err
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name
	}
	slices.Sort(names)
	return writeJSON(w, r, http.StatusOK, map[string]any{"models": slices.Compact(names)})
}

func (s *server) repositoryIndex(w http.ResponseWriter, r *http.Request) error {
	repository, members, err := s.repositoryCall(r)
	if err != nil {
		return err
	}
	readyOnly, ok := members["ready"].(bool)
	if !ok && members["ready"] != nil {
		return v2.Errorf(v2.Invalid, "ready must be true or false")
	}
	detailed, ok := members["details"].(bool)
	if !ok && members["details"] != nil {
		return v2.Errorf(v2.Invalid, "details must be true or false")
	}
	// Only those who ask get more than the protocol's members, so no strict client meets any.
	if describer, ok := repository.(v2.Describer); ok && detailed {
		models, err := describer.DescribeModels(r.Context(), readyOnly)
		if err != nil {
			return err
		}
		return writeJSON(w, r, http.StatusOK, orEmpty(models))
	}
	entries, err := repository.RepositoryIndex(r.Context(), readyOnly)
	if err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, orEmpty(entries))
}

func (s *server) loadModel(w http.ResponseWriter, r *http.Request) error {
	return s.changeModel(w, r, "load", v2.Repository.LoadModel)
}

func (s *server) unloadModel(w http.ResponseWriter, r *http.Request) error {
	return s.changeModel(w, r, "unload", v2.Repository.UnloadModel)
}

func (s *server) changeModel(w http.ResponseWriter, r *http.Request, action string,
	change func(v2.Repository, context.Context, string, v2.Parameters) error,
) error {
	repository, members, err := s.repositoryCall(r)
	if err != nil {
		return err
	}
	params, ok := members["parameters"].(map[string]any)
	if !ok && members["parameters"] != nil {
		return v2.Errorf(v2.Invalid, "parameters must be an object")
	}
	name, _ := modelOf(r)
	if err := change(repository, r.Context(), name, params); err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, map[string]any{"name": name, action: true})
}
