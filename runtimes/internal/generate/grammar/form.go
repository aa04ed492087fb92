package grammar

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/v2/jsontree"
)

// Form is a set of texts.
type Form interface {
	build(b *builder, next nodeID) nodeID
	// identify writes what tells it from every other form.
	identify(w io.Writer)
}

// Text is exactly this text, in which [Special] may stand for tokens.
type Text string

func (t Text) build(b *builder, next nodeID) nodeID { return b.markup(string(t), next) }
func (t Text) identify(w io.Writer)                 { _, _ = fmt.Fprintf(w, "text%q", t) }

// Sequence is each form after the other. An empty one is the empty text.
type Sequence []Form

func (s Sequence) build(b *builder, next nodeID) nodeID {
	for _, form := range slices.Backward(s) {
		next = form.build(b, next)
	}
	return next
}

func (s Sequence) identify(w io.Writer) { identifyAll(w, "sequence", s...) }

// Choice is any one of the forms.
type Choice []Form

func (c Choice) build(b *builder, next nodeID) nodeID {
	forks := make([]nodeID, len(c))
	for i, form := range c {
		forks[i] = form.build(b, next)
	}
	return b.either(forks...)
}

func (c Choice) identify(w io.Writer) { identifyAll(w, "choice", c...) }

// Repeat is a form any number of times, or never.
type Repeat struct{ Form Form }

func (r Repeat) build(b *builder, next nodeID) nodeID {
	rule, loop := r.Form.build(b, done), b.placeholder()
	b.define(loop, next, b.call(rule, loop))
	return loop
}

func (r Repeat) identify(w io.Writer) { identifyAll(w, "repeat", r.Form) }

// Share is form, compiled once however often the result is used.
func Share(form Form) Form { return &shared{form, identityOf(form)} }

type shared struct {
	form   Form
	digest [sha256.Size]byte
}

func (s *shared) build(b *builder, next nodeID) nodeID {
	return b.call(b.once(s, func() nodeID { return s.form.build(b, done) }), next)
}

func (s *shared) identify(w io.Writer) { _, _ = fmt.Fprintf(w, "shared%x", s.digest) }

func identityOf(form Form) [sha256.Size]byte {
	hash := sha256.New()
	form.identify(hash)
	return [sha256.Size]byte(hash.Sum(nil))
}

func identifyAll(w io.Writer, kind string, forms ...Form) {
	_, _ = fmt.Fprintf(w, "%s%d:", kind, len(forms))
	for _, form := range forms {
		form.identify(w)
	}
}

// Arguments is an object that fits a tool's schema, with its properties in any order.
type Arguments struct {
	Tool   string
	Schema jsontree.Object
	// Strict refuses what cannot be enforced. Otherwise that is left out and
	// reported, be it the whole schema.
	Strict   bool
	Notation Notation
	// StringTest tells which raw texts of a member will be read as strings. Only a StringEnd needs it.
	StringTest func(name string) func(text string) bool
}

func (a Arguments) build(b *builder, next nodeID) nodeID {
	return b.call(b.once(identityOf(a), func() nodeID { return a.rule(b) }), next)
}

func (a Arguments) rule(b *builder) nodeID {
	compile := func() nodeID { return b.compileSchema(a.Schema, &a) }
	if a.Strict {
		rule, err := b.attempt(b.limits, compile)
		if err != nil {
			refuse("the strict tool %s: %w", excerpt(a.Tool), err)
		}
		return rule
	}
	anyObject := func() nodeID { return b.compileSchema(nil, &a) }
	if b.isLoose {
		return b.once(a.Notation, anyObject)
	}
	// Half of all is kept for the strict tools, and half of the rest for the tools to come.
	share := limits{b.steps + (maxCompileSteps/2-b.steps)/2, len(b.nodes) + (maxNodes/2-len(b.nodes))/2}
	rule, err := b.attempt(share, compile)
	if err != nil {
		b.report.add(unenforced, fmt.Sprintf("the whole schema of %s (%v)", excerpt(a.Tool), err))
		return b.once(a.Notation, anyObject)
	}
	b.hasLenientSchemas = true
	return rule
}

func (a Arguments) identify(w io.Writer) {
	_, _ = fmt.Fprintf(w, "arguments%q%t%#v%s", a.Tool, a.Strict, a.Notation, jsontree.Text(a.Schema))
}

// loose is a whole form, in which a tool that is not strict takes any object.
type loose struct{ Form }

func (l loose) build(b *builder, next nodeID) nodeID {
	b.isLoose = true
	return l.Form.build(b, next)
}

func (l loose) identify(w io.Writer) { identifyAll(w, "loose", l.Form) }

// jsonValue has its properties in the schema's order, on which a model's reasoning may depend.
type jsonValue jsontree.Object

func (v jsonValue) build(b *builder, next nodeID) nodeID {
	return b.call(b.once(identityOf(v), func() nodeID { return b.compileSchema(jsontree.Object(v), nil) }), next)
}

func (v jsonValue) identify(w io.Writer) {
	_, _ = fmt.Fprintf(w, "json%s", jsontree.Text(jsontree.Object(v)))
}

type regularExpression string

func (r regularExpression) build(b *builder, next nodeID) nodeID {
	l, err := b.regex(string(r), asInGo)
	if err != nil {
		refuse("%w", err)
	}
	return b.call(b.text(l, uncounted, quoting{}), next)
}

func (r regularExpression) identify(w io.Writer) { _, _ = fmt.Fprintf(w, "regex%q", r) }

// Constraint is the texts that a request's constraint allows.
type Constraint struct{ codecs.Constraint }

func (c Constraint) build(b *builder, next nodeID) nodeID {
	_, form := formOf(c.Constraint)
	return form.build(b, next)
}

func (c Constraint) identify(w io.Writer) {
	_, form := formOf(c.Constraint)
	form.identify(w)
}

// Field is the parameter that set it.
func (c Constraint) Field() string {
	field, _ := formOf(c.Constraint)
	return field
}

// formOf also names the parameter that set the constraint.
func formOf(c codecs.Constraint) (field string, _ Form) {
	switch {
	case c.JSONSchema != nil:
		return "json_schema", jsonValue(c.JSONSchema)
	case len(c.Choices) > 0:
		choices := make(Choice, len(c.Choices))
		for i, choice := range c.Choices {
			choices[i] = Text(choice)
		}
		return "choices", choices
	default:
		return "regex", regularExpression(c.Regex)
	}
}
