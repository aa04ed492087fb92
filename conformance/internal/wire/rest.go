package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

// ModelPath is the route of a model, or of one version of it.
func ModelPath(model, version string) string {
	path := "/v2/models/" + url.PathEscape(model)
	if version != "" {
		path += "/versions/" + url.PathEscape(version)
	}
	return path
}

// Call implements Transport.
func (c *REST) Call(ctx context.Context, op Op, model, version string) (Value, error) {
	reply, err := c.Do(ctx, route(op, model, version))
	if err != nil {
		return Value{}, err
	}
	body, err := ParseJSON(reply.Body)
	switch op {
	case ServerLive, ServerReady, ModelReady, Load, Unload:
		// These need no body.
		if body.Get("live").Any == false || body.Get("ready").Any == false {
			return body, &Refusal{Status: http.StatusOK, Body: string(reply.Body)}
		}
		return body, nil
	default:
		return body, err
	}
}

func route(op Op, model, version string) HTTPRequest {
	path := ModelPath(model, version)
	if op == ModelStatistics && model == "" {
		path = "/v2/models"
	}
	control := "/v2/repository/models/" + url.PathEscape(model)
	return [...]HTTPRequest{
		ServerLive:      Get("/v2/health/live"),
		ServerReady:     Get("/v2/health/ready"),
		ModelReady:      Get(path + "/ready"),
		ServerMetadata:  Get("/v2"),
		ModelMetadata:   Get(path),
		ModelConfig:     Get(path + "/config"),
		ModelStatistics: Get(path + "/stats"),
		Index:           Post("/v2/repository/index", []byte(`{}`)),
		ReadyIndex:      Post("/v2/repository/index", []byte(`{"ready":true}`)),
		Load:            Post(control+"/load", []byte(`{}`)),
		Unload:          Post(control+"/unload", []byte(`{}`)),
	}[op]
}

// HTTP encodes the request for the infer route.
func (r Request) HTTP() (HTTPRequest, error) {
	var tail []byte
	if r.Raw {
		r = r.Clone()
		for i := range r.Inputs {
			input := &r.Inputs[i]
			data := Pack(input.Datatype, input.Values)
			input.Values, input.Parameters["binary_data_size"] = nil, len(data)
			tail = append(tail, data...)
		}
	}
	head, err := json.Marshal(r)
	req := Post(ModelPath(r.Model, r.Version)+"/infer", append(head, tail...))
	if r.Raw {
		req.Header.Set("Content-Type", "application/octet-stream")
		req.Header.Set(HeaderLength, strconv.Itoa(len(head)))
	}
	return req, err
}

// Infer implements Transport.
func (c *REST) Infer(ctx context.Context, req Request) (*Reply, error) {
	encoded, err := req.HTTP()
	if err != nil {
		return nil, err
	}
	return c.InferHTTP(ctx, encoded)
}

// InferHTTP is Infer for a request that is already encoded.
func (c *REST) InferHTTP(ctx context.Context, req HTTPRequest) (*Reply, error) {
	reply, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	head, tail := reply.Body, []byte(nil)
	if header := reply.Header.Get(HeaderLength); header != "" {
		size, err := strconv.Atoi(header)
		if err != nil || size < 0 || size > len(head) {
			return nil, fmt.Errorf("the reply's %s is %q, in a body of %d bytes", HeaderLength, header, len(head))
		}
		head, tail = head[:size], head[size:]
	}
	body, err := ParseJSON(head)
	if err != nil {
		return nil, fmt.Errorf("the reply is %w", err)
	}
	return parseReply(reply.Header, body, tail)
}

func parseReply(header http.Header, body Value, tail []byte) (*Reply, error) {
	reply := &Reply{
		Model: body.Get("model_name").Text(), Version: body.Get("model_version").Text(), ID: body.Get("id").Text(),
		Parameters: body.Get("parameters").Object(), Header: header, JSON: body,
	}
	for _, item := range body.Get("outputs").List() {
		output := ParseTensor(item)
		if size, ok := item.Get("parameters", "binary_data_size").Int(); ok && output.Values == nil {
			if size < 0 || size > int64(len(tail)) {
				return nil, fmt.Errorf("output %q has binary_data_size %d, but %d bytes remain", output.Name, size, len(tail))
			}
			var err error
			if output.Values, err = Unpack(output.Datatype, tail[:size]); err != nil {
				return nil, fmt.Errorf("output %q: %w", output.Name, err)
			}
			output.Raw, tail = true, tail[size:]
		}
		reply.Outputs = append(reply.Outputs, output)
	}
	if len(tail) > 0 {
		return nil, fmt.Errorf("the reply ends with %d bytes that belong to no output", len(tail))
	}
	return reply, nil
}

// Stream implements Transport on MLServer's infer_stream route.
func (c *REST) Stream(ctx context.Context, req Request) ([]*Reply, error) {
	encoded, err := req.HTTP()
	if err != nil {
		return nil, err
	}
	encoded.Path += "_stream"
	events, err := c.Events(ctx, encoded)
	if err != nil {
		return nil, err
	}
	replies := make([]*Reply, len(events))
	for i, event := range events {
		if replies[i], err = parseReply(nil, event, nil); err != nil {
			return nil, err
		}
	}
	return replies, nil
}

// Events reads a reply of server-sent events that each hold JSON. An event
// with an error is a [*Refusal].
func (c *REST) Events(ctx context.Context, req HTTPRequest) ([]Value, error) {
	reply, err := c.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	if mediaType := MediaType(reply.Header); mediaType != "text/event-stream" {
		return nil, fmt.Errorf("the stream's Content-Type is %q, not text/event-stream", mediaType)
	}
	return parseEvents(string(reply.Body))
}

func parseEvents(stream string) ([]Value, error) {
	var events []Value
	var data []string
	for line := range strings.Lines(stream) {
		line = strings.TrimRight(line, "\r\n")
		if field, ok := strings.CutPrefix(line, "data:"); ok {
			data = append(data, field)
		}
		if line != "" || data == nil {
			continue
		}
		text := strings.Join(data, "\n")
		event, err := ParseJSON([]byte(text))
		if err != nil {
			return nil, fmt.Errorf("event %d is %w", len(events)+1, err)
		}
		if event.Get("error").Any != nil {
			return nil, &Refusal{Status: http.StatusOK, Body: text}
		}
		events, data = append(events, event), nil
	}
	if data != nil {
		return nil, errors.New("the last event does not end with a blank line, so clients drop it")
	}
	return events, nil
}

// MediaType is the Content-Type without its parameters.
func MediaType(header http.Header) string {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType
}
