package endpoints

import (
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/internal/textgen"
	v2 "github.com/ortserve/ortserve/v2"
)

// likeTGI is false for the generative tasks that TGI does not have. Those keep
// the model's own defaults, such as its beams.
func likeTGI(info codecs.TextInfo) bool {
	return info.Task == codecs.TaskTextGeneration || info.Task == codecs.TaskText2Text
}

func (s *server) generate(w http.ResponseWriter, r *http.Request, model codecs.TextModel, body v2.Parameters) error {
	info := model.TextInfo()
	streams, err := route.TakeBool(body, "stream")
	if err != nil {
		return err
	}
	req, err := readRequest(body, info)
	if err != nil {
		return err
	}
	call := &textgen.Call{API: s.api, Model: model, Request: req}
	if likeTGI(info) {
		if err := call.UseDefaults(); err != nil {
			return err
		}
	}
	if streams {
		return call.Stream(w, r)
	}
	lone := req.Lone
	req.ValueAlone = true
	result, err := call.Run(w, r)
	if err != nil {
		return err
	}
	if result.Value != nil {
		return route.WriteJSON(w, http.StatusOK, result.Value)
	}
	replies, n := textgen.Replies(result, info.Task), result.Options.NumReturnSequences
	// The pipelines give each text of a list a list of its own, but an
	// encoder-decoder's unwraps lists of one.
	if lone || n == 1 && info.Task != codecs.TaskTextGeneration {
		return route.WriteJSON(w, http.StatusOK, replies)
	}
	return route.WriteJSON(w, http.StatusOK, slices.Collect(slices.Chunk(replies, n)))
}
