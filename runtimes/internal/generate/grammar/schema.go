package grammar

import (
	"net/url"
	"slices"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// schemaCompiler turns a JSON Schema into rules. They make only values that the
// schema accepts, though not every way to write one.
//
// It takes a schema apart in three steps: keywordsOf reads it, alternatives
// multiplies out its references and unions, and cases settles its conditions.
type schemaCompiler struct {
	*builder
	root *value
	// size counts the root's values.
	size  int
	draft draft
	// tool is nil unless the values are a tool's arguments.
	tool     *Arguments
	notation Notation
	braces   *layout

	// values counts those placed so far.
	values     int64
	identified map[string]*value
	read       map[*value]keywords
	negated    map[*value]*value
	expanded   map[*value][]keywords
	expanding  map[*value]bool
	settled    map[string]*settlement
	rules      map[ruleKey]nodeID
}

type ruleKey struct {
	keywords string
	strings  quoting
}

// compileSchema gives a rule with at least one text.
func (b *builder) compileSchema(tree jsontree.Object, tool *Arguments) nodeID {
	size := jsontree.SizeOf(tree)
	b.spend(size.Bytes/8 + 8*size.Values)
	c := &schemaCompiler{
		builder: b, size: size.Values, tool: tool, identified: map[string]*value{}, read: map[*value]keywords{}, negated: map[*value]*value{},
		expanded: map[*value][]keywords{}, expanding: map[*value]bool{}, settled: map[string]*settlement{}, rules: map[ruleKey]nodeID{},
	}
	c.root = new(value).place(tree, 0, &c.values)
	if c.draft = draftOf(c.root); c.draft == draft3 {
		c.cannot(c.root.members["$schema"], "draft 3 is not supported; use draft 4 or later")
	}
	c.index(c.root, &url.URL{Scheme: "schema", Path: "/"})
	if tool != nil {
		c.notation = tool.Notation
	}
	c.braces = b.braces(c.notation)
	start := c.start()
	if b.prune(); !b.live[start] {
		refuse("no text can satisfy it")
	}
	return start
}

func (c *schemaCompiler) start() nodeID {
	if c.tool == nil {
		return c.rule(c.braces.strings, c.root)
	}
	object := c.derive(c.root, only(objects))
	if c.notation.List == (List{}) {
		return c.rule(c.braces.strings, c.root, object)
	}
	var forks []nodeID
	for _, k := range c.cases(c.root, object) {
		if literals, listed := c.literals(k); listed {
			for _, literal := range literals {
				forks = append(forks, c.constantObject(literal, c.list(c.notation), done))
			}
		} else if k.allowedTypes() == objects {
			forks = append(forks, c.object(k, c.list(c.notation)))
		}
	}
	return c.either(forks...)
}

// alternatives rewrites a schema as a plain choice, with no $ref, allOf, anyOf or oneOf at its top.
func (c *schemaCompiler) alternatives(schema *value) []keywords {
	schema = schema.actual()
	if known, ok := c.expanded[schema]; ok || schema.isFalse() {
		return known
	} else if c.expanding[schema] {
		schema.refuse("refers to itself with no array or object in between")
	}
	c.expanding[schema] = true
	var own keywords
	// Properties keep the order of the text, but a union's follow those that its branches share.
	var before, after, unions [][]keywords
	parts := &before
	for _, keyword := range c.keywordsOf(schema) {
		switch keyword.name {
		case "$ref":
			*parts = append(*parts, c.alternatives(keyword.referent))
		case "allOf":
			for _, part := range keyword.children {
				*parts = append(*parts, c.alternatives(part))
			}
		case "anyOf", "oneOf":
			unions = append(unions, c.branches(keyword))
		case "properties":
			own, parts = append(own, keyword), &after
		default:
			own = append(own, keyword)
		}
	}
	alternatives := []keywords{nil}
	for _, factor := range slices.Concat(before, [][]keywords{{own}}, after, unions) {
		alternatives = c.product(alternatives, factor)
	}
	for _, keyword := range own.all("unevaluatedProperties", "unevaluatedItems") {
		for _, k := range alternatives {
			scoped := c.derive(keyword, has(keyword.name, keyword)).children[0]
			k[slices.Index(k, keyword)], scoped.scope = scoped, k.without(keyword)
		}
	}
	c.expanded[schema] = alternatives
	return alternatives
}

func (c *schemaCompiler) branches(union *value) (all []keywords) {
	mayClash := union.name == "oneOf" && !c.listDistinctValues(union.children)
	for _, branch := range union.children {
		var alone keywords
		if mayClash {
			alone = c.derive(union, has(noOtherBranch, branch)).children
		}
		all = append(all, c.product(c.alternatives(branch), []keywords{alone})...)
	}
	return all
}

// listDistinctValues spares comparing each pair of branches where they only give an enum's values their titles.
func (c *schemaCompiler) listDistinctValues(branches []*value) bool {
	seen := map[string]bool{}
	for _, branch := range branches {
		for _, k := range c.alternatives(branch) {
			candidates, listed := c.candidates(k.binding())
			for _, v := range candidates {
				listed = listed && !seen[c.identity(v)]
				seen[c.identity(v)] = true
			}
			if c.spend(1 + len(k)); !listed {
				return false
			}
		}
	}
	return true
}

func (c *schemaCompiler) product(left, right []keywords) (all []keywords) {
	for _, a := range left {
		for _, b := range right {
			all = append(all, c.and(a, b))
		}
	}
	return all
}

func (c *schemaCompiler) and(a, b keywords) keywords {
	c.spend(8 + len(a) + len(b) + len(a)*len(b)/32)
	both := append(make(keywords, 0, len(a)+len(b)), a...)
	for _, keyword := range b {
		if !slices.Contains(a, keyword) {
			both = append(both, keyword)
		}
	}
	return both
}

// conjunction is the alternatives of what all the schemas accept.
func (c *schemaCompiler) conjunction(schemas []*value) []keywords {
	if len(schemas) == 1 {
		return c.alternatives(schemas[0])
	}
	all := []keywords{nil}
	for _, schema := range schemas {
		all = c.product(all, c.alternatives(schema))
	}
	return all
}

// rule makes the values that all the schemas accept.
func (c *schemaCompiler) rule(strings []quoting, schemas ...*value) nodeID {
	var forks []nodeID
	for _, k := range c.cases(schemas...) {
		c.spend(1 + len(k))
		key := ruleKey{k.key(), strings[0]}
		if _, known := c.rules[key]; !known {
			c.rules[key] = c.placeholder()
			c.define(c.rules[key], c.forks(k, strings)...)
		}
		forks = append(forks, c.rules[key])
	}
	return c.either(forks...)
}

func (c *schemaCompiler) forks(k keywords, strings []quoting) (forks []nodeID) {
	c.spend(k.size())
	if literals, listed := c.literals(k); listed {
		for _, literal := range literals {
			forks = append(forks, c.constant(literal, strings, done))
		}
		return forks
	}
	wanted, unlisted := k.intendedTypes(), map[string]bool{}
	for _, v := range c.unlisted(k) {
		// No rule makes all arrays or objects but one.
		if wanted &^= v.kind & (arrays | objects); v.kind&(nulls|booleans) != 0 {
			unlisted[v.text] = true
		}
	}
	for i, word := range []string{"null", "true", "false"} {
		if !unlisted[word] && (i == 0 && wanted&nulls != 0 || i > 0 && wanted&booleans != 0) {
			forks = append(forks, c.scalar(word, done))
		}
	}
	if wanted&numbers != 0 {
		forks = append(forks, c.number(k, wanted&numbers))
	}
	if wanted&texts != 0 {
		forks = append(forks, c.string(c.stringShape(k), strings))
	}
	if wanted&arrays != 0 {
		forks = append(forks, c.array(k))
	}
	if wanted&objects != 0 {
		forks = append(forks, c.object(k, c.braces))
	}
	return forks
}
