package wire

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	v2 "github.com/ortserve/ortserve/v2"
)

// AppendResponse adds a reply's body to dst. jsonLength is the value for
// JSONLengthHeader, or empty when the body is all JSON.
func AppendResponse(dst []byte, resp *v2.InferResponse, binary BinaryOutputs) (body []byte, jsonLength string, err error) {
	e := encoder{text: dst}
	e.raw(`{"model_name":`)
	e.string(resp.ModelName)
	e.optionalString(`,"model_version":`, resp.ModelVersion)
	e.optionalString(`,"id":`, resp.ID)
	e.parameters(resp.Parameters)
	e.raw(`,"outputs":`)
	e.tensors(resp.Outputs, binary.includes)
	e.raw("}")
	if errors.Is(e.err, errNotUTF8) {
		e.err = v2.Errorf(v2.Invalid, `%w; call infer with "parameters": {%q: true} on that output, or use gRPC`, e.err, binaryOutputKey)
	} else if e.err != nil {
		e.err = v2.Errorf(v2.Internal, "the model's reply cannot be sent: %w", e.err)
	}
	return e.finish(len(dst))
}

// EncodeRequest makes a request's body. jsonLength is as for AppendResponse.
func EncodeRequest(req *v2.InferRequest, binaryInputs, binaryOutputs bool) (body []byte, jsonLength string, err error) {
	var e encoder
	e.raw(`{"inputs":`)
	e.tensors(req.Inputs, func(string) bool { return binaryInputs })
	e.optionalString(`,"id":`, req.ID)
	e.parameters(withIf(binaryOutputs, req.Parameters, binaryDefaultKey, true))
	if len(req.Outputs) > 0 {
		e.raw(`,"outputs":`)
		e.array(len(req.Outputs), func(i int) {
			e.raw(`{"name":`)
			e.string(req.Outputs[i].Name)
			// Triton applies the default only when no output is listed.
			e.parameters(withIf(binaryOutputs, req.Outputs[i].Parameters, binaryOutputKey, true))
			e.raw("}")
		})
	}
	for _, key := range slices.Sorted(maps.Keys(req.Fields)) {
		if slices.Contains([]string{"id", "parameters", "inputs", "outputs"}, key) {
			e.fail(fmt.Errorf("the protocol defines %q, so Fields cannot hold it", key))
		}
		e.raw(",")
		e.string(key)
		e.raw(":")
		e.value(req.Fields[key])
	}
	e.raw("}")
	if errors.Is(e.err, errNotUTF8) {
		e.err = fmt.Errorf("%w; make the client with WithBinaryTensors", e.err)
	}
	if e.err != nil {
		e.err = v2.Errorf(v2.Invalid, "%w", e.err)
	}
	return e.finish(0)
}

// encoder builds one message, and keeps its first error.
type encoder struct {
	text []byte
	// binary holds the data that follows the JSON, tensor by tensor.
	binary [][]byte
	err    error
}

func (e *encoder) finish(start int) (body []byte, jsonLength string, err error) {
	if e.err != nil {
		return nil, "", e.err
	}
	if len(e.binary) > 0 {
		jsonLength = strconv.Itoa(len(e.text) - start)
	}
	for _, data := range e.binary {
		e.text = append(e.text, data...)
	}
	return e.text, jsonLength, nil
}

func (e *encoder) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

func (e *encoder) optionalString(prefix, value string) {
	if value != "" {
		e.raw(prefix)
		e.string(value)
	}
}

func (e *encoder) parameters(params v2.Parameters) {
	if len(params) > 0 {
		e.raw(`,"parameters":`)
		e.value(params)
	}
}

func (e *encoder) tensors(tensors []v2.Tensor, isBinary func(name string) bool) {
	e.array(len(tensors), func(i int) {
		t := tensors[i]
		e.raw(`{"name":`)
		e.string(t.Name)
		e.raw(`,"datatype":`)
		e.string(string(t.Datatype))
		e.raw(`,"shape":`)
		e.array(len(t.Shape), func(axis int) { e.text = strconv.AppendInt(e.text, t.Shape[axis], 10) })
		if isBinary(t.Name) {
			e.parameters(withIf(true, t.Parameters, binarySizeKey, int64(len(t.Data))))
			e.binary = append(e.binary, t.Data)
		} else {
			e.parameters(t.Parameters)
			e.raw(`,"data":`)
			e.data(t)
		}
		e.raw("}")
	})
}

// withIf adds a parameter, leaving the caller's map as it was.
func withIf(wanted bool, params v2.Parameters, key string, value any) v2.Parameters {
	if !wanted {
		return params
	}
	extended := make(v2.Parameters, len(params)+1)
	maps.Copy(extended, params)
	extended[key] = value
	return extended
}
