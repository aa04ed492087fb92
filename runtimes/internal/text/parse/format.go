package parse

import (
	"cmp"
	"slices"
	"strings"
)

// Format is how a family of models sets its reasoning and its calls apart.
type Format struct {
	Family    Family
	Reasoning Tags
	// Thinks says that the model's files know of the Reasoning's tags.
	Thinks bool
	// Answer may enclose all that follows the reasoning.
	Answer Tags
	// Styles are the ways to write calls, the usual one first.
	Styles []Style
	// Unread says that the model declares a format for calls that is none of ours.
	Unread bool
}

// Tags enclose a part of a reply.
type Tags struct{ Start, End string }

// Style is one way to write a block of calls:
//
//	Marker Open call (Between call)... Close
//
// where a call is BeforeName, a name, AfterName, the arguments and Tail.
type Style struct {
	// Marker shows that a call follows. Without one, only a tool's name does.
	Marker                            string
	Open, BeforeName, AfterName, Tail Pattern
	// Between is empty where a block has one call.
	Between, Close Pattern
	Notation       Notation
}

// Notation is the way in which a call's arguments are written.
type Notation uint8

// These are {"a": "b"}, <parameter=a>b</parameter>, {a:<|"|>b<|"|>} and a='b'.
const (
	JSON Notation = iota
	XML
	Gemma
	Python
)

// Family names a format, for what else its models need of a chat.
type Family string

// Generic is for a model that was taught no format that we know of.
const (
	Generic       Family = ""
	FamilyHermes  Family = "hermes"
	FamilyQwenXML Family = "qwen3.5"
	FamilyGemma   Family = "gemma4"
	FamilyLFM     Family = "lfm2"
	FamilyMistral Family = "mistral"
	FamilyLlama   Family = "llama3"
	FamilyPhi     Family = "phi4-mini"
	FamilyGranite Family = "granite"
)

// object is {"name": "f", "arguments": {...}}, between a marker and its end.
func object(marker string, open, closing Pattern) Style {
	return Style{Marker: marker, Open: open, BeforeName: `{~"name"~: "`, AfterName: `"~, "arguments"~: `, Tail: "~}", Close: closing}
}

func objectList(marker string, open, closing Pattern) Style {
	s := object(marker, open+"~", "~]"+closing)
	s.Between = "~, "
	return s
}

func pythonList(marker string, closing Pattern) Style {
	return Style{Marker: marker, Open: "~[~", AfterName: "(", Tail: ")", Between: "~, ", Close: "~]" + closing, Notation: Python}
}

// llamaObject names the arguments as a tool's definition does, and may copy its type too.
func llamaObject(marker string, open Pattern, typed bool) Style {
	s := object(marker, open, "")
	if s.AfterName = `"~, "parameters"~: `; typed {
		s.BeforeName = `{~"type"~: "function"~, "name"~: "`
	}
	return s
}

var (
	hermes  = object("<tool_call>", "\n", "\n</tool_call>")
	qwenXML = Style{
		Marker: "<tool_call>", Open: "\n", BeforeName: "<function=", AfterName: ">\n", Tail: "</function>", Close: "\n</tool_call>", Notation: XML,
	}
	// SmolLM2 was taught the list. A model that has only been told of the tags often leaves them out.
	generic = []Style{
		hermes, objectList("<tool_call>", "\n[", "\n</tool_call>"), object("", "", ""), objectList("", "[", ""), llamaObject("", "", true),
	}
)

