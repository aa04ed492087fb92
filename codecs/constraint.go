package codecs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	v2 "github.com/ortserve/ortserve/v2"
)

// Constraint is the form that generated text must have. At most one field is set.
type Constraint struct {
	// JSONSchema is JSON text, so that it keeps the order of its properties.
	JSONSchema string
	// Regex must match the whole text.
	Regex   string
	Choices []string
}

// IsZero reports whether any text will do.
func (c Constraint) IsZero() bool { return c.JSONSchema == "" && c.Regex == "" && len(c.Choices) == 0 }

const maxConstraintBytes = 256 << 10

// constraintParameters all decode to a Constraint. An empty string is the zero
// one, for clients that must fill every tensor.
var constraintParameters = []parameter{
	{
		name: "json_schema", aliases: []string{"guided_json"},
		kind: kind{"a JSON Schema, as an object or as JSON text", boxed(decodeJSONSchema), objectOrText}, limit: limitConstraint, tasks: generative,
		description: "The text is a JSON value that this schema accepts.",
	},
	{
		name: "regex", aliases: []string{"guided_regex"},
		kind:  kind{"a regular expression", boxed(decodeRegex), func(object) object { return typed("string", nil) }},
		limit: limitConstraint, tasks: generative,
		description: "The whole text matches this regular expression.",
	},
	{
		name: "choices", aliases: []string{"guided_choice", "choice"},
		kind: kind{"a list of one or more strings", boxed(decodeChoices), func(object) object {
			return typed("array", object{"items": typed("string", nil), "minItems": 1})
		}},
		limit: limitConstraint, tasks: generative,
		description: "The text is one of these strings.",
	},
	{
		name: "grammar",
		kind: kind{"an object with a type of json, json_schema or regex, and a value", boxed(decodeGrammar), objectOrText}, limit: limitConstraint, tasks: generative,
		description: "TGI's way to set json_schema or regex.",
	},
	{
		name: "structured_outputs",
		kind: kind{"an object with one of json, json_object, regex and choice", boxed(decodeStructuredOutputs), objectOrText}, limit: limitConstraint, tasks: generative,
		description: "vLLM's way to set json_schema, regex or choices.",
	},
}

func objectOrText(object) object {
	return object{"oneOf": []any{typed("object", nil), typed("string", nil)}}
}

func limitConstraint(value any, _ *scope) error {
	c := value.(Constraint)
	size := len(c.JSONSchema) + len(c.Regex) + len(c.Choices)
	for _, choice := range c.Choices {
		size += len(choice)
	}
	if size > maxConstraintBytes {
		return fmt.Errorf("%d bytes exceed the limit of %d", size, maxConstraintBytes)
	}
	return nil
}

func decodeJSONSchema(raw any) (Constraint, error) {
	if members, ok := asObject(raw); ok {
		text, err := json.Marshal(inRequiredOrder(members))
		return Constraint{JSONSchema: string(text)}, err
	}
	text, err := decodeString(raw)
	if text = strings.TrimSpace(text); err != nil || text == "" {
		return Constraint{}, err
	}
	if text[0] != '{' {
		return Constraint{}, errWrongKind
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, []byte(text)); err != nil {
		return Constraint{}, fmt.Errorf("the schema is not JSON: %w", err)
	}
	return Constraint{JSONSchema: compact.String()}, nil
}

func asObject(raw any) (object, bool) {
	if parameters, ok := raw.(v2.Parameters); ok {
		return parameters, true
	}
	members, ok := raw.(object)
	return members, ok
}

// inRequiredOrder stands in for the order of properties, which a map has lost.
// Pydantic and most people list the required ones in the order they declare them.
func inRequiredOrder(value any) any {
	if items, ok := value.([]any); ok {
		return convertAll(items, inRequiredOrder)
	}
	members, ok := asObject(value)
	if !ok {
		return value
	}
	ordered := make(object, len(members))
	for name, member := range members {
		ordered[name] = inRequiredOrder(member)
	}
	if properties, ok := ordered["properties"].(object); ok {
		required, _ := decodeList(members["required"], decodeString)
		ordered["properties"] = orderedObject{properties, required}
	}
	return ordered
}

// orderedObject writes the members named in first, and then the rest by name.
type orderedObject struct {
	members object
	first   []string
}

func (o orderedObject) MarshalJSON() ([]byte, error) {
	left := maps.Clone(o.members)
	var parts [][]byte
	for _, name := range slices.Concat(o.first, slices.Sorted(maps.Keys(left))) {
		if member, ok := left[name]; ok {
			delete(left, name)
			text, err := json.Marshal(object{name: member})
			if err != nil {
				return nil, err
			}
			parts = append(parts, text[1:len(text)-1])
		}
	}
	return slices.Concat([]byte("{"), bytes.Join(parts, []byte(",")), []byte("}")), nil
}

