package anthropic

import (
	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// toolbox has a request's tools. The messages may add to those that the model is offered, and take some away.
type toolbox struct {
	member  apicall.Node
	defined []tool
	// places has each name's index in defined.
	places map[string]int
}

type tool struct {
	name      string
	function  jsontree.Object
	isOffered bool
}

func readTools(tools apicall.Node) *toolbox {
	b := &toolbox{member: tools, places: map[string]int{}}
	for definition := range tools.Items() {
		b.add(readTool(definition, !definition.Get("defer_loading").Flag()))
	}
	return b
}

func readTool(definition apicall.Node, isOffered bool) tool {
	if kind := definition.Get("type"); kind.Value != nil && kind.Value != "custom" {
		kind.Refuse("%s is not supported, since this server has no tools of its own; describe a tool with a name and an input_schema", kind.Quoted())
	}
	name, description := definition.Get("name").RequiredText(), definition.Get("description").Text()
	if examples := definition.Get("input_examples").Value; examples != nil {
		description += "\nExamples of input: " + jsontree.Text(examples)
	}
	// Arguments always stream as they are written.
	definition.IgnoreOthers("type", "name", "description", "input_schema", "input_examples", "strict", "defer_loading", "cache_control", "eager_input_streaming")
	function := apicall.Function(name, description, definition.Get("input_schema").Object(), definition.Get("strict").Flag())
	return tool{name, function, isOffered}
}

func (b *toolbox) add(t tool) {
	b.places[t.name] = len(b.defined)
	b.defined = append(b.defined, t)
}

// change follows a block that adds or removes a tool. A later definition replaces an earlier one.
func (b *toolbox) change(reference apicall.Node, isOffered bool) {
	switch kind := reference.Get("type"); {
	case kind.Value == "tool_reference":
		b.setOffered(reference.Get("name"), isOffered)
	case kind.Value == "tool_definition" && isOffered:
		t := readTool(reference.Get("definition"), true)
		if i, isDefined := b.places[t.name]; isDefined {
			b.defined[i] = t
		} else {
			b.add(t)
		}
	default:
		kind.Refuse("%s is not supported; use tool_reference", kind.Quoted())
	}
}

func (b *toolbox) setOffered(name apicall.Node, isOffered bool) {
	if i, isDefined := b.places[name.RequiredText()]; isDefined {
		b.defined[i].isOffered = isOffered
	} else {
		name.Refuse("%s is not in tools", name.Quoted())
	}
}

// offer sets the parameters.
func (b *toolbox) offer(choice apicall.Node) {
	var functions jsontree.Array
	for _, t := range b.defined {
		if t.isOffered {
			functions = append(functions, t.function)
		}
	}
	if functions != nil {
		b.member.Set("tools", functions)
	}
	if choice.Value == nil {
		return
	}
	switch kind := choice.Get("type"); kind.Text() {
	case "auto", "none":
		choice.Set("tool_choice", kind.Text())
	case "any":
		choice.Set("tool_choice", "required")
	case "tool":
		choice.Set("tool_choice", apicall.Function(choice.Get("name").RequiredText(), "", nil, false))
	default:
		kind.Refuse("must be auto, any, tool or none, not %s", kind.Quoted())
	}
	if single := choice.Get("disable_parallel_tool_use"); single.Flag() {
		single.Set("parallel_tool_calls", false)
	}
	choice.IgnoreOthers("type", "name", "disable_parallel_tool_use")
}
