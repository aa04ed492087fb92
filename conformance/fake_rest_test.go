package conformance_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func (s *fake) handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, f func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := f(w, r); err != nil {
				s.writeError(w, err)
			}
		})
	}
	for pattern, op := range map[string]wire.Op{
		"GET /v2/health/live": wire.ServerLive, "GET /v2/health/ready": wire.ServerReady, "GET /v2": wire.ServerMetadata,
		"GET /v2/models/stats":                   wire.ModelStatistics,
		"POST /v2/repository/index":              wire.Index,
		"POST /v2/repository/models/{name}/load": wire.Load, "POST /v2/repository/models/{name}/unload": wire.Unload,
	} {
		handle(pattern, s.restCall(op))
	}
	if !s.has("knows only /v2") {
		handle("GET /v2/{$}", s.restCall(wire.ServerMetadata))
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		for suffix, op := range map[string]wire.Op{"": wire.ModelMetadata, "/ready": wire.ModelReady, "/config": wire.ModelConfig, "/stats": wire.ModelStatistics} {
			handle("GET "+model+suffix, s.restCall(op))
		}
		handle("POST "+model+"/infer", s.restInfer)
		handle("POST "+model+"/infer_stream", s.restStream)
		handle("POST "+model+"/generate", s.restGenerate)
		handle("POST "+model+"/generate_stream", s.restGenerate)
		if s.has("answers any method") {
			handle("GET "+model+"/infer", s.restCall(wire.ModelMetadata))
		}
	}
	return mux
}

func (s *fake) writeError(w http.ResponseWriter, err error) {
	f, _ := errors.AsType[failure](err)
	body, contentType := object{"error": f.text}, "application/json"
	if s.has("calls errors messages") {
		body = object{"message": f.text}
	}
	if s.has("adds a charset") {
		contentType += "; charset=utf-8"
	}
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(body)
}

func writeJSON(w http.ResponseWriter, body any) error {
	w.Header().Set("Content-Type", "application/json")
	return json.NewEncoder(w).Encode(body)
}

func (s *fake) restCall(op wire.Op) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		op := op
		if body, _ := io.ReadAll(r.Body); op == wire.Index && bytes.Contains(body, []byte("true")) {
			op = wire.ReadyIndex
		} else if op == wire.Index && len(body) == 0 && s.has("needs an index body") {
			return invalid("the body is missing")
		}
		answer, err := s.call(op, r.PathValue("name"), r.PathValue("version"))
		switch body := (wire.Value{Any: answer}); {
		case err != nil:
			return err
		case body.Get("live").Any == false, body.Get("ready").Any == false:
			return failure{http.StatusServiceUnavailable, "not ready"}
		case op <= wire.ModelReady && s.has("has empty health bodies"):
			return nil
		}
		return writeJSON(w, answer)
	}
}

func (s *fake) wedgeOn(fault string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.wedged = s.wedged || s.has(fault)
}

func (s *fake) readBody(r *http.Request) ([]byte, error) {
	switch {
	case r.Header.Get("Content-Type") == "" && s.has("needs a Content-Type"):
		return nil, failure{http.StatusUnsupportedMediaType, "no Content-Type"}
	case r.ContentLength < 0 && s.has("needs a Content-Length"):
		return nil, failure{http.StatusLengthRequired, "no Content-Length"}
	}
	if s.has("is wedged by a hang-up") && r.ContentLength > 8<<10 {
		// Wedging at the failed read would race with the caller's next request.
		s.wedgeOn(s.fault)
	}
	var reader io.Reader = r.Body
	var err error
	switch encoding := r.Header.Get("Content-Encoding"); {
	case encoding == "gzip":
		reader, err = gzip.NewReader(reader)
	case encoding == "deflate" && !s.has("reads only gzip"):
		reader, err = zlib.NewReader(reader)
	}
	var body []byte
	if err == nil {
		body, err = io.ReadAll(reader)
	}
	switch {
	case err == nil:
		return body, nil
	case s.has("crashes on bad gzip"):
		return nil, errInternal
	default:
		return nil, invalid("cannot read the body: %v", err)
	}
}

func (s *fake) readRequest(r *http.Request) (wire.Request, error) {
	req := wire.Request{Model: r.PathValue("name"), Version: r.PathValue("version")}
	head, err := s.readBody(r)
	if err != nil {
		return req, err
	}
	var tail []byte
	if size, err := strconv.Atoi(r.Header.Get(wire.HeaderLength)); err == nil {
		if size > len(head) {
			return req, invalid("the JSON is shorter than its declared length")
		}
		head, tail = head[:size], head[size:]
	}
	body, err := s.parse(head)
	if err != nil {
		return req, err
	}
	req.ID, req.Parameters = body.Get("id").Text(), body.Get("parameters").Object()
	for _, item := range body.Get("outputs").List() {
		req.Outputs = append(req.Outputs, wire.Output{Name: item.Get("name").Text(), Parameters: item.Get("parameters").Object()})
	}
	for _, item := range body.Get("inputs").List() {
		input := wire.ParseTensor(item)
		if s.has("assumes FP32") {
			input.Datatype = cmp.Or(input.Datatype, "FP32")
		}
		if data := item.Get("data").List(); len(data) > 0 && data[0].Kind() == "array" && s.has("reads nested data backwards") {
			slices.Reverse(input.Values)
		}
		if size, ok := item.Get("parameters", "binary_data_size").Int(); ok {
			if s.has("pads binary data") {
				tail = append(tail, make([]byte, size)...)
			}
			if size > int64(len(tail)) {
				return req, invalid("the binary data is too short")
			}
			if input.Values, err = s.unpack(input.Datatype, tail[:size]); err != nil {
				return req, err
			}
			tail = tail[size:]
		}
		req.Inputs = append(req.Inputs, input)
	}
	return req, nil
}

