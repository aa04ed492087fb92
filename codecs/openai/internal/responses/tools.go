package responses

import (
	"strings"

	"github.com/ortserve/ortserve/codecs/internal/apicall"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// maxNamespaceBytes is OpenAI's limit. Each function's name repeats its namespace.
const maxNamespaceBytes = 64

// toolbox has a request's functions in one list, as templates take them.
type toolbox struct {
	member    apicall.Node
	functions jsontree.Array
	// nested has those of a namespace, by the name that the model sees.
	nested map[string]functionName
}

type functionName struct{ namespace, name string }

func nameIn(item apicall.Node) functionName {
	return functionName{item.Get("namespace").Text(), item.Get("name").RequiredText()}
}

// flat uses only what every format of call allows in a name.
func (f functionName) flat() string {
	if f.namespace == "" {
		return f.name
	}
	return strings.TrimSuffix(f.namespace, "__") + "__" + f.name
}

func readTools(tools apicall.Node) toolbox {
	b := toolbox{member: tools, nested: map[string]functionName{}}
	b.add(tools)
	return b
}

func (b *toolbox) add(tools apicall.Node) {
	for tool := range tools.Items() {
		switch kind := tool.Get("type").Value; {
		case kind == "namespace":
			b.addNamespace(tool)
		case kind == "web_search" && tool.Get("external_web_access").Value == false:
			// Codex offers every provider this search of OpenAI's own index, unasked.
			tool.Ignore()
		case kind == "web_search":
			tool.Refuse(`this server does not search the web; leave the tool out, which in Codex is web_search = "disabled"`)
		default:
			b.addFunction(tool, "", "")
		}
	}
}

func (b *toolbox) addNamespace(namespace apicall.Node) {
	name, preface := namespace.Get("name"), namespace.Get("description").Text()
	if len(name.RequiredText()) > maxNamespaceBytes {
		name.Refuse("%d bytes exceed the limit of %d", len(name.Text()), maxNamespaceBytes)
	}
	for tool := range namespace.Get("tools").Items() {
		b.addFunction(tool, name.Text(), preface)
		preface = ""
	}
}

func (b *toolbox) addFunction(tool apicall.Node, namespace, preface string) {
	if kind := tool.Get("type"); kind.Value != "function" {
		kind.Refuse("%s is not supported; describe the tool as a function, and run it in the client", kind.Quoted())
	} else if tool.Get("function").Value != nil {
		tool.Refuse(`this API has no member named function; write {"type": "function", "name": ..., "parameters": ...}`)
	}
	name, description := functionName{namespace, tool.Get("name").RequiredText()}, tool.Get("description").Text()
	if namespace != "" {
		b.nested[name.flat()] = name
	}
	if preface != "" {
		description = preface + "\n\n" + description
	}
	tool.IgnoreOthers("type", "name", "description", "parameters", "strict")
	b.functions = append(b.functions, apicall.Function(name.flat(), description, tool.Get("parameters").Object(), tool.Get("strict").Flag()))
}

// offer sets the parameters.
func (b *toolbox) offer(choice apicall.Node) {
	if b.functions != nil {
		b.member.Set("tools", b.functions)
	}
	switch mode, isMode := choice.Value.(string); {
	case choice.Value == nil:
	case isMode:
		choice.Set("tool_choice", mode)
	case choice.Get("type").Value == "allowed_tools":
		allowed := jsontree.Array{}
		for tool := range choice.Get("tools").Items() {
			allowed = append(allowed, chosenFunction(tool))
		}
		mode := choice.Get("mode").Text()
		if mode != "auto" && mode != "required" || len(allowed) == 0 {
			choice.Refuse(`write {"type": "allowed_tools", "mode": "auto" or "required", "tools": [{"type": "function", "name": ...}]}`)
		}
		rules := jsontree.Object{}.With("mode", mode).With("tools", allowed)
		choice.Set("tool_choice", jsontree.Object{}.With("type", "allowed_tools").With("allowed_tools", rules))
	default:
		choice.Set("tool_choice", chosenFunction(choice))
	}
}

func chosenFunction(choice apicall.Node) jsontree.Object {
	if kind := choice.Get("type"); kind.Value != "function" {
		kind.Refuse("%s is not supported; choose a function", kind.Quoted())
	}
	return apicall.Function(nameIn(choice).flat(), "", nil, false)
}
