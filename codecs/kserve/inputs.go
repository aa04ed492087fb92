package kserve

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/ortserve/ortserve/codecs/arrays"
	"github.com/ortserve/ortserve/codecs/internal/route"
	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// inputReader gives V1's bare JSON the names and the datatypes of a model's inputs.
type inputReader struct {
	inputs  []v2.TensorMetadata
	maxRank int
}

func (r inputReader) read(req request) ([]v2.Tensor, error) {
	named, err := r.byName(req)
	if err != nil {
		return nil, err
	}
	tensors := make([]v2.Tensor, len(named))
	for i, member := range named {
		if tensors[i], err = r.tensor(member.Key, member.Value); err != nil {
			return nil, fmt.Errorf("input %.80q: %w", member.Key, err)
		}
	}
	return tensors, nil
}

// byName has each input's whole value, in the caller's order, which is that of a table's columns.
func (r inputReader) byName(req request) (jsontree.Object, error) {
	rows, isList := req.instances.(jsontree.Array)
	if named, isNamed := asRecord(req.instances); isNamed && req.isColumnar {
		return named, nil
	} else if !isList && !req.isColumnar {
		return nil, fmt.Errorf("must be a list, not %s", route.Describe(req.instances))
	} else if isList && len(rows) == 0 {
		return nil, errors.New("the list is empty; send at least one")
	}
	if records := recordsOf(rows); records != nil {
		return r.stack(records)
	}
	required := slices.DeleteFunc(slices.Clone(r.inputs), func(input v2.TensorMetadata) bool { return input.Optional })
	if len(required) == 1 {
		return jsontree.Object{{Key: required[0].Name, Value: req.instances}}, nil
	}
	return splitColumns(rows, required)
}

// asRecord takes {"b64": ...} for an element, and any other object for values by name.
func asRecord(value any) (jsontree.Object, bool) {
	object, isObject := value.(jsontree.Object)
	return object, isObject && (len(object) != 1 || object[0].Key != "b64")
}

// recordsOf is nil unless each row is a record, or a list of them.
func recordsOf(rows jsontree.Array) (records []jsontree.Object) {
	for _, row := range rows {
		items, isList := row.(jsontree.Array)
		if !isList {
			items = jsontree.Array{row}
		}
		for _, item := range items {
			record, isRecord := asRecord(item)
			if !isRecord {
				return nil
			}
			records = append(records, record)
		}
	}
	return records
}

// stack joins the records' values. A list in a column is so many rows, as pandas reads it.
func (r inputReader) stack(records []jsontree.Object) (jsontree.Object, error) {
	columns, places := make([]jsontree.Array, len(records[0])), map[string]int{}
	isFlat := make([]bool, len(columns))
	for i, member := range records[0] {
		input, isInput := r.input(member.Key)
		places[member.Key], isFlat[i] = i, !isInput || isColumn(input)
	}
	for n, record := range records {
		for _, member := range record {
			i, isKnown := places[member.Key]
			if !isKnown || len(record) != len(columns) {
				return nil, fmt.Errorf("instance %d has other keys than the first; give all the same ones", n)
			}
			if rows, isList := member.Value.(jsontree.Array); isList && isFlat[i] {
				columns[i] = append(columns[i], rows...)
			} else {
				columns[i] = append(columns[i], member.Value)
			}
		}
		if len(record) == 0 {
			return nil, fmt.Errorf("instance %d is empty", n)
		}
	}
	named := slices.Clone(records[0])
	for i := range named {
		named[i].Value = columns[i]
	}
	return named, nil
}

func isColumn(input v2.TensorMetadata) bool {
	return len(input.Shape) == 1 || len(input.Shape) == 2 && input.Shape[1] == 1
}

// splitColumns deals each row's values out to a model that takes a column in each input.
func splitColumns(rows jsontree.Array, inputs []v2.TensorMetadata) (named jsontree.Object, _ error) {
	isMisfit := func(row any) bool { values, _ := row.(jsontree.Array); return len(values) != len(inputs) }
	if rows == nil || len(inputs) == 0 || slices.ContainsFunc(rows, isMisfit) || slices.ContainsFunc(inputs, func(input v2.TensorMetadata) bool { return !isColumn(input) }) {
		return nil, fmt.Errorf("the model has %d inputs, so send objects with a value for each by name, as its V2 metadata lists them", len(inputs))
	}
	for i, input := range inputs {
		column := make(jsontree.Array, len(rows))
		for n, row := range rows {
			column[n] = row.(jsontree.Array)[i]
		}
		named = named.With(input.Name, column)
	}
	return named, nil
}

func (r inputReader) input(name string) (v2.TensorMetadata, bool) {
	if i := slices.IndexFunc(r.inputs, func(input v2.TensorMetadata) bool { return input.Name == name }); i >= 0 {
		return r.inputs[i], true
	}
	return v2.TensorMetadata{}, false
}

// tensor leaves it to the model, or to its handler, to judge a name that is not an input's.
func (r inputReader) tensor(name string, value any) (t v2.Tensor, err error) {
	t = v2.Tensor{Name: name, Shape: []int64{}}
	elements := []any{value}
	for len(elements) > 0 {
		first, isList := elements[0].(jsontree.Array)
		if !isList {
			break
		}
		if t.Shape = append(t.Shape, int64(len(first))); len(t.Shape) > r.maxRank {
			return t, fmt.Errorf("it has more than %d dimensions (--max-tensor-rank)", r.maxRank)
		}
		var flat []any
		for _, element := range elements {
			list, isList := element.(jsontree.Array)
			if !isList || len(list) != len(first) {
				return t, errors.New("its lists are ragged; pad them to one length")
			}
			flat = append(flat, list...)
		}
		elements = flat
	}
	for i, element := range elements {
		if elements[i], err = plain(element); err != nil {
			return t, fmt.Errorf("element %d %w", i, err)
		}
	}
	input, isInput := r.input(name)
	// A graph may take a list of files in place of a batch of images.
	mayBeFiles := len(input.Shape) == 4 && len(t.Shape) == 1 && widestDatatype(elements) == v2.Bytes
	if t.Datatype = input.Datatype; !isInput || mayBeFiles {
		t.Datatype = widestDatatype(elements)
	}
	t.Data, err = arrays.Data(t.Datatype, elements)
	return t, err
}

// plain is an element as [arrays.Data] takes it.
func plain(element any) (any, error) {
	switch value := element.(type) {
	case json.Number:
		return v2.ParseJSON([]byte(value))
	case jsontree.Array:
		return nil, errors.New("is a list, where the first is not")
	case jsontree.Object:
		text, isText := value.Get("b64").(string)
		data, err := base64.StdEncoding.DecodeString(text)
		if !isText || len(value) != 1 || err != nil {
			return nil, errors.New(`is an object, but not {"b64": ...} with base64 in it`)
		}
		return string(data), nil
	default:
		return value, nil
	}
}

func widestDatatype(elements []any) v2.Datatype {
	datatype := v2.Int64
	for _, element := range elements {
		switch element.(type) {
		case string:
			return v2.Bytes
		case float64, nil:
			datatype = v2.FP64
		}
	}
	return datatype
}
