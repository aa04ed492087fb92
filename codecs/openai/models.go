package openai

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

// placeholders fill the required field for a server that has only one model.
var placeholders = []string{"", "tgi", "tei", "dummy", "default", "-"}

// chooseModel is empty when the choice is the backend's.
func (s *server) chooseModel(r *http.Request, sent any) (string, error) {
	id, isText := sent.(string)
	if !isText && sent != nil {
		return "", codecs.Refuse("model", "must be a name that /v1/models lists, not %s", route.Describe(sent))
	}
	inPath := route.ModelName(r)
	switch matches := s.modelsCalled(id); {
	case inPath != "" && len(matches) > 0 && !slices.ContainsFunc(matches, named(inPath)):
		return "", codecs.Refuse("model", "%s is not the model that the path names, %s", route.Describe(id), route.Describe(inPath))
	case inPath != "":
		return inPath, nil
	case len(matches) > 1:
		return "", codecs.Refuse("model", "%s is served more than once: use a name such as %q or %q", route.Describe(id), matches[0].Name, matches[1].Name)
	case len(matches) == 1:
		return matches[0].Name, nil
	case slices.Contains(placeholders, id):
		return "", nil
	default: // The backend knows whether it is loading, failed or unknown.
		return id, nil
	}
}

func named(name string) func(codecs.TextInfo) bool {
	return func(info codecs.TextInfo) bool { return info.Name == name }
}

// modelsCalled goes by name or else by source, since users of vLLM and
// InferenceClient send a Hub id.
func (s *server) modelsCalled(id string) []codecs.TextInfo {
	all := s.backend.TextModels()
	if i := slices.IndexFunc(all, named(id)); i >= 0 {
		return all[i : i+1]
	}
	return slices.DeleteFunc(slices.Clone(all), func(info codecs.TextInfo) bool {
		return id == "" || info.Source != id && !strings.HasPrefix(info.Source, id+"@")
	})
}

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
	// MaxModelLength is vLLM's addition.
	MaxModelLength int `json:"max_model_len,omitempty"`
}

type list[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
}

func (s *server) cardOf(info codecs.TextInfo) modelCard {
	// Clients fill this with a prompt, and an encoder-decoder's source has a limit of its own.
	longest := info.MaxInputTokens
	if info.Task == codecs.TaskTextGeneration {
		longest = info.MaxTotalTokens
	}
	return modelCard{info.Name, "model", s.started.Unix(), "ortserve", longest}
}

func (s *server) listModels(w http.ResponseWriter, r *http.Request) error {
	cards := []modelCard{}
	if name := route.ModelName(r); name != "" {
		model, release, err := s.backend.Acquire(r.Context(), name, nil)
		if err != nil {
			return err
		}
		defer release()
		cards = append(cards, s.cardOf(model.TextInfo()))
	} else {
		for _, info := range s.backend.TextModels() {
			cards = append(cards, s.cardOf(info))
		}
	}
	return route.WriteJSON(w, http.StatusOK, list[modelCard]{"list", cards})
}

func (s *server) showModel(w http.ResponseWriter, r *http.Request) error {
	matches := s.modelsCalled(r.PathValue("id"))
	if len(matches) == 0 {
		return v2.Errorf(v2.NotFound, "no text model named %s is serving; /v1/models lists those that are", route.Describe(r.PathValue("id")))
	}
	return route.WriteJSON(w, http.StatusOK, s.cardOf(matches[0]))
}
