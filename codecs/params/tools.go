package params

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/v2/jsontree"
)

const maxTools = 512

var toolName = regexp.MustCompile(`^[\w.:/-]{1,128}$`)

// Tool is a function that a chat's reply may call.
type Tool struct {
	Name string
	// Parameters is a JSON Schema, and Definition the tool as it was sent.
	Parameters, Definition jsontree.Object
	// Strict says that the schema is enforced in full, or refused.
	Strict bool
}

func decodeTools(raw any) ([]Tool, error) {
	definitions, err := decodeObjects(raw)
	if err != nil {
		return nil, err
	}
	if len(definitions) > maxTools {
		return nil, fmt.Errorf("%d tools exceed the limit of %d", len(definitions), maxTools)
	}
	var tools []Tool
	for i, definition := range definitions {
		t, err := decodeTool(definition.(jsontree.Object))
		if err != nil {
			return nil, fmt.Errorf("tool %d: %w", i, err)
		}
		if slices.ContainsFunc(tools, func(other Tool) bool { return other.Name == t.Name }) {
			return nil, fmt.Errorf("two functions are named %s", t.Name)
		}
		tools = append(tools, t)
	}
	return tools, nil
}

// noParameters is the schema of a function that gives none.
var noParameters = jsontree.Object{}.With("type", "object").With("properties", jsontree.Object{}).With("additionalProperties", false)

func decodeTool(definition jsontree.Object) (Tool, error) {
	function, isObject := definition.Get("function").(jsontree.Object)
	name, _ := function.Get("name").(string)
	switch kind := definition.Get("type"); {
	case kind != nil && kind != "" && kind != "function":
		return Tool{}, fmt.Errorf("the type %s is not supported; use function", quote.Value(kind))
	case !isObject:
		return Tool{}, errors.New(`write {"type": "function", "function": {"name": ..., "parameters": ...}}`)
	case !toolName.MatchString(name):
		return Tool{}, fmt.Errorf("the name %s must be 1 to 128 letters, digits and _ - . : /", quote.Value(name))
	}
	sent := function.Get("parameters")
	if sent == nil {
		sent = function.Get("arguments") // TGI's name for the same.
	}
	schema, isObject := sent.(jsontree.Object)
	if !isObject && sent != nil {
		return Tool{}, errors.New("parameters must be a JSON Schema object")
	} else if len(schema) == 0 {
		schema = noParameters
	}
	return Tool{Name: name, Parameters: schema, Definition: definition, Strict: function.Get("strict") == true}, nil
}

// ToolChoice is a mode or, with a name, the one function that must be called.
type ToolChoice struct {
	Mode, Name string
	// Allowed, unless nil, are the only functions that may be called.
	Allowed []string
}

func decodeToolChoice(raw any) (ToolChoice, error) {
	text, isText := raw.(string)
	switch {
	case text == "none" || text == "auto" || text == "required":
		return ToolChoice{Mode: text}, nil
	case isText && toolName.MatchString(text):
		return ToolChoice{Mode: "required", Name: text}, nil
	}
	members, err := decodeWrapper(raw)
	if err != nil || isText && text == "" {
		return ToolChoice{}, err
	}
	if members["type"] == "allowed_tools" {
		return decodeAllowedTools(members["allowed_tools"])
	}
	if kind := members["type"]; kind != nil && kind != "function" {
		return ToolChoice{}, fmt.Errorf("the type %s is not supported; use none, auto, required, allowed_tools or a function", quote.Value(kind))
	}
	if name := functionName(members); name != "" {
		return ToolChoice{Mode: "required", Name: name}, nil
	}
	return ToolChoice{}, errWrongKind
}

func decodeAllowedTools(raw any) (choice ToolChoice, _ error) {
	members, _ := decodeWrapper(raw)
	choice.Mode, _ = members["mode"].(string)
	tree, _ := TreeOf(members["tools"], nil)
	tools, _ := tree.(jsontree.Array)
	for _, tool := range tools {
		named, _ := decodeWrapper(tool)
		choice.Allowed = append(choice.Allowed, functionName(named))
	}
	if choice.Mode != "auto" && choice.Mode != "required" || len(tools) == 0 || slices.Contains(choice.Allowed, "") {
		return ToolChoice{}, errors.New(`write "allowed_tools": {"mode": "auto" or "required", "tools": [{"type": "function", "function": {"name": ...}}]}`)
	}
	return choice, nil
}

func functionName(tool map[string]any) string {
	function, _ := decodeWrapper(tool["function"])
	name, _ := function["name"].(string)
	return name
}
