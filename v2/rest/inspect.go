package rest

import (
	"net/http"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

func (s *server) modelConfig(w http.ResponseWriter, r *http.Request) error {
	inspector, err := extension[v2.Inspector](s.service, "model configuration extension")
	if err != nil {
		return err
	}
	name, version := modelOf(r)
	config, err := inspector.ModelConfig(r.Context(), name, version)
	if err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, wire.NewConfig(config))
}

func (s *server) statistics(w http.ResponseWriter, r *http.Request) error {
	inspector, err := extension[v2.Inspector](s.service, "statistics extension")
	if err != nil {
		return err
	}
	name, version := modelOf(r)
	statistics, err := inspector.ModelStatistics(r.Context(), name, version)
	if err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, wire.NewStatistics(statistics))
}