// families are tried in order. The first whose signs are all in a template is the template's.
var families = []struct {
	Family
	signs  []string
	styles []Style
}{
	{FamilyGemma, []string{"<|tool_call>"}, []Style{{Marker: "<|tool_call>", BeforeName: "~call:", Close: "~<tool_call|>", Notation: Gemma}}},
	{FamilyQwenXML, []string{"<tool_call>", "<function="}, []Style{qwenXML}},
	{FamilyLFM, []string{lfmMarker}, []Style{pythonList(lfmMarker, "~<|tool_call_end|>")}},
	{FamilyMistral, []string{"[TOOL_CALLS]", "[ARGS]"}, []Style{{Marker: "[TOOL_CALLS]", Open: "~", AfterName: "~[ARGS]~"}, {Marker: "[TOOL_CALLS]", Open: "~"}}},
	{FamilyMistral, []string{"[TOOL_CALLS]"}, []Style{objectList("[TOOL_CALLS]", " [", "")}},
	{FamilyPhi, []string{"<|tool|>", "<|/tool|>"}, []Style{
		objectList("<|tool_call|>", "~[", "~<|/tool_call|>"), objectList("functools[", "", ""), objectList("", "[", ""),
	}},
	{FamilyGranite, []string{"<|tool_call|>"}, []Style{objectList("<|tool_call|>", "~[", ""), objectList("<tool_call>", "~[", ""), objectList("", "[", "")}},
	{FamilyHermes, []string{"<tool_call>"}, []Style{hermes}},
	{FamilyLlama, []string{`"parameters": `}, []Style{
		llamaObject("", "", false), llamaObject("", "", true), llamaObject("<|python_tag|>", "~", false), llamaObject("<|python_tag|>", "~", true),
	}},
}

const lfmMarker = "<|tool_call_start|>"

var (
	thinkTags     = Tags{"<think>", "</think>"}
	reasoningTags = []Tags{{"<|channel>thought", "<channel|>"}, {"[THINK]", "[/THINK]"}, thinkTags}
	graniteAnswer = Tags{"<response>", "</response>"}
)

// Detect reads a model's format from its chat template and, unless that is nil, the
// response_template of its tokenizer. hasToken looks for a control token in its vocabulary.
func Detect(template string, declared *ResponseTemplate, hasToken func(string) bool) Format {
	// LFM2's early templates show tools, but no call.
	if strings.Contains(template, "tools") && hasToken(lfmMarker) {
		template += lfmMarker
	}
	lacks := func(sign string) bool { return !strings.Contains(template, sign) }
	f := Format{Styles: generic}
	for _, family := range families {
		if !slices.ContainsFunc(family.signs, lacks) {
			f.Family, f.Styles = family.Family, family.styles
			break
		}
	}
	for _, f.Reasoning = range reasoningTags {
		if f.Thinks = !lacks(f.Reasoning.Start) || !lacks(f.Reasoning.End); f.Thinks {
			break
		}
	}
	if !lacks(graniteAnswer.End) {
		f.Answer = graniteAnswer
	}
	if declared != nil {
		declared.apply(&f)
	}
	return f
}

// Told is the format once a prompt has told the model to write Hermes' calls.
func (f Format) Told() Format {
	f.Family, f.Styles, f.Unread, f.Reasoning = Generic, generic, false, cmp.Or(f.Reasoning, thinkTags)
	return f
}

// OrHermes also takes Hermes' calls, which a handler may write whatever the model.
func (f Format) OrHermes() Format {
	if !slices.Contains(f.Styles, hermes) {
		f.Styles = slices.Concat(f.Styles, []Style{hermes})
	}
	return f
}

// Delimiters are the texts in which a special token means something.
func (f Format) Delimiters() []string {
	delimiters := []string{f.Reasoning.Start, f.Reasoning.End}
	for _, s := range f.Styles {
		delimiters = append(delimiters, s.Marker, s.AfterName.String(), s.Close.String())
		if s.Notation == Gemma {
			delimiters = append(delimiters, GemmaQuote)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(delimiters)))
}

// Write spells calls out, from their names and their arguments in the style's notation.
func (s Style) Write(names, arguments []string) string {
	calls := make([]string, len(names))
	for i, name := range names {
		calls[i] = s.BeforeName.String() + name + s.AfterName.String() + arguments[i] + s.Tail.String()
	}
	open, closing := s.Marker+s.Open.String(), s.Close.String()
	return open + strings.Join(calls, cmp.Or(s.Between.String(), closing+"\n"+open)) + closing
}