func (s *fake) parse(data []byte) (wire.Value, error) {
	if s.has("ignores what follows the JSON") {
		data = data[:bytes.LastIndexByte(data, '}')+1]
	}
	if bytes.Contains(data, []byte("[[[[[[")) {
		s.wedgeOn("is wedged by nesting")
	}
	body, err := wire.ParseJSON(data)
	switch {
	case err != nil && s.has("has a framework's parse errors"):
		return body, failure{http.StatusUnprocessableEntity, ""}
	case err != nil:
		return body, invalid("%v", err)
	case s.has("needs the datatype first") && bytes.Index(data, []byte(`"data"`)) < bytes.Index(data, []byte(`"datatype"`)):
		return body, invalid("datatype must come before data")
	case s.has("refuses extra members") && body.Get("model_name").Present:
		return body, invalid("unknown member model_name")
	}
	return body, nil
}

// unpack serves both transports.
func (s *fake) unpack(datatype string, data []byte) ([]any, error) {
	if width := wire.Bits(datatype) / 8; width > 0 && s.has("reads big-endian") {
		for element := range slices.Chunk(data, width) {
			slices.Reverse(element)
		}
	} else if width > 0 && s.has("ignores spare bytes") {
		data = data[:len(data)/width*width]
	}
	values, err := wire.Unpack(datatype, data)
	switch {
	case err == nil:
		return values, nil
	case s.has("trusts BYTES lengths"):
		return nil, errInternal
	default:
		return nil, invalid("%v", err)
	}
}

func (s *fake) replyJSON(req wire.Request, reply *wire.Reply) (body object, tail []byte) {
	var outputs []wire.Tensor
	for _, output := range reply.Outputs {
		binary := req.Parameters["binary_data_output"] == true && !s.has("ignores binary_data_output")
		for _, requested := range req.Outputs {
			if choice, ok := requested.Parameters["binary_data"].(bool); ok && requested.Name == output.Name && !s.has("ignores binary_data") {
				binary = choice
			}
		}
		if binary {
			data := wire.Pack(output.Datatype, output.Values)
			output.Values, output.Parameters, tail = nil, object{"binary_data_size": len(data)}, append(tail, data...)
		}
		for i, value := range output.Values {
			if v, ok := value.(float64); ok && math.IsNaN(v) {
				output.Values[i] = nil
			}
		}
		outputs = append(outputs, output)
	}
	body = object{"model_name": reply.Model, "model_version": reply.Version, "id": reply.ID, "parameters": reply.Parameters, "outputs": outputs}
	switch s.fault {
	case "numbers its versions":
		body["model_version"] = 1
	case "writes nulls":
		body["parameters"] = nil
	}
	return body, tail
}

func (s *fake) restInfer(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	reply, err := s.infer(req)
	if err != nil {
		return err
	}
	body, tail := s.replyJSON(req, reply)
	head, err := json.Marshal(body)
	if err != nil {
		return errInternal
	}
	if !s.has("does not label JSON") {
		w.Header().Set("Content-Type", "application/json")
	}
	if tail != nil {
		w.Header().Set(wire.HeaderLength, strconv.Itoa(len(head)))
	}
	encoded := wire.Post("", append(head, tail...))
	encoding := r.Header.Get("Accept-Encoding")
	if encoding != "" && s.has("always uses gzip") {
		encoding = "gzip"
	}
	if encoding == "gzip" || encoding == "deflate" {
		encoded = encoded.Compress(encoding)
		w.Header().Set("Content-Encoding", encoding)
	}
	_, _ = w.Write(encoded.Body)
	return nil
}

func (s *fake) writeEvents(w http.ResponseWriter, events []object) {
	w.Header().Set("Content-Type", "text/event-stream")
	end := "\n\n"
	if s.has("does not end events") {
		end = "\n"
	}
	for _, event := range events {
		data, _ := json.Marshal(event)
		fmt.Fprintf(w, "data: %s%s", data, end)
	}
}

func (s *fake) restStream(w http.ResponseWriter, r *http.Request) error {
	req, err := s.readRequest(r)
	if err != nil {
		return err
	}
	replies, err := s.stream(req)
	if err != nil {
		return err
	}
	var events []object
	for _, reply := range replies {
		body, _ := s.replyJSON(req, reply)
		events = append(events, body)
	}
	s.writeEvents(w, events)
	return nil
}

func (s *fake) restGenerate(w http.ResponseWriter, r *http.Request) error {
	data, _ := io.ReadAll(r.Body)
	body, err := s.parse(data)
	if err != nil {
		return err
	}
	streamed := strings.HasSuffix(r.URL.Path, "_stream")
	replies, err := s.generate(r.PathValue("name"), body, streamed)
	switch {
	case err != nil:
		return err
	case streamed:
		s.writeEvents(w, replies)
		return nil
	default:
		return writeJSON(w, replies[0])
	}
}
