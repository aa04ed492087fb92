package kserve

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
)

func (s *server) predictFromTensors(w http.ResponseWriter, r *http.Request, model *v2.ModelMetadata) error {
	body, err := s.api.ReadObject(r, "instances", "inputs")
	if err != nil {
		return err
	}
	sent, err := readRequest(body)
	if err != nil {
		return err
	}
	inputs, err := inputReader{model.Inputs, s.api.Limits.WithDefaults().MaxTensorRank}.read(sent)
	if err != nil {
		return codecs.Refuse(sent.member(), "%w", err)
	}
	result, err := s.backend.Infer(r.Context(), &v2.InferRequest{
		ModelName: model.Name, ModelVersion: r.PathValue("version"), Inputs: inputs, Parameters: sent.parameters, Fields: sent.fields,
	})
	if err != nil {
		return err
	}
	answer, err := s.tensorReply(r.Context(), sent, result.Outputs)
	if err != nil {
		return err
	}
	if ignored, _ := result.Parameters["ignored_parameters"].(string); ignored != "" {
		route.Report(w, []string{ignored}, nil)
	}
	return route.WriteJSON(w, http.StatusOK, answer)
}

// tensorReply answers inputs in both forms, since KServe's clients read
// predictions there and TensorFlow Serving's read outputs.
func (s *server) tensorReply(ctx context.Context, sent request, outputs []v2.Tensor) (answer reply, err error) {
	if err := v2.ChargeReply(ctx, arrays.NestedCost(outputs), "send fewer instances, or call V2"); err != nil {
		return answer, err
	}
	values := make(map[string]any, len(outputs))
	for _, output := range outputs {
		if values[output.Name], err = arrays.Nested(output); err != nil {
			return answer, err
		}
	}
	if answer.Outputs = values; len(outputs) == 1 {
		answer.Outputs = values[outputs[0].Name]
	}
	switch estimate, isEstimator := s.estimate(outputs); {
	case isEstimator && !sent.hasSignature:
		answer.Predictions, err = arrays.Nested(estimate)
	case len(outputs) > 1 && haveRows(outputs):
		answer.Predictions = byRow(values, int(outputs[0].Shape[0]))
	default:
		answer.Predictions = answer.Outputs
	}
	if !sent.isColumnar {
		answer.Outputs = nil
	}
	return answer, err
}

// estimate is what an estimator's own predict would return, for the outputs that
// the exporters of scikit-learn, XGBoost and LightGBM give it.
func (s *server) estimate(outputs []v2.Tensor) (_ v2.Tensor, isEstimator bool) {
	var names []string
	for _, output := range outputs {
		names = append(names, output.Name)
	}
	switch strings.Join(names, " ") {
	case "label probabilities", "output_label output_probability":
		if s.probabilities {
			return outputs[1], true
		}
		return outputs[0], true
	case "label scores":
		return outputs[0], true
	case "variable":
		values := outputs[0]
		if len(values.Shape) == 2 && values.Shape[1] == 1 {
			values.Shape = values.Shape[:1]
		}
		return values, true
	}
	return v2.Tensor{}, false
}

func haveRows(outputs []v2.Tensor) bool {
	return !slices.ContainsFunc(outputs, func(t v2.Tensor) bool { return len(t.Shape) == 0 || t.Shape[0] != outputs[0].Shape[0] })
}

func byRow(values map[string]any, count int) []map[string]any {
	rows := make([]map[string]any, count)
	for i := range rows {
		rows[i] = map[string]any{}
		for name, value := range values {
			rows[i][name] = value.([]any)[i]
		}
	}
	return rows
}
