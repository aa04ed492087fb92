package rest

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/cloudevents"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

// The generate extension's members, which are tensors to the service.
const (
	textInput     = "text_input"
	textOutput    = "text_output"
	detailsOutput = "details"
)

// finishReason is a member of the reply, and a parameter to the service.
const finishReason = "finish_reason"

const useInfer = "generate answers with one text; for more, call infer or infer_stream"

func (s *server) generate(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	// MLServer's generate is its infer by another name.
	if req.HasInputs {
		return s.replyWithTensors(w, r, req)
	}
	if err := fromGenerateRequest(req); err != nil {
		return err
	}
	resp, err := s.service.Infer(r.Context(), &req.InferRequest)
	if err != nil {
		return err
	}
	resp = identified(resp, req)
	reply, err := toGenerateReply(resp)
	if err != nil {
		return err
	}
	cloudevents.Describe(resp.ModelName, resp.ID, w.Header().Set)
	return writeJSON(w, r, http.StatusOK, reply)
}

func (s *server) generateStream(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	if req.HasInputs {
		return s.stream(w, r, req, appendTensorEvent)
	}
	if err := fromGenerateRequest(req); err != nil {
		return err
	}
	return s.stream(w, r, req, appendGenerateEvent)
}

// fromGenerateRequest turns a generate body's members into tensors.
func fromGenerateRequest(req *wire.Request) error {
	value := req.Fields[textInput]
	if list, ok := value.([]any); ok && len(list) > 1 {
		return v2.Errorf(v2.Invalid, "%s has %d texts, but %s", textInput, len(list), useInfer)
	} else if ok && len(list) == 1 {
		value = list[0]
	}
	text, ok := value.(string)
	if !ok {
		return v2.Errorf(v2.Invalid, `the body needs a string %[1]q, as in {%[1]q: "Once upon a time", "parameters": {"max_tokens": 20}}`, textInput)
	}
	if len(req.Outputs) > 0 {
		return v2.Errorf(v2.Invalid, `generate always answers with %s; to choose "outputs", call infer`, textOutput)
	}
	if delete(req.Fields, textInput); len(req.Fields) == 0 {
		req.Fields = nil
	}
	req.Inputs = []v2.Tensor{v2.NewBytesTensor(textInput, []int64{1}, []string{text})}
	req.Outputs = []v2.RequestedOutput{{Name: textOutput}}

	extra, _ := req.Parameters["extra"].(map[string]any)
	kwargs, _ := req.Fields["inference_kwargs"].(map[string]any)
	var wantsDetails bool
	for _, params := range []map[string]any{req.Parameters, extra, kwargs, req.Fields} {
		for _, key := range []string{"num_return_sequences", "n"} {
			if count := asNumber(params[key]); count > 1 {
				return v2.Errorf(v2.Invalid, "%s is %v, but %s", key, count, useInfer)
			}
		}
		wantsDetails = wantsDetails || isTrue(params[detailsOutput])
	}
	if wantsDetails {
		req.Outputs = append(req.Outputs, v2.RequestedOutput{Name: detailsOutput})
	}
	return nil
}

// asNumber gives 0 for what is no number, leaving its refusal to the model.
func asNumber(value any) (number float64) {
	switch v := value.(type) {
	case int64:
		number = float64(v)
	case float64:
		number = v
	case string:
		number, _ = strconv.ParseFloat(strings.TrimSpace(v), 64)
	}
	return number
}

func isTrue(value any) bool {
	text, _ := value.(string)
	return value == true || strings.EqualFold(text, "true")
}

func toGenerateReply(resp *v2.InferResponse) (map[string]any, error) {
	isText := func(output v2.Tensor) bool { return output.Name == textOutput }
	if len(resp.Outputs) > 0 && !slices.ContainsFunc(resp.Outputs, isText) {
		return nil, v2.Errorf(v2.Invalid, "model %q has no output %s, so it does not suit generate; call infer", resp.ModelName, textOutput)
	}
	reply := map[string]any{"model_name": resp.ModelName, textOutput: ""}
	if resp.ModelVersion != "" {
		reply["model_version"] = resp.ModelVersion
	}
	if resp.ID != "" {
		reply["id"] = resp.ID
	}
	parameters := maps.Clone(resp.Parameters)
	if reason, found := parameters[finishReason]; found {
		reply[finishReason] = reason
		delete(parameters, finishReason)
	}
	if len(parameters) > 0 {
		reply["parameters"] = parameters
	}
	for _, output := range resp.Outputs {
		if output.Name != textOutput && output.Name != detailsOutput {
			continue
		}
		texts, err := output.Strings()
		switch {
		case err != nil:
			return nil, v2.Errorf(v2.Invalid, "model %q does not suit generate, so call infer: %w", resp.ModelName, err)
		case len(texts) > 1:
			return nil, v2.Errorf(v2.Invalid, "the model made %d sequences, but %s", len(texts), useInfer)
		case len(texts) == 0:
		case output.Name == textOutput && !utf8.ValidString(texts[0]):
			return nil, v2.Errorf(v2.Invalid, "%s is not UTF-8, so JSON cannot carry it; call infer and ask for binary_data", textOutput)
		case output.Name == textOutput:
			reply[textOutput] = texts[0]
		case texts[0] != "":
			if reply[detailsOutput], err = v2.ParseJSON([]byte(texts[0])); err != nil {
				return nil, v2.Errorf(v2.Internal, "the model's %s: %w", detailsOutput, err)
			}
		}
	}
	return reply, nil
}

// appendGenerateEvent keeps to the schema, whose details need a finish_reason
// that only the last part has. So every event has its token at the top level,
// as TGI's do, and only the last has details.
func appendGenerateEvent(dst []byte, part *v2.InferResponse) ([]byte, error) {
	event, err := toGenerateReply(part)
	if err != nil {
		return nil, err
	}
	if details, ok := event[detailsOutput].(map[string]any); ok {
		if token := details["token"]; token != nil {
			event["token"] = token
		}
		if details[finishReason] == nil {
			delete(event, detailsOutput)
		}
	}
	return wire.AppendValue(dst, event)
}
