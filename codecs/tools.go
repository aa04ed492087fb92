package codecs

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/quote"
)

const maxTools = 128

var toolName = regexp.MustCompile(`^[\w.:/-]{1,128}$`)

// tool is a function that a chat's reply may call.
type tool struct {
	name string
	// parameters is a compact JSON Schema, and definition the tool as it was sent.
	parameters string
	definition json.RawMessage
}

func decodeTools(raw any) ([]tool, error) {
	definitions, err := decodeObjects(raw)
	if err != nil {
		return nil, err
	}
	if len(definitions) > maxTools {
		return nil, fmt.Errorf("%d tools exceed the limit of %d", len(definitions), maxTools)
	}
	var tools []tool
	for i, definition := range definitions {
		t, err := decodeTool(definition)
		if err != nil {
			return nil, fmt.Errorf("tool %d: %w", i, err)
		}
		if slices.ContainsFunc(tools, func(other tool) bool { return other.name == t.name }) {
			return nil, fmt.Errorf("two functions are named %s", t.name)
		}
		tools = append(tools, t)
	}
	return tools, nil
}

func decodeTool(definition json.RawMessage) (tool, error) {
	var sent struct {
		Type     string
		Function *struct {
			Name       string
			Parameters json.RawMessage
		}
	}
	switch err := json.Unmarshal(definition, &sent); {
	case err == nil && sent.Type != "" && sent.Type != "function":
		return tool{}, fmt.Errorf("the type %s is not supported; use function", quote.Value(sent.Type))
	case err != nil || sent.Function == nil:
		return tool{}, errors.New(`write {"type": "function", "function": {"name": ..., "parameters": ...}}`)
	case !toolName.MatchString(sent.Function.Name):
		return tool{}, fmt.Errorf("the name %s must be 1 to 128 letters, digits and _ - . : /", quote.Value(sent.Function.Name))
	}
	var parameters bytes.Buffer
	_ = json.Compact(&parameters, sent.Function.Parameters) // Only none at all is not JSON.
	t := tool{name: sent.Function.Name, parameters: parameters.String(), definition: definition}
	if slices.Contains([]string{"", "null", "{}"}, t.parameters) {
		t.parameters = `{"type":"object","properties":{},"additionalProperties":false}`
	} else if t.parameters[0] != '{' {
		return tool{}, errors.New("parameters must be a JSON Schema object")
	}
	return t, nil
}

// toolChoice is a mode or, with a name, the one function that must be called.
type toolChoice struct{ mode, name string }

func decodeToolChoice(raw any) (toolChoice, error) {
	text, isText := raw.(string)
	switch {
	case text == "none" || text == "auto" || text == "required":
		return toolChoice{mode: text}, nil
	case isText && toolName.MatchString(text):
		return toolChoice{"required", text}, nil
	}
	members, err := decodeWrapper(raw)
	if err != nil || isText && text == "" {
		return toolChoice{}, err
	}
	if kind := members["type"]; kind != nil && kind != "function" {
		return toolChoice{}, fmt.Errorf("the type %s is not supported; use none, auto, required or a function", quote.Value(kind))
	}
	function, _ := decodeWrapper(members["function"])
	if name, _ := function["name"].(string); name != "" {
		return toolChoice{"required", name}, nil
	}
	return toolChoice{}, errWrongKind
}

// toolRules say which calls a reply may make.
type toolRules struct {
	callable []tool
	// required starts the reply with a call, and several allows more than one.
	required, several bool
}

// resolveTools also gives the tools that the prompt shows.
func resolveTools(merged values) (rules toolRules, shown json.RawMessage, _ error) {
	tools, choice := valueOf[[]tool](merged, "tools"), valueOf[toolChoice](merged, "tool_choice")
	if choice.mode == "none" {
		return rules, nil, nil
	}
	rules = toolRules{callable: tools, required: choice.mode == "required", several: merged["parallel_tool_calls"] != false}
	if choice.name != "" {
		rules.callable, rules.several = slices.DeleteFunc(slices.Clone(tools), func(t tool) bool { return t.name != choice.name }), false
	}
	if rules.required && len(rules.callable) == 0 {
		return rules, nil, fmt.Errorf("tool_choice: %s needs a function in tools, which has %s",
			quote.Value(cmp.Or(choice.name, choice.mode)), quote.Value(convertAll(tools, func(t tool) any { return t.name })))
	}
	if err := limitConstraint(rules.constraint(""), nil); err != nil {
		return rules, nil, fmt.Errorf("tools: their schemas' %w", err)
	}
	return rules, listOf(convertAll(tools, func(t tool) json.RawMessage { return t.definition })), nil
}

// constraint admits one call: a tool's name, and then its arguments.
func (r toolRules) constraint(argumentsKey string) Constraint {
	var calls, schemas []string
	for _, t := range r.callable {
		place := "#/$defs/" + strings.ReplaceAll(t.name, "/", "~1")
		// A schema's references start at its own root, which has moved.
		schemas = append(schemas, fmt.Sprintf(`%q:%s`, t.name, strings.ReplaceAll(t.parameters, `"$ref":"#`, `"$ref":"`+place)))
		calls = append(calls, fmt.Sprintf(
			`{"type":"object","properties":{"name":{"const":%q},%[2]q:{"$ref":%[3]q}},"required":["name",%[2]q],"additionalProperties":false}`,
			t.name, cmp.Or(argumentsKey, "arguments"), place))
	}
	return Constraint{JSONSchema: `{"anyOf":[` + strings.Join(calls, ",") + `],"$defs":{` + strings.Join(schemas, ",") + `}}`}
}
