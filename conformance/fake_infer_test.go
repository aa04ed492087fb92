package conformance_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/conformance/internal/wire"
)

func (s *fake) infer(req wire.Request) (*wire.Reply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wedged || s.has("cannot infer") {
		return nil, errInternal
	}
	m, err := s.find(req.Model, req.Version)
	if err != nil {
		return nil, err
	}
	reply := &wire.Reply{Model: req.Model, Version: "1", ID: req.ID, Parameters: object{}}
	if req.Model == "writer" {
		err = s.write(req, reply)
	} else {
		err = s.echo(m, req, reply)
	}
	if err != nil {
		s.wedged = s.has("is wedged by a bad request")
		return nil, err
	}
	s.successes++
	return s.misreport(req, reply)
}

func (s *fake) echo(m fakeModel, req wire.Request, reply *wire.Reply) error {
	if len(req.Inputs) == 0 && s.has("needs no inputs") {
		return nil
	}
	if len(req.Inputs) == 0 || len(req.Inputs) > 1 && !s.has("takes the first of two inputs") {
		return invalid("the model takes one input")
	}
	input := req.Inputs[0]
	s.largest = max(s.largest, len(input.Values))
	if err := s.validate(m.inputs[0], input); err != nil && !s.has("answers for any model") {
		return err
	}
	requested := req.Outputs
	if len(requested) == 0 || s.has("ignores requested outputs") {
		requested = nil
		for _, output := range m.outputs {
			requested = append(requested, wire.Output{Name: output.Name})
		}
	}
	for _, want := range requested {
		if !slices.ContainsFunc(m.outputs, func(t wire.Tensor) bool { return t.Name == want.Name }) {
			return invalid("no output %s", want.Name)
		}
		output := wire.Tensor{Name: want.Name, Datatype: input.Datatype, Shape: slices.Clone(input.Shape), Values: slices.Clone(input.Values)}
		s.distort(&output)
		if count, ok := want.Parameters["classification"]; ok {
			if err := s.classify(&output, count); err != nil {
				return err
			}
		}
		reply.Outputs = append(reply.Outputs, output)
	}
	return nil
}

func (s *fake) validate(declared, input wire.Tensor) error {
	count, ok := wire.Count(input.Shape)
	if s.has("multiplies sizes blindly") {
		count, ok = input.Shape[0]*input.Shape[1], true
	}
	switch {
	case input.Name != declared.Name && !s.has("ignores input names"):
		return invalid("no input %s", input.Name)
	case !wire.IsDatatype(input.Datatype) && s.has("crashes on a new datatype"):
		return errInternal
	case input.Datatype != declared.Datatype && !s.has("ignores datatypes"):
		return invalid("%s must be %s", input.Name, declared.Datatype)
	case len(input.Shape) != len(declared.Shape) && !s.has("ignores rank"):
		return invalid("%s must have rank %d", input.Name, len(declared.Shape))
	case len(input.Values) == 0 && s.has("refuses empty tensors"):
		return invalid("%s is empty", input.Name)
	case ok && count == int64(len(input.Values)), s.has("ignores element counts"):
	case s.has("shows stack traces"):
		return invalid("Traceback (most recent call last):\n  File \"model.py\"")
	default:
		return invalid("%s has the wrong number of elements", input.Name)
	}
	for _, value := range input.Values {
		if !wire.Fits(input.Datatype, value) && !s.has("ignores elements") {
			return invalid("%s has an element that is not %s", input.Name, input.Datatype)
		}
	}
	return nil
}

// distort holds the faults that damage data.
func (s *fake) distort(t *wire.Tensor) {
	switch {
	case s.has("reverses UINT16") && t.Datatype == "UINT16":
		slices.Reverse(t.Values)
	case s.has("gives scalars a dimension") && len(t.Shape) == 0:
		t.Shape = []int64{1}
	case s.has("cuts large tensors"):
		t.Values = t.Values[:min(len(t.Values), 1000)]
	}
	for i, value := range t.Values {
		switch v := value.(type) {
		case int64:
			if s.has("reads integers as floats") {
				t.Values[i] = int64(min(float64(v), 0x1p63-1024))
			}
		case float64:
			switch {
			case s.has("rounds floats") && math.Abs(v) < 1:
				t.Values[i] = math.Round(v*1e6) / 1e6
			case s.has("confuses half floats") && wire.IsHalf(t.Datatype):
				t.Values[i] = v / 2
			case s.has("zeroes NaN") && math.IsNaN(v):
				t.Values[i] = 0.0
			}
		case string:
			if s.has("trims text") {
				t.Values[i] = strings.TrimSpace(v)
			} else if s.has("uses C strings") {
				t.Values[i], _, _ = strings.Cut(v, "\x00")
			}
		}
	}
}

func (s *fake) classify(t *wire.Tensor, count any) error {
	k, ok := wire.Value{Any: count}.Int()
	if !ok && !s.has("guesses the class count") {
		return invalid("classification must be a number")
	}
	indexes := make([]int, len(t.Values))
	for i := range indexes {
		indexes[i] = i
	}
	if !s.has("does not rank classes") {
		slices.SortFunc(indexes, func(a, b int) int { return cmp.Compare(t.Values[b].(float64), t.Values[a].(float64)) })
	}
	classes := []any{}
	for _, index := range indexes[:k] {
		classes = append(classes, fmt.Sprintf("%f:%d", t.Values[index], index))
	}
	t.Datatype, t.Shape, t.Values = "BYTES", []int64{1, k}, classes
	return nil
}

// misreport holds the faults that damage a finished reply.
func (s *fake) misreport(req wire.Request, reply *wire.Reply) (*wire.Reply, error) {
	isCaller := strings.Contains(req.ID, "caller")
	switch s.fault {
	case "misnames the reply":
		reply.Model = "model"
	case "drops the id":
		reply.ID = ""
	case "mangles the id":
		reply.ID = strings.ReplaceAll(req.ID, "東京", "??")
	case "answers with -1":
		reply.Outputs[0].Shape[0] = -1
	case "answers with a made-up datatype":
		reply.Outputs[0].Datatype = "FLOAT"
	case "flattens outputs":
		reply.Outputs[0].Shape = []int64{int64(len(reply.Outputs[0].Values))}
	case "returns one output":
		reply.Outputs = reply.Outputs[:1]
	case "renames the first output":
		reply.Outputs[0].Name = "OUTPUT0"
	case "answers as another version":
		reply.Version = "2"
	case "nests a parameter":
		reply.Parameters["timing"] = object{"total": 1}
	case "refuses fractional parameters":
		if slices.Contains(slices.Collect(maps.Values(req.Parameters)), any(json.Number("0.5"))) {
			return nil, invalid("parameters cannot be fractions")
		}
	case "hands a caller the last reply":
		if isCaller {
			reply, s.lastCaller = cmp.Or(s.lastCaller, reply), reply
		}
	case "fails the whole batch":
		// Callers with odd numbers send the good requests.
		if isCaller && strings.ContainsAny(req.ID, "1357") {
			return nil, invalid("a tensor in the batch is bad")
		}
	}
	return reply, nil
}
