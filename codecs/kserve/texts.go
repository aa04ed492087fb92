package kserve

import (
	"context"
	"net/http"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/predictions"
	"github.com/ortserve/ortserve/codecs/internal/route"
	"github.com/ortserve/ortserve/codecs/params"
	v2 "github.com/ortserve/ortserve/v2"
)

func (s *server) predictFromTexts(w http.ResponseWriter, r *http.Request) error {
	body, err := s.api.ReadObject(r)
	if err != nil {
		return err
	}
	sent, err := readRequest(body)
	if err != nil {
		return err
	}
	name := route.ModelName(r)
	if version := r.PathValue("version"); version != "" {
		name += "@" + version
	}
	model, release, err := s.backend.Acquire(r.Context(), name, nil)
	if err != nil {
		return err
	}
	defer release()
	info := model.TextInfo()
	req := &codecs.Request{
		Inputs: codecs.PartsOf(params.AsList(sent.instances)...), Parameters: sent.parameters, Fields: sent.fields,
		ValueAlone: true, Names: codecs.Names{"inputs": sent.member()},
	}
	// An EndpointHandler gets its inputs as they were sent.
	if _, isList := sent.instances.([]any); info.Task == codecs.TaskCustom {
		req.Lone = !isList
	} else if predictions.Cover(info.Task) {
		predictions.Ask(req, info.Task)
	}
	result, err := model.Respond(r.Context(), req, nil)
	if err != nil {
		return err
	}
	answer, err := textReply(r.Context(), info, result)
	if err != nil {
		return err
	}
	route.Report(w, result.Ignored, result.Warnings)
	return route.WriteJSON(w, http.StatusOK, answer)
}

func textReply(ctx context.Context, info codecs.TextInfo, result *codecs.Result) (answer reply, err error) {
	switch {
	case result.Value != nil:
		answer.Predictions = result.Value
	case predictions.Cover(info.Task):
		if answer.Predictions, err = predictions.Of(ctx, info, result); predictions.HasOffsets(info) {
			shape, data := predictions.Offsets(result.Heads)
			answer.Outputs = []map[string]any{{"name": predictions.OffsetsOutput, "datatype": v2.Int64, "shape": shape, "data": data}}
		}
	case codecs.Generates(info.Task):
		answer.Predictions = generatedTexts(result)
	case info.Task == codecs.TaskQuestionAnswering && len(result.Readings) == 1 && len(result.Output) != 1:
		// The pipeline spreads a lone question's answers over its list.
		answer.Predictions = []any{result.Output}
	default:
		answer.Predictions = result.Output
	}
	return answer, err
}

// generatedTexts has a list for each instance only if it has several sequences.
func generatedTexts(result *codecs.Result) any {
	texts := make([]string, len(result.Generations))
	for i, generation := range result.Generations {
		texts[i] = generation.Text
	}
	if n := result.Options.NumReturnSequences; n > 1 {
		return slices.Collect(slices.Chunk(texts, n))
	}
	return texts
}
