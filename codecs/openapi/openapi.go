// Package openapi describes the APIs other than V2, for the document and the page at /v2/docs.
package openapi

import (
	"embed"
	"fmt"
	"maps"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/ortserve/ortserve/v2/rest"
)

//go:embed *.yaml
var files embed.FS

// description is what a file holds, and what all of them do together.
type description struct {
	// Routes go by "METHOD /path", without the prefixes that a route is also served under.
	Routes  map[string]rest.Operation
	Schemas map[string]any
}

var load = sync.OnceValue(func() description {
	all := description{map[string]rest.Operation{}, map[string]any{}}
	entries, _ := files.ReadDir(".") // They are in the binary.
	for _, entry := range entries {
		var one description
		text, _ := files.ReadFile(entry.Name())
		if err := yaml.Unmarshal(text, &one); err != nil {
			panic(fmt.Errorf("%s: %w", entry.Name(), err))
		}
		maps.Copy(all.Routes, one.Routes)
		maps.Copy(all.Schemas, one.Schemas)
	}
	return all
})

// Describe fills in the Operation of each route that it knows, and returns the schemas that those name.
func Describe(routes []rest.Route) (schemas map[string]any) {
	all := load()
	for i, route := range routes {
		path := strings.TrimPrefix(strings.TrimPrefix(route.Path, "/models/{name}"), "/openai")
		routes[i].Operation = all.Routes[route.Method+" /"+strings.TrimPrefix(path, "/")]
	}
	return maps.Clone(all.Schemas)
}
