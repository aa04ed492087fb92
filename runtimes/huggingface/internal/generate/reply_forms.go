package generate

import (
	"context"
	"strings"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes/internal/generate/grammar"
	"github.com/ortserve/ortserve/runtimes/internal/text/parse"
)

// compileReply gives r its grammars, and warns of what they leave unenforced.
func (g *Model) compileReply(ctx context.Context, r *reply, o *codecs.GenerateOptions, result *codecs.Result) (err error) {
	compile := func(field string, form grammar.Form) (*grammar.Grammar, error) {
		compiled, err := g.constraints.CompileForm(ctx, field, form, o.CacheSalt)
		if err == nil {
			result.Warnings = append(result.Warnings, compiled.Warnings()...)
		}
		return &compiled, err
	}
	if len(r.Tools) > 0 {
		r.calls, err = compile("tools", r.callsForm())
	}
	switch {
	case err != nil:
	case r.required:
		r.lead, err = compile("tools", r.leadForm(nil))
	case r.HasForm:
		answer := grammar.Constraint{Constraint: o.Constraint}
		if err = checkEndToken(o); err == nil {
			r.lead, err = compile(answer.Field(), r.leadForm(grammar.Choice{answer}))
		}
	}
	return err
}

// leadForm is one of the answers or the start of a call, after the tags of any reasoning.
func (r *reply) leadForm(answers grammar.Choice) grammar.Form {
	var names grammar.Choice
	for _, t := range r.Tools {
		names = append(names, grammar.Text(t.Name))
	}
	name := grammar.Share(names)
	for i, style := range r.Styles {
		if len(names) > 0 && (i == 0 || style.Marker != "") {
			answers = append(answers, grammar.Sequence{r.text(style.Marker), r.pattern(style.Open + style.BeforeName), name, r.pattern(style.AfterName)})
		}
	}
	if r.Reasoning.Start == "" {
		return answers
	}
	gap := grammar.Choice{grammar.Sequence{}, grammar.Text(" "), grammar.Text("\n"), grammar.Text("\n\n")}
	return grammar.Sequence{optional(grammar.Sequence{r.text(r.Reasoning.Start + r.Reasoning.End), gap, optional(r.text(r.Answer.Start))}), answers}
}

// callsForm is one block of calls.
func (r *reply) callsForm() grammar.Form {
	var blocks grammar.Choice
	// Styles with the same text after a name have the same notation.
	named := map[parse.Pattern]grammar.Form{}
	for _, style := range r.Styles {
		if named[style.AfterName] == nil {
			named[style.AfterName] = grammar.Share(r.namedArguments(style))
		}
		call := grammar.Sequence{r.pattern(style.BeforeName), named[style.AfterName], r.pattern(style.Tail)}
		block := grammar.Sequence{r.text(style.Marker), r.pattern(style.Open), call}
		if r.Several && style.Between != "" {
			block = append(block, grammar.Repeat{Form: grammar.Sequence{r.pattern(style.Between), call}})
		}
		blocks = append(blocks, append(block, r.pattern(style.Close)))
	}
	return blocks
}

// namedArguments is any tool's name, and then its own arguments.
func (r *reply) namedArguments(style parse.Style) (calls grammar.Choice) {
	afterName, notation := r.pattern(style.AfterName), r.notation(style.Notation)
	for _, t := range r.Tools {
		arguments := grammar.Arguments{Tool: t.Name, Schema: t.Parameters, Strict: t.Strict, Notation: notation}
		arguments.StringTest = func(name string) func(string) bool { return parse.StringTest(t.Parameters, name) }
		calls = append(calls, grammar.Sequence{grammar.Text(t.Name), afterName, arguments})
	}
	return calls
}

func (r *reply) notation(n parse.Notation) grammar.Notation {
	switch n {
	case parse.XML:
		return grammar.Notation{Python: true, List: grammar.List{
			BeforeName: parse.XMLBeforeName, AfterName: parse.XMLAfterName, AfterValue: parse.XMLAfterValue + "\n", StringEnd: parse.XMLAfterValue,
		}}
	case parse.Gemma:
		return grammar.Notation{Quote: r.marked(parse.GemmaQuote), BareKeys: true}
	case parse.Python:
		return grammar.Notation{Python: true, List: grammar.List{AfterName: "=", Between: ","}}
	default:
		return grammar.Notation{}
	}
}

// pattern lets the model leave out any of its whitespace.
func (r *reply) pattern(p parse.Pattern) (form grammar.Sequence) {
	for text := p.String(); ; {
		at := strings.IndexAny(text, " \n")
		if at < 0 {
			return append(form, r.text(text))
		}
		form, text = append(form, r.text(text[:at]), optional(grammar.Text(text[at:at+1]))), text[at+1:]
	}
}

func (r *reply) text(text string) grammar.Form { return grammar.Text(r.marked(text)) }

// marked has the grammar's names for the special tokens in text.
func (r *reply) marked(text string) string {
	for _, token := range r.delimiters {
		text = strings.ReplaceAll(text, token, grammar.Special(token))
	}
	return text
}

func optional(form grammar.Form) grammar.Form { return grammar.Choice{grammar.Sequence{}, form} }
