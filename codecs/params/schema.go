package params

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Schemas has a JSON Schema for each spelling.
func Schemas() map[string]any {
	meanings := map[string][]any{}
	for _, p := range Table {
		for _, name := range p.Spellings() {
			schema := p.kind.schema(p.schemaBounds())
			switch name {
			case p.Name:
				schema["description"] = p.Description
			case p.Opposite:
				schema["description"] = "The opposite of " + p.Name + "."
			default:
				schema["description"] = "An alias of " + p.Name + "."
			}
			meanings[name] = append(meanings[name], schema)
		}
	}
	schemas := map[string]any{}
	for name, byTask := range meanings {
		if schemas[name] = byTask[0]; len(byTask) > 1 {
			schemas[name] = object{"anyOf": byTask, "description": "The meaning depends on the model's task."}
		}
	}
	return schemas
}

// Description is one parameter, for a client that makes a form of it.
type Description struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Schema      object `json:"schema"`
	Default     any    `json:"default,omitempty"`
}

// Describe lists a task's parameters. defaults replace the built-in ones.
func Describe(task string, defaults map[string]any) []Description {
	described := []Description{}
	for _, p := range Table {
		if slices.Contains(p.Tasks, task) {
			value, isSet := defaults[p.Name]
			if !isSet {
				value = p.Builtin
			}
			described = append(described, Description{p.Name, p.Description, p.kind.schema(p.schemaBounds()), value})
		}
	}
	return described
}

var schemaKeywords = map[string]string{"gt": "exclusiveMinimum", "gte": "minimum", "lte": "maximum"}

func (p *Parameter) schemaBounds() object {
	bounds := object{}
	for rule := range strings.SplitSeq(p.bounds, ",") {
		tag, text, _ := strings.Cut(rule, "=")
		if bound, err := strconv.ParseFloat(text, 64); err == nil {
			bounds[schemaKeywords[tag]] = bound
		}
	}
	return bounds
}

// Expectation is p's type and range in words.
func (p *Parameter) Expectation() string {
	bounds := p.schemaBounds()
	above, least, most := bounds["exclusiveMinimum"], bounds["minimum"], bounds["maximum"]
	switch {
	case above != nil && most != nil:
		return fmt.Sprintf("%s above %v and at most %v", p.kind.noun, above, most)
	case above != nil:
		return fmt.Sprintf("%s above %v", p.kind.noun, above)
	case least != nil && most != nil:
		return fmt.Sprintf("%s from %v to %v", p.kind.noun, least, most)
	case least != nil:
		return fmt.Sprintf("%s of %v or more", p.kind.noun, least)
	default:
		return p.kind.noun
	}
}

func typed(name string, keywords object) object {
	schema := object{"type": name}
	maps.Copy(schema, keywords)
	return schema
}

func oneOrMany(item object) object {
	return object{"oneOf": []any{item, typed("array", object{"items": item})}}
}
