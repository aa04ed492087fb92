package grammar

import (
	"encoding/json"
	"strconv"

	"github.com/ortserve/ortserve/v2/jsontree"
)

// derive makes a schema that the user did not write, on behalf of origin. Its
// tree may hold other schemas as a *value, and a set of types as such.
func (c *schemaCompiler) derive(origin *value, tree jsontree.Object) *value {
	before := c.values
	schema := (&value{parent: origin, isDerived: true}).place(tree, 0, &c.values)
	c.spend(32 * int(c.values-before))
	return schema
}

// not is the same schema each time, so that recursion through it ends.
func (c *schemaCompiler) not(schema *value) *value {
	if schema = schema.actual(); c.negated[schema] == nil {
		c.negated[schema] = c.derive(schema, has("not", schema))
	}
	return c.negated[schema]
}

func has(keyword string, tree any) jsontree.Object { return jsontree.Object{}.With(keyword, tree) }

func only(t types) jsontree.Object { return has("type", t) }

// allOf passes over a schema that is absent.
func allOf(parts ...*value) jsontree.Object {
	list := jsontree.Array{}
	for _, part := range parts {
		if part != nil {
			list = append(list, part)
		}
	}
	return has("allOf", list)
}

func requiring(names ...string) jsontree.Object {
	list := jsontree.Array{}
	for _, name := range names {
		list = append(list, name)
	}
	return has("required", list)
}

func integer(n int) json.Number { return json.Number(strconv.Itoa(n)) }
