package resolve

import (
	"cmp"
	"slices"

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
	var strict jsontree.Object
	for _, t := range tools {
		if shown = append(shown, t.Definition); t.Strict {
			strict = strict.With(t.Name, t.Parameters)
		}
	}
	if err := params.CheckConstraintSize(codecs.Constraint{JSONSchema: strict}); err != nil {
		return rules, nil, codecs.Refuse("tools", "the strict schemas' %w", err)
	}
	return rules, shown, nil
}
