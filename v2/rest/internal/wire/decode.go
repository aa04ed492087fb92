// Package wire is the JSON and binary form of inference requests and replies,
// for the server and the client alike.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/internal/jsonscan"
)

// The names that the binary tensor extension adds.
const (
	// JSONLengthHeader says where a body's JSON ends and its tensors begin.
	JSONLengthHeader = "Inference-Header-Content-Length"

	binarySizeKey    = "binary_data_size"
	binaryOutputKey  = "binary_data"
	binaryDefaultKey = "binary_data_output"
)

// Request is an inference request, and what it says to the transport alone.
type Request struct {
	v2.InferRequest
	// HasInputs tells an empty list of inputs from none.
	HasInputs bool
	Binary    BinaryOutputs
}

// BinaryOutputs says which outputs are wanted as binary data.
type BinaryOutputs struct {
	Default bool
	ByName  map[string]bool
}

// Any reports whether an output may be wanted as binary data.
func (b BinaryOutputs) Any() bool {
	return b.Default || slices.Contains(slices.Collect(maps.Values(b.ByName)), true)
}

func (b BinaryOutputs) includes(name string) bool {
	if wanted, ok := b.ByName[name]; ok {
		return wanted
	}
	return b.Default
}

// decoder reads one message. Nothing that it returns shares the body's memory.
type decoder struct {
	jsonscan.Scanner
	maxRank int
	// binary is the tensor data not yet claimed; nil without JSONLengthHeader.
	binary []byte
}

// DecodeRequest reads a request's body. jsonLength is the value of
// JSONLengthHeader, if any.
func DecodeRequest(body []byte, jsonLength string, limits v2.Limits) (*Request, error) {
	req := &Request{}
	err := decode(body, jsonLength, limits, func(d *decoder, key string) (err error) {
		switch key {
		case "id":
			req.ID, err = d.optionalString(key)
		case "parameters":
			if req.Parameters, err = d.parameters(key); err == nil {
				req.Binary.Default, _, err = takeFlag(&req.Parameters, binaryDefaultKey)
			}
		case "inputs":
			req.Inputs, err = d.tensors(key)
			req.HasInputs = true
		case "outputs":
			err = d.list(key, `an array like [{"name": "output"}]`, func(field string) error {
				return d.requestedOutput(field, req)
			})
		default:
			if req.Fields == nil {
				req.Fields = v2.Parameters{}
			}
			req.Fields[key], err = d.Value()
		}
		return err
	})
	if err != nil {
		return nil, requestError(err, limits)
	}
	return req, nil
}

// DecodeParameters reads the body of a repository call, which may be empty.
func DecodeParameters(body []byte, limits v2.Limits) (v2.Parameters, error) {
	members := v2.Parameters{}
	if trimmed := bytes.TrimSpace(body); len(trimmed) == 0 || string(trimmed) == "null" {
		return members, nil
	}
	err := decode(body, "", limits, func(d *decoder, key string) (err error) {
		members[key], err = d.Value()
		return err
	})
	if err != nil {
		return nil, requestError(err, limits)
	}
	return members, nil
}

// replyLimits leave a client only the protection of its stack.
var replyLimits = v2.Limits{MaxRequestBytes: math.MaxInt64, MaxJSONDepth: 1000, MaxTensorRank: 1000}

