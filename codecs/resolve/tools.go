package resolve

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
)

// ToolRules say which calls a reply may make.
type ToolRules struct {
	Callable []params.Tool
	// Required starts the reply with a call, and Several allows more than one.
	Required, Several bool
}

// resolveTools also gives the tools that the prompt shows.
func resolveTools(merged params.Values) (rules ToolRules, shown json.RawMessage, _ error) {
	tools, choice := params.ValueOf[[]params.Tool](merged, "tools"), params.ValueOf[params.ToolChoice](merged, "tool_choice")
	if choice.Mode == "none" {
		return rules, nil, nil
	}
	rules = ToolRules{Callable: tools, Required: choice.Mode == "required", Several: merged["parallel_tool_calls"] != false}
	if choice.Name != "" {
		rules.Callable, rules.Several = slices.DeleteFunc(slices.Clone(tools), func(t params.Tool) bool { return t.Name != choice.Name }), false
	}
	for _, name := range choice.Allowed {
		if !slices.ContainsFunc(tools, func(t params.Tool) bool { return t.Name == name }) {
			return rules, nil, fmt.Errorf("tool_choice: allowed_tools has %s, which is not a function in tools", quote.Value(name))
		}
	}
	if choice.Allowed != nil {
		rules.Callable = slices.DeleteFunc(slices.Clone(tools), func(t params.Tool) bool { return !slices.Contains(choice.Allowed, t.Name) })
	}
	if rules.Required && len(rules.Callable) == 0 {
		return rules, nil, fmt.Errorf("tool_choice: %s needs a function in tools, which has %s",
			quote.Value(cmp.Or(choice.Name, choice.Mode)), quote.Value(convertAll(tools, func(t params.Tool) any { return t.Name })))
	}
	if err := params.CheckConstraintSize(rules.Constraint("")); err != nil {
		return rules, nil, fmt.Errorf("tools: their schemas' %w", err)
	}
	return rules, listOf(convertAll(tools, func(t params.Tool) json.RawMessage { return t.Definition })), nil
}

// Constraint admits one call: a tool's name, and then its arguments.
func (r ToolRules) Constraint(argumentsKey string) codecs.Constraint {
	var calls, schemas []string
	for _, t := range r.Callable {
		place := "#/$defs/" + strings.ReplaceAll(t.Name, "/", "~1")
		// A schema's references start at its own root, which has moved.
		schemas = append(schemas, fmt.Sprintf(`%q:%s`, t.Name, strings.ReplaceAll(t.Parameters, `"$ref":"#`, `"$ref":"`+place)))
		calls = append(calls, fmt.Sprintf(
			`{"type":"object","properties":{"name":{"const":%q},%[2]q:{"$ref":%[3]q}},"required":["name",%[2]q],"additionalProperties":false}`,
			t.Name, cmp.Or(argumentsKey, "arguments"), place))
	}
	return codecs.Constraint{JSONSchema: `{"anyOf":[` + strings.Join(calls, ",") + `],"$defs":{` + strings.Join(schemas, ",") + `}}`}
}
