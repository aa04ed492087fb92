package openai

import (
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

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

// maxModelLength is what clients fill with a prompt. An encoder-decoder's source has a limit of its own.
func maxModelLength(info codecs.TextInfo) int {
	if info.Task == codecs.TaskTextGeneration {
		return info.MaxTotalTokens
	}
	return info.MaxInputTokens
}

func (s *server) cardOf(id string, info codecs.TextInfo) modelCard {
	card := modelCard{id, "model", s.started.Unix(), "ortserve", maxModelLength(info), info.Version, info.Versions, "", info.Base}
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
	if matches := route.ModelsCalled(s.backend.TextModels(), status.Name); len(matches) > 0 {
		status.modelCard, status.Name = new(s.cardOf(matches[0].Name, matches[0])), matches[0].Name
	} else if _, pins := route.PinOf(s.backend.TextModels(), status.Name); pins {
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
