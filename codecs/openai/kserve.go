package openai

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// KServe's V1 has the same two paths for its list of models and its check of
// one, so those replies have the members of both APIs.

type modelList struct {
	list[modelCard]
	Names []string `json:"models"`
}

type modelStatus struct {
	// modelCard is nil for a model that reads no text.
	*modelCard
	Name  string `json:"name"`
	Ready bool   `json:"ready"`
}

func (s *server) modelNames(r *http.Request) []string {
	names := []string{}
	if name := route.ModelName(r); name != "" {
		names = append(names, name)
	} else if directory, ok := s.backend.(codecs.Directory); ok {
		names = append(names, directory.ModelNames()...)
	}
	return names
}

// checkReady fails for a model of any kind that is there and cannot answer.
func (s *server) checkReady(r *http.Request, name string) (isKnown bool, _ error) {
	diagnoser, ok := s.backend.(v2.Diagnoser)
	if !ok {
		return false, nil
	}
	switch err := diagnoser.WhyNotReady(r.Context(), name, ""); {
	case err == nil:
		return true, nil
	case v2.KindOf(err) == v2.NotFound:
		return false, nil
	default:
		return true, v2.Errorf(v2.NotReady, "%w", err)
	}
}