func decodeRegex(raw any) (Constraint, error) {
	pattern, err := decodeString(raw)
	return Constraint{Regex: pattern}, err
}

func decodeChoices(raw any) (Constraint, error) {
	choices, err := decodeStrings(raw)
	if text, isText := raw.(string); err == nil && len(choices) == 0 && (!isText || text != "") {
		err = errWrongKind
	}
	return Constraint{Choices: choices}, err
}

// decodeWrapper reads an object, or its JSON text, without its null members.
// Objects inside the text stay text, and so keep their order.
func decodeWrapper(raw any) (object, error) {
	members, ok := asObject(raw)
	members = maps.Clone(members)
	if text, isText := raw.(string); isText {
		if len(text) > 2*maxConstraintBytes {
			return nil, fmt.Errorf("%d bytes exceed the limit of %d", len(text), maxConstraintBytes)
		}
		var texts map[string]json.RawMessage
		members, ok = object{}, json.Unmarshal([]byte(cmp.Or(text, "{}")), &texts) == nil
		for name, text := range texts {
			var member any = string(text)
			if text[0] != '{' && json.Unmarshal(text, &member) != nil {
				return nil, errWrongKind
			}
			members[name] = member
		}
	}
	if !ok {
		return nil, errWrongKind
	}
	maps.DeleteFunc(members, func(_ string, member any) bool { return member == nil })
	return members, nil
}

func decodeGrammar(raw any) (Constraint, error) {
	members, err := decodeWrapper(raw)
	if err != nil || len(members) == 0 {
		return Constraint{}, err
	}
	if len(members) != 2 {
		return Constraint{}, errWrongKind
	}
	switch value := members["value"]; members["type"] {
	case "regex":
		return decodeRegex(value)
	case "json", "json_object":
		return decodeJSONSchema(value)
	case "json_schema":
		// TGI wraps this one as OpenAI does, with a name beside the schema.
		if wrapper, err := decodeWrapper(value); err == nil && wrapper["schema"] != nil {
			value = wrapper["schema"]
		}
		return decodeJSONSchema(value)
	default:
		return Constraint{}, errWrongKind
	}
}

func decodeStructuredOutputs(raw any) (Constraint, error) {
	members, err := decodeWrapper(raw)
	if err != nil {
		return Constraint{}, err
	}
	maps.DeleteFunc(members, func(_ string, member any) bool { return member == false })
	var constraint Constraint
	for _, arg := range argumentsOf(members, "") {
		switch {
		case !slices.Contains([]string{"json", "json_object", "regex", "choice"}, arg.name):
			err = fmt.Errorf("%s is not supported; use json, json_object, regex or choice", quote.Value(arg.name))
		case !constraint.IsZero():
			err = errors.New("only one of json, json_object, regex and choice may be set")
		case arg.name == "json":
			constraint, err = decodeJSONSchema(arg.value)
		case arg.name == "regex":
			constraint, err = decodeRegex(arg.value)
		case arg.name == "choice":
			constraint, err = decodeChoices(arg.value)
		case arg.value == true:
			constraint.JSONSchema = `{"type":"object"}`
		default:
			err = errWrongKind
		}
		if err != nil {
			return Constraint{}, err
		}
	}
	return constraint, nil
}

// resolveConstraint lets a request's constraint, even an empty one, replace the
// default, and turns off the defaults that would break the text's form.
func resolveConstraint(options *GenerateOptions, requested, merged values) error {
	source := merged
	if slices.ContainsFunc(constraintParameters, func(p parameter) bool { return requested.has(p.name) }) {
		source = requested
	}
	var name string
	for _, p := range constraintParameters {
		switch c := valueOf[Constraint](source, p.name); {
		case c.IsZero():
		case name != "" && !reflect.DeepEqual(c, options.Constraint):
			return v2.Errorf(v2.Invalid, "%s cannot be combined with %s: send one of them", p.name, name)
		default:
			name, options.Constraint = p.name, c
		}
	}
	if name == "" {
		return nil
	}
	for _, other := range []string{"ignore_eos", "clean_up_tokenization_spaces"} {
		if valueOf[bool](requested, other) {
			return v2.Errorf(v2.Invalid, "%s cannot be combined with %s, whose form it would break", other, name)
		}
	}
	if requested.has("forced_eos_token_id") {
		return v2.Errorf(v2.Invalid, "forced_eos_token_id cannot be combined with %s, whose form it would break", name)
	}
	options.CleanUpTokenizationSpaces, options.ForcedEOS = false, nil
	options.EOSTokenIDs = resolveEndTokens(overlay(merged, values{"ignore_eos": false}))
	return nil
}
