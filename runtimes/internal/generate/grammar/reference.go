package grammar

import (
	"net/url"
	"strconv"
	"strings"
)

// draft is a version of JSON Schema.
type draft int

const (
	draft3    draft = 3
	draft4    draft = 4
	draft6    draft = 6
	draft7    draft = 7
	draft2019 draft = 2019
	draft2020 draft = 2020
)

func draftOf(root *value) draft {
	if uri := root.members["$schema"]; uri != nil {
		for name, d := range map[string]draft{"draft-03/": draft3, "draft-04/": draft4, "draft-06/": draft6, "draft-07/": draft7, "draft/2019-09/": draft2019} {
			if _, version, _ := strings.Cut(uri.text, "json-schema.org/"); strings.HasPrefix(version, name) {
				return d
			}
		}
	}
	return draft2020
}

// maxURIBytes keeps nested identifiers from adding up.
const maxURIBytes = 2 << 10

// index finds the identifiers that a $ref may name, and gives each schema the URI that its own start from.
func (c *schemaCompiler) index(v *value, base *url.URL) {
	id := v.members["$id"]
	if c.draft <= draft4 {
		id = v.members["id"]
	}
	if id != nil && id.kind == texts && (c.draft > draft7 || v.members["$ref"] == nil) {
		if uri, err := base.Parse(id.text); err == nil && len(uri.String()) <= maxURIBytes {
			c.identify(uri.String(), v)
			base = withFragment(uri, "")
		}
	}
	for _, name := range []string{"$anchor", "$dynamicAnchor"} {
		if anchor := v.members[name]; anchor != nil {
			c.identify(withFragment(base, anchor.text).String(), v)
		}
	}
	if v.base = base; v.parent == nil {
		c.identify(base.String(), v)
	}
	for _, child := range v.children {
		switch child.name {
		case "const", "enum", "default", "example", "examples":
		case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
			for _, schema := range child.children {
				c.index(schema, base)
			}
		default:
			c.index(child, base)
		}
	}
}

func (c *schemaCompiler) identify(uri string, v *value) {
	if c.spend(len(uri) / 4); c.identified[uri] == nil {
		c.identified[uri] = v
	}
}

func withFragment(uri *url.URL, fragment string) *url.URL {
	changed := *uri
	changed.Fragment, changed.RawFragment = fragment, ""
	return &changed
}

var pointerUnescaper = strings.NewReplacer("~0", "~", "~1", "/")

// resolve follows a $ref within the document.
func (c *schemaCompiler) resolve(ref *value) *value {
	owner := ref
	for owner.base == nil {
		owner = owner.parent
	}
	address, fragment, _ := strings.Cut(ref.string(), "#")
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	uri, err := owner.base.Parse(address)
	if err != nil || c.identified[uri.String()] == nil {
		ref.refuse("%s is another document, and none is fetched; put it under $defs", excerpt(ref.text))
	}
	c.spend(len(uri.String()) / 4)
	target := c.identified[withFragment(uri, fragment).String()]
	if strings.HasPrefix(fragment, "/") {
		// Many schemas give each part an id, and still point from the root.
		if target = c.identified[uri.String()].at(fragment); target == nil && address == "" {
			target = c.root.at(fragment)
		}
	}
	if target == nil {
		ref.refuse("the schema has nothing at %s", excerpt(ref.text))
	}
	return target
}

// at follows a JSON pointer, and is nil if that leads nowhere.
func (v *value) at(pointer string) *value {
	for step := range strings.SplitSeq(pointer[1:], "/") {
		if index, err := strconv.Atoi(step); err == nil && v.kind == arrays && index >= 0 && index < len(v.children) {
			v = v.children[index]
		} else if v = v.members[pointerUnescaper.Replace(step)]; v == nil {
			return nil
		}
	}
	return v
}