// DecodeResponse reads a reply's body, or one event of a stream. An error
// event gives an [*EventError].
func DecodeResponse(body []byte, jsonLength string) (*v2.InferResponse, error) {
	resp := &v2.InferResponse{}
	var failure EventError
	var hasOutputs bool
	err := decode(body, jsonLength, replyLimits, func(d *decoder, key string) (err error) {
		switch key {
		case "model_name":
			resp.ModelName, err = d.optionalString(key)
		case "model_version":
			resp.ModelVersion, err = d.optionalString(key)
		case "id":
			resp.ID, err = d.optionalString(key)
		case "parameters":
			resp.Parameters, err = d.parameters(key)
		case "outputs":
			resp.Outputs, err = d.tensors(key)
			hasOutputs = true
		case "error":
			failure.Message, err = d.optionalString(key)
		case "status":
			var status any
			status, err = d.Value()
			failure.Status, _ = status.(int64)
		default:
			_, err = d.Raw()
		}
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case failure.Message != "":
		return nil, &failure
	case !hasOutputs:
		return nil, errors.New(`it has no "outputs"`)
	}
	return resp, nil
}

// EventError is the last event of a stream that has failed.
type EventError struct {
	Message string `json:"error"`
	// Status is the HTTP status that the error would have had before the stream began.
	Status int64 `json:"status"`
}

func (e *EventError) Error() string { return e.Message }

func decode(body []byte, jsonLength string, limits v2.Limits, member func(d *decoder, key string) error) error {
	d := &decoder{maxRank: limits.MaxTensorRank}
	if jsonLength != "" {
		n, err := strconv.Atoi(jsonLength)
		if err != nil || n <= 0 || n > len(body) {
			return fmt.Errorf("%s is %.40q, but must be the size of the JSON that starts the %d-byte body", JSONLengthHeader, jsonLength, len(body))
		}
		body, d.binary = body[:n], body[n:]
	}
	d.Scanner = jsonscan.New(body, jsonscan.Limits{Depth: limits.MaxJSONDepth, Values: limits.MaxJSONValues()})
	if d.Peek() != '{' {
		return d.Mismatch("the body", "a JSON object")
	}
	if err := d.Object(func(key string) error { return member(d, key) }); err != nil {
		return err
	}
	if err := d.End(); err != nil {
		return err
	}
	if len(d.binary) > 0 {
		return fmt.Errorf("the body ends with %d bytes that no tensor's %s accounts for", len(d.binary), binarySizeKey)
	}
	return nil
}

func requestError(err error, limits v2.Limits) error {
	switch {
	case errors.Is(err, jsonscan.ErrTooDeep):
		return v2.Errorf(v2.Invalid, "%w: the limit is %d levels (--max-json-depth)", err, limits.MaxJSONDepth)
	case errors.Is(err, jsonscan.ErrTooManyValues):
		return v2.Errorf(v2.TooLarge, "%w outside tensor data: the limit is %d, which grows with --max-request-bytes", err, limits.MaxJSONValues())
	}
	return v2.Errorf(v2.Invalid, "%w", err)
}

func (d *decoder) requiredString(field string) (string, error) {
	if d.Peek() != '"' {
		return "", d.Mismatch(field, "a string")
	}
	text, err := d.Text()
	return string(text), err
}

func (d *decoder) optionalString(field string) (string, error) {
	if d.Accept("null") {
		return "", nil
	}
	return d.requiredString(field)
}

func (d *decoder) parameters(field string) (v2.Parameters, error) {
	if d.Accept("null") {
		return nil, nil
	}
	if d.Peek() != '{' {
		return nil, d.Mismatch(field, "an object")
	}
	value, err := d.Value()
	params, _ := value.(map[string]any)
	return params, err
}

// list reads an array or null, and gives each item its name for errors.
func (d *decoder) list(field, want string, item func(field string) error) error {
	if d.Accept("null") {
		return nil
	}
	if d.Peek() != '[' {
		return d.Mismatch(field, want)
	}
	index := -1
	return d.Array(func() error {
		index++
		return item(field + "[" + strconv.Itoa(index) + "]")
	})
}

func (d *decoder) requestedOutput(field string, req *Request) error {
	if d.Peek() != '{' {
		return d.Mismatch(field, `an object like {"name": "output"}`)
	}
	var output v2.RequestedOutput
	err := d.Object(func(key string) (err error) {
		switch key {
		case "name":
			output.Name, err = d.requiredString(field + ".name")
		case "parameters":
			output.Parameters, err = d.parameters(field + ".parameters")
		default:
			_, err = d.Raw()
		}
		return err
	})
	if err != nil {
		return err
	}
	if output.Name == "" {
		return fmt.Errorf(`%s has no "name"`, field)
	}
	if err := refuseSharedMemory(field, output.Parameters); err != nil {
		return err
	}
	binary, given, err := takeFlag(&output.Parameters, binaryOutputKey)
	if given {
		if req.Binary.ByName == nil {
			req.Binary.ByName = map[string]bool{}
		}
		req.Binary.ByName[output.Name] = binary
	}
	req.Outputs = append(req.Outputs, output)
	return err
}

func refuseSharedMemory(field string, params v2.Parameters) error {
	if params["shared_memory_region"] != nil {
		return fmt.Errorf("%s names a shared_memory_region, but this server has no shared memory extension; carry the tensor in the body", field)
	}
	return nil
}

// take removes a transport's parameter, leaving nil in place of an empty map.
func take(params *v2.Parameters, key string) any {
	value := (*params)[key]
	if delete(*params, key); len(*params) == 0 {
		*params = nil
	}
	return value
}

func takeFlag(params *v2.Parameters, key string) (value, given bool, err error) {
	switch flag := take(params, key).(type) {
	case nil:
		return false, false, nil
	case bool:
		return flag, true, nil
	}
	return false, false, fmt.Errorf("parameter %s must be true or false", key)
}
