package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/codecs/internal/quote"
	"github.com/ortserve/ortserve/codecs/params"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// ToolRules say which calls a reply may make.
type ToolRules struct {
	Callable []params.Tool
	// Required starts the reply with a call, and Several allows more than one.
	Required, Several bool
}

// resolveTools also gives the tools that the prompt shows.
func resolveTools(merged params.Values) (rules ToolRules, shown jsontree.Array, _ error) {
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
			return rules, nil, codecs.Refuse("tool_choice", "allowed_tools has %s, which is not a function in tools", quote.Value(name))
		}
	}
	if choice.Allowed != nil {
		rules.Callable = slices.DeleteFunc(slices.Clone(tools), func(t params.Tool) bool { return !slices.Contains(choice.Allowed, t.Name) })
	}
	if rules.Required && len(rules.Callable) == 0 {
		return rules, nil, codecs.Refuse("tool_choice", "%s needs a function in tools, which has %s",
			quote.Value(cmp.Or(choice.Name, choice.Mode)), quote.Value(convertAll(tools, func(t params.Tool) any { return t.Name })))
	}
	if err := params.CheckConstraintSize(rules.Constraint("")); err != nil {
		return rules, nil, codecs.Refuse("tools", "their schemas' %w", err)
	}
	for _, t := range tools {
		shown = append(shown, t.Definition)
	}
	return rules, shown, nil
}

// Constraint admits one call: a tool's name, and then its arguments.
func (r ToolRules) Constraint(argumentsKey string) codecs.Constraint {
	type object = jsontree.Object
	argumentsKey = cmp.Or(argumentsKey, "arguments")
	var calls jsontree.Array
	var schemas object
	for _, t := range r.Callable {
		place := "#/$defs/" + strings.ReplaceAll(t.Name, "/", "~1")
		schemas = schemas.With(t.Name, moved(t.Parameters, place, false))
		calls = append(calls, object{}.
			With("type", "object").
			With("properties", object{}.With("name", object{}.With("const", t.Name)).With(argumentsKey, object{}.With("$ref", place))).
			With("required", jsontree.Array{"name", argumentsKey}).
			With("additionalProperties", false))
	}
	return codecs.Constraint{JSONSchema: object{}.With("anyOf", calls).With("$defs", schemas)}
}

// namingKeywords hold schemas by name, and a name may be any keyword's.
var namingKeywords = []string{"properties", "patternProperties", "$defs", "definitions"}

// moved copies a schema to a place in another. Its references start at its own root, and so move with it.
func moved(tree any, place string, keysAreNames bool) any {
	switch v := tree.(type) {
	case jsontree.Array:
		return jsontree.Array(convertAll(v, func(item any) any { return moved(item, place, false) }))
	case jsontree.Object:
		return jsontree.Object(convertAll(v, func(m jsontree.Member) jsontree.Member {
			switch ref, _ := m.Value.(string); {
			case keysAreNames:
				m.Value = moved(m.Value, place, false)
			case m.Key == "$ref" && strings.HasPrefix(ref, "#"):
				m.Value = place + ref[1:]
			case m.Key != "const" && m.Key != "enum":
				m.Value = moved(m.Value, place, slices.Contains(namingKeywords, m.Key))
			}
			return m
		}))
	}
	return tree
}
