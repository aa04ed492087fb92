package openai

import (
	"maps"
	"net/http"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

type parameterList struct {
	list[params.Description]
	Chat      bool   `json:"chat"`
	MaskToken string `json:"mask_token,omitempty"`
}

// listParameters describes those of a model's task. A generator's defaults are those of a chat.
func (s *server) listParameters(w http.ResponseWriter, r *http.Request) error {
	model, release, err := s.backend.Acquire(r.Context(), route.ModelName(r), nil)
	if err != nil {
		return err
	}
	defer release()
	info, defaults := model.TextInfo(), v2.Parameters{}
	if codecs.Generates(info.Task) {
		defaults = apicall.SamplingDefaults(max(info.MaxTotalTokens, 1))
	}
	maps.Copy(defaults, info.Defaults)
	return route.WriteJSON(w, http.StatusOK, parameterList{list[params.Description]{Object: "list", Data: params.Describe(info.Task, defaults)}, info.Chats, info.MaskToken})
}
