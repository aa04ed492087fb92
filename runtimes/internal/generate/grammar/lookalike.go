package grammar

import (
	"slices"
	"strings"
)

// lookalikes are the strings that, with no quotes, may be read as another type. Each is read as its sample is.
var lookalikes = []struct {
	sample, pattern string
	// value is what a word is read as.
	value  any
	isWord bool
}{
	{sample: "0", pattern: `^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?[ \t\r\n]*$`},
	{sample: "[]", pattern: `^\[`},
	{sample: "{}", pattern: `^\{`},
	{"true", `^(?:true|True)$`, true, true},
	{"false", `^(?:false|False)$`, false, true},
	{"null", `^(?:null|None)$`, nil, true},
}

// memberValue keeps a string with no quotes from being read as a value that was not held to the schemas.
// The name is empty for a member that the schema does not name.
func (c *schemaCompiler) memberValue(l *layout, name string, schemas []*value) nodeID {
	admitsText := func(k keywords) bool { return k.allowedTypes()&texts != 0 }
	if l.strings[0].mark != "" || c.isLenient() || !slices.ContainsFunc(c.conjunction(schemas), admitsText) {
		return c.rule(l.strings, schemas...)
	}
	// The reader searches the schema, and references may lead it through one part a thousand times.
	c.spend(c.size * min(c.size, 1000) / 256)
	isString := c.tool.StringTest(name)
	var misread []string
	for _, like := range lookalikes {
		if isString(like.sample) {
			continue
		}
		if !like.isWord || !c.accept(c.derive(c.root, has("const", like.value)).children[0], schemas...) {
			misread = append(misread, like.pattern)
		}
	}
	if len(misread) > 0 {
		schemas = append(schemas, c.derive(c.root, has("not", only(texts).With("pattern", strings.Join(misread, "|")))))
	}
	return c.rule(l.strings, schemas...)
}
