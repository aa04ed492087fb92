package parse

import (
	"cmp"
	"regexp"
	"strings"
)

// ResponseTemplate is what we read of transformers' description of a model's replies.
type ResponseTemplate struct {
	Fields map[string]responseField `json:"fields"`
}

type responseField struct {
	// Open and Close are each a text, or a list of them.
	Open          any    `json:"open"`
	Close         any    `json:"close"`
	OpenPattern   string `json:"open_pattern"`
	ClosePattern  string `json:"close_pattern"`
	Content       string `json:"content"`
	TransformEach bool   `json:"transform_each"`
}

// apply lets what is declared replace what was read from the chat template.
func (t *ResponseTemplate) apply(f *Format) {
	for _, name := range []string{"reasoning", "thinking", "reasoning_content"} {
		if tags := t.Fields[name].tags(); tags.Start != "" && tags.End != "" {
			f.Reasoning, f.Thinks = tags, true
		}
	}
	calls, isDeclared := t.Fields["tool_calls"]
	if !isDeclared {
		return
	}
	tags, notation := calls.tags(), calls.notation()
	for _, family := range families {
		usual := family.styles[0]
		opens := strings.HasPrefix(tags.Start, cmp.Or(usual.Marker, `{"name"`)) && usual.Notation == notation
		// Mistral has two formats behind one marker, which the template tells apart.
		if opens && family.Family == f.Family {
			return
		} else if opens && (usual.Between != "" || !calls.TransformEach) {
			f.Family, f.Styles = family.Family, family.styles
			return
		}
	}
	// The token that ends the turn is no part of a call.
	if tags.End == t.Fields["content"].tags().End {
		tags.End = ""
	}
	closing := Pattern(tags.End)
	if closing != "" {
		closing = "\n" + closing
	}
	switch isPlain := tags.Start != "" && !strings.Contains(calls.OpenPattern, "(?P<"); {
	case isPlain && calls.Content == "python-call-list":
		f.Styles = []Style{pythonList(tags.Start, closing)}
	case isPlain && notation == JSON && calls.TransformEach:
		f.Styles = []Style{objectList(tags.Start, "\n[", closing)}
	case isPlain && notation == JSON:
		f.Styles = []Style{object(tags.Start, "\n", closing)}
	default:
		f.Unread = true
	}
}

func (f responseField) notation() Notation {
	switch {
	case f.Content == "json" && strings.Contains(f.OpenPattern, "call:"):
		return Gemma
	case f.Content == "json":
		return JSON
	case strings.Contains(f.OpenPattern, "<function="):
		return XML
	default:
		return Python
	}
}

func (f responseField) tags() Tags {
	return Tags{delimiter(f.Open, f.OpenPattern), delimiter(f.Close, f.ClosePattern)}
}

var (
	// patternStart finds the text with which a regular expression starts, after any optional space.
	patternStart = regexp.MustCompile(`^(?:\\[sn][*?]|\(\?:)*((?:\\\W|[^\\.^$*+?()\[\]{}|])*)`)
	escaped      = regexp.MustCompile(`\\(.)`)
)

func delimiter(literal any, pattern string) string {
	if several, _ := literal.([]any); len(several) > 0 {
		literal = several[0]
	}
	text, _ := literal.(string)
	return strings.Trim(cmp.Or(text, escaped.ReplaceAllString(patternStart.FindStringSubmatch(pattern)[1], "$1")), spaces)
}
