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
	if inPath := route.ModelName(r); inPath != "" {
		return s.agree(inPath, id)
	}
	switch matches := s.modelsCalled(id); {
	case len(matches) > 1:
		return "", codecs.Refuse("model", "%s is served more than once: use a name such as %q or %q", route.Describe(id), matches[0].Name, matches[1].Name)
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
func (s *server) agree(inPath, inBody string) (string, error) {
	all := s.backend.TextModels()
	pathName, pathPins := pinOf(all, inPath)
	bodyName, bodyPins := pinOf(all, inBody)
	matches := s.modelsCalled(bodyName)
	switch {
	case len(matches) > 0 && !slices.ContainsFunc(matches, named(pathName)), pathPins && bodyPins && inPath != inBody:
		return "", codecs.Refuse("model", "%s is not the model that the path names, %s", route.Describe(inBody), route.Describe(inPath))
	case bodyPins:
		return inBody, nil
	default:
		return inPath, nil
	}
}

// pinOf finds the name in an id that is NAME@VERSION, for one of these models.
func pinOf(all []codecs.TextInfo, id string) (name string, pins bool) {
	if at := strings.LastIndex(id, "@"); at > 0 && !slices.ContainsFunc(all, named(id)) && slices.ContainsFunc(all, named(id[:at])) {
		return id[:at], true
	}
	return id, false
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
	// Version is the one that answers to ID, and Versions all that can be pinned.
	Version  string   `json:"model_version,omitempty"`
	Versions []string `json:"versions,omitempty"`
	// As in vLLM, an adapter has its source for Root and its base model for Parent.
	Root   string `json:"root,omitempty"`
	Parent string `json:"parent,omitempty"`
}

type list[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
}

func (s *server) cardOf(id string, info codecs.TextInfo) modelCard {
	// Clients fill this with a prompt, and an encoder-decoder's source has a limit of its own.
	longest := info.MaxInputTokens
	if info.Task == codecs.TaskTextGeneration {
		longest = info.MaxTotalTokens
	}
	card := modelCard{id, "model", s.started.Unix(), "ortserve", longest, info.Version, info.Versions, "", info.Base}
	if info.Base != "" {
		card.Root = info.Source
	}
	return card
}

// findCard takes NAME or NAME@VERSION.
func (s *server) findCard(r *http.Request, id string) (modelCard, error) {
	model, release, err := s.backend.Acquire(r.Context(), id, nil)
	if err != nil {
		return modelCard{}, err
	}
	defer release()
	return s.cardOf(id, model.TextInfo()), nil
}

func (s *server) listModels(w http.ResponseWriter, r *http.Request) error {
	cards := []modelCard{}
	if name := route.ModelName(r); name != "" {
		card, err := s.findCard(r, name)
		if err != nil {
			return err
		}
		cards = append(cards, card)
	} else {
		for _, info := range s.backend.TextModels() {
			cards = append(cards, s.cardOf(info.Name, info))
		}
	}
	return route.WriteJSON(w, http.StatusOK, modelList{list[modelCard]{"list", cards}, s.modelNames(r)})
}

func (s *server) showModel(w http.ResponseWriter, r *http.Request) error {
	status := modelStatus{Name: r.PathValue("id"), Ready: true}
	if matches := s.modelsCalled(status.Name); len(matches) > 0 {
		status.modelCard, status.Name = new(s.cardOf(matches[0].Name, matches[0])), matches[0].Name
	} else if _, pins := pinOf(s.backend.TextModels(), status.Name); pins {
		card, err := s.findCard(r, status.Name)
		if err != nil {
			return err
		}
		status.modelCard = &card
	}
	isKnown, err := s.checkReady(r, status.Name)
	if err != nil {
		return err
	}
	if status.modelCard == nil && !isKnown {
		return v2.Errorf(v2.NotFound, "no model named %s is serving; /v1/models lists those that are", route.Describe(status.Name))
	}
	return route.WriteJSON(w, http.StatusOK, status)
}
