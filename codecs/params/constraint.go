package params

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/v2/jsontree"
)

const maxConstraintBytes = 256 << 10

// Constraints all decode to a Constraint. An empty string is the zero
// one, for clients that must fill every tensor.
var Constraints = []Parameter{
	{
		Name: "json_schema", Aliases: []string{"guided_json"},
		kind: kind{"a JSON Schema, as an object or as JSON text", boxed(decodeJSONSchema), objectOrText}, limit: limitConstraint, Tasks: generative,
		Description: "The text is a JSON value that this schema accepts.",
	},
	{
		Name: "regex", Aliases: []string{"guided_regex"},
		kind:  kind{"a regular expression", boxed(decodeRegex), func(object) object { return typed("string", nil) }},
		limit: limitConstraint, Tasks: generative,
		Description: "The whole text matches this regular expression.",
	},
	{
		Name: "choices", Aliases: []string{"guided_choice", "choice"},
		kind: kind{"a list of one or more strings", boxed(decodeChoices), func(object) object {
			return typed("array", object{"items": typed("string", nil), "minItems": 1})
		}},
		limit: limitConstraint, Tasks: generative,
		Description: "The text is one of these strings.",
	},
	{
		Name: "grammar",
		kind: kind{"an object with a type of json, json_schema or regex, and a value", boxed(decodeGrammar), objectOrText}, limit: limitConstraint, Tasks: generative,
		Description: "TGI's way to set json_schema or regex.",
	},
	{
		Name: "structured_outputs",
		kind: kind{"an object with one of json, json_object, regex and choice", boxed(decodeStructuredOutputs), objectOrText}, limit: limitConstraint, Tasks: generative,
		Description: "vLLM's way to set json_schema, regex or choices.",
	},
}

func objectOrText(object) object {
	return object{"oneOf": []any{typed("object", nil), typed("string", nil)}}
}

func limitConstraint(value any, _ *Scope) error {
	return CheckConstraintSize(value.(codecs.Constraint))
}

// CheckConstraintSize fails if the constraint is too large to compile.
func CheckConstraintSize(c codecs.Constraint) error {
	size := len(c.Regex) + len(c.Choices)
	if c.JSONSchema != nil {
		size += jsontree.SizeOf(c.JSONSchema).Bytes
	}
	for _, choice := range c.Choices {
		size += len(choice)
	}
	if size > maxConstraintBytes {
		return fmt.Errorf("%d bytes exceed the limit of %d", size, maxConstraintBytes)
	}
	return nil
}

// schemaParser takes any text that CheckConstraintSize would, since a value takes two bytes or more.
// The compiler refuses a repeated key, by its path.
var schemaParser = jsontree.Parser{MaxValues: maxConstraintBytes / 2, RepeatsKeys: true}

func decodeJSONSchema(raw any) (codecs.Constraint, error) {
	if text, isText := raw.(string); isText && trimJSON(text) == "" {
		return codecs.Constraint{}, nil
	} else if isText && trimJSON(text)[0] != '{' {
		return codecs.Constraint{}, errWrongKind
	}
	tree, err := decodeTree(raw, schemaParser, nil)
	if _, isLimit := errors.AsType[*jsontree.LimitError](err); isLimit {
		return codecs.Constraint{}, err
	} else if err != nil {
		return codecs.Constraint{}, fmt.Errorf("the schema is not JSON: %w", err)
	}
	schema, isObject := tree.(jsontree.Object)
	if !isObject {
		return codecs.Constraint{}, errWrongKind
	}
	return codecs.Constraint{JSONSchema: schema}, nil
}

func decodeRegex(raw any) (codecs.Constraint, error) {
	pattern, err := DecodeString(raw)
	return codecs.Constraint{Regex: pattern}, err
}

func decodeChoices(raw any) (codecs.Constraint, error) {
	choices, err := decodeStrings(raw)
	if text, isText := raw.(string); err == nil && len(choices) == 0 && (!isText || text != "") {
		err = errWrongKind
	}
	return codecs.Constraint{Choices: choices}, err
}

// decodeWrapper gives the members of an object, or of its JSON text, that are not null.
func decodeWrapper(raw any) (object, error) {
	members, ok := AsObject(raw)
	if members = maps.Clone(members); !ok {
		if text, _ := raw.(string); len(text) > 2*maxConstraintBytes {
			return nil, fmt.Errorf("%d bytes exceed the limit of %d", len(text), maxConstraintBytes)
		}
		tree, err := decodeTree(raw, jsontree.Parser{RepeatsKeys: true}, nil)
		wrapper, isObject := tree.(jsontree.Object)
		if !isObject && tree != nil || err != nil {
			return nil, errWrongKind
		}
		members = wrapper.Map()
	}
	maps.DeleteFunc(members, func(_ string, member any) bool { return member == nil })
	return members, nil
}

func decodeGrammar(raw any) (codecs.Constraint, error) {
	members, err := decodeWrapper(raw)
	if err != nil || len(members) == 0 {
		return codecs.Constraint{}, err
	}
	if len(members) != 2 {
		return codecs.Constraint{}, errWrongKind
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
		return codecs.Constraint{}, errWrongKind
	}
}

func decodeStructuredOutputs(raw any) (codecs.Constraint, error) {
	members, err := decodeWrapper(raw)
	if err != nil {
		return codecs.Constraint{}, err
	}
	maps.DeleteFunc(members, func(_ string, member any) bool { return member == false })
	var constraint codecs.Constraint
	for _, arg := range ArgumentsOf(members, "") {
		switch {
		case !slices.Contains([]string{"json", "json_object", "regex", "choice"}, arg.Name):
			err = fmt.Errorf("%s is not supported; use json, json_object, regex or choice", quote.Value(arg.Name))
		case !constraint.IsZero():
			err = errors.New("only one of json, json_object, regex and choice may be set")
		case arg.Name == "json":
			constraint, err = decodeJSONSchema(arg.Value)
		case arg.Name == "regex":
			constraint, err = decodeRegex(arg.Value)
		case arg.Name == "choice":
			constraint, err = decodeChoices(arg.Value)
		case arg.Value == true:
			constraint.JSONSchema = jsontree.Object{}.With("type", "object")
		default:
			err = errWrongKind
		}
		if err != nil {
			return codecs.Constraint{}, err
		}
	}
	return constraint, nil
}
