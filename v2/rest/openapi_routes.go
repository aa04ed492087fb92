package rest

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/v2/sse"
)

// Operation describes a [Route] in the OpenAPI document.
type Operation struct {
	Summary string
	// These name [Options.Schemas], or are empty. An Event is one of a stream.
	Request, Reply, Event, Error string
	// Form names the fields of a multipart body, in place of Request.
	Form string
	// Text says that the reply may be plain text.
	Text bool
}

// pathVariable may have a pattern after its name, which OpenAPI has no place for.
var pathVariable = regexp.MustCompile(`\{(\w+)[^}]*\}`)

func (r Route) documentedPath() string { return pathVariable.ReplaceAllString(r.Path, "{$1}") }

func (r Route) apiName() string { return cmp.Or(r.API.Name, "Other routes") }

func pathParameters(path string) []any {
	parameters := []any{}
	for _, variable := range pathVariable.FindAllStringSubmatch(path, -1) {
		parameters = append(parameters, object{"name": variable[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	return parameters
}

func (r Route) describe() object {
	o, path, success := r.Operation, r.documentedPath(), object{}
	for mediaType, schema := range map[string]string{jsonType: o.Reply, sse.ContentType: o.Event} {
		if schema != "" {
			success[mediaType] = content(mediaType, schema)[mediaType]
		}
	}
	if o.Text {
		success["text/plain"] = object{"schema": object{"type": "string"}}
	}
	failure := object{"description": "An error"}
	if o.Error != "" {
		failure["content"] = content(jsonType, o.Error)
	}
	operation := object{
		"summary": o.Summary, "tags": []string{r.apiName()}, "parameters": pathParameters(path),
		// One path may have several methods.
		"operationId": strings.TrimSuffix(strings.ToLower(r.Method)+"_"+operationID(path), "_"),
		"responses":   object{"200": object{"description": "Success", "content": success}, "default": failure},
	}
	if o.Request != "" {
		operation["requestBody"] = object{"required": true, "content": content(jsonType, o.Request)}
	} else if o.Form != "" {
		operation["requestBody"] = object{"required": true, "content": content("multipart/form-data", o.Form)}
	}
	return operation
}

// pageRow is one operation on the page, with every path that it is served at.
type pageRow struct {
	Method, Summary string
	Paths           []string
}

// rowsByAPI lists the routes for the page.
func rowsByAPI(routes []Route) map[string][]pageRow {
	byAPI := map[string][]pageRow{}
	for _, r := range routes {
		rows, summary := byAPI[r.apiName()], r.Operation.Summary
		i := slices.IndexFunc(rows, func(row pageRow) bool { return summary != "" && row.Summary == summary && row.Method == r.Method })
		if i < 0 {
			rows, i = append(rows, pageRow{Method: r.Method, Summary: summary}), len(rows)
		}
		rows[i].Paths, byAPI[r.apiName()] = append(rows[i].Paths, r.documentedPath()), rows
	}
	return byAPI
}
