package rest

import (
	"bytes"
	"cmp"
	"net/http"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/cloudevents"
	"github.com/ortserve/ortserve/v2/internal/tensorcost"
	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

func (s *server) infer(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	return s.replyWithTensors(w, r, req)
}

func (s *server) inferStream(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	return s.stream(w, r, req, appendTensorEvent)
}

func (s *server) readRequest(r *http.Request) (*wire.Request, error) {
	jsonLength := r.Header.Get(wire.JSONLengthHeader)
	req, err := decodeBody(r, jsonLength, s.Limits, func(body []byte, limits v2.Limits) (*wire.Request, error) {
		return wire.DecodeRequest(body, jsonLength, limits)
	})
	if err != nil {
		return nil, err
	}
	req.ModelName, req.ModelVersion = modelOf(r)
	return req, r.Body.(*body).hold.Add(tensorcost.Strings(req.Inputs))
}

func (s *server) replyWithTensors(w http.ResponseWriter, r *http.Request, req *wire.Request) error {
	resp, err := s.service.Infer(r.Context(), &req.InferRequest)
	if err != nil {
		return err
	}
	resp = identified(resp, req)
	if err := chargeJSON(r.Context(), resp, req.Binary); err != nil {
		return err
	}
	buffer := newBuffer()
	body, jsonLength, err := wire.AppendResponse(buffer.AvailableBuffer(), resp, req.Binary)
	if err != nil {
		return err
	}
	contentType := jsonType
	if jsonLength != "" {
		contentType = binaryType
		w.Header().Set(wire.JSONLengthHeader, jsonLength)
	}
	cloudevents.Describe(resp.ModelName, resp.ID, w.Header().Set)
	writeCompressed(w, r, http.StatusOK, contentType, body)
	recycle(bytes.NewBuffer(body))
	return nil
}

func appendTensorEvent(dst []byte, part *v2.InferResponse) ([]byte, error) {
	event, _, err := wire.AppendResponse(dst, part, wire.BinaryOutputs{})
	return event, err
}

// identified copies resp, with the request's model and id if it gives none.
func identified(resp *v2.InferResponse, req *wire.Request) *v2.InferResponse {
	named := *resp
	named.ModelName = cmp.Or(resp.ModelName, req.ModelName)
	named.ModelVersion = cmp.Or(resp.ModelVersion, req.ModelVersion)
	named.ID = cmp.Or(resp.ID, req.ID)
	return &named
}
