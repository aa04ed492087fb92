package rest

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"html/template"
	"maps"
	"net/http"
	"strings"

	"github.com/ortserve/ortserve/v2/rest/internal/wire"
)

const (
	htmlType    = "text/html"
	protocolTag = "V2"
	// documentName is where MLServer has its OpenAPI document.
	documentName = "/dataplane.json"
)

var (
	//go:embed schemas.json
	schemasJSON []byte
	//go:embed docs.html
	docsHTML string

	docsTemplate = template.Must(template.New("docs").Parse(docsHTML))
)

type object = map[string]any

func (s *server) docsDocument(w http.ResponseWriter, r *http.Request) error {
	document, err := s.openAPI(r)
	if err != nil {
		return err
	}
	return writeJSON(w, r, http.StatusOK, document)
}

// docsPage needs no script from elsewhere, so it works with no network.
func (s *server) docsPage(w http.ResponseWriter, r *http.Request) error {
	document, err := s.openAPI(r)
	if err != nil {
		return err
	}
	var others map[string][]pageRow
	if name, _ := modelOf(r); name == "" {
		others = rowsByAPI(s.Routes)
	}
	var page bytes.Buffer
	err = docsTemplate.Execute(&page, object{
		"api": document, "protocol": protocolTag, "others": others, "link": r.URL.EscapedPath() + documentName, "parameters": s.ParameterSchemas,
	})
	if err == nil {
		writeCompressed(w, r, http.StatusOK, htmlType+"; charset=utf-8", page.Bytes())
	}
	return err
}

// openAPI describes the whole server, or only the model in r's path.
func (s *server) openAPI(r *http.Request) (object, error) {
	server, err := s.service.ServerMetadata(r.Context())
	if err != nil {
		return nil, err
	}
	title := server.Name
	name, version := modelOf(r)
	if name != "" {
		if _, err := s.service.ModelMetadata(r.Context(), name, version); err != nil {
			return nil, err
		}
		title += ": " + name
	}
	paths := object{}
	for _, e := range s.endpoints() {
		served := e.paths()
		if name != "" {
			action, ok := strings.CutPrefix(e.path, modelPath)
			if !ok {
				continue
			}
			served = []string{pathOfModel(name, version) + action}
		}
		for _, path := range served {
			paths[path] = object{strings.ToLower(e.method): e.operation(path)}
		}
	}
	var schemas object
	if err := json.Unmarshal(schemasJSON, &schemas); err != nil {
		return nil, err
	}
	if len(s.ParameterSchemas) > 0 {
		maps.Copy(schemas["RequestParameters"].(object)["properties"].(object), s.ParameterSchemas)
	}
	description := "The Open Inference Protocol (V2) over HTTP."
	if name == "" && len(s.Routes) > 0 {
		description = "The Open Inference Protocol (V2) over HTTP, and the APIs beside it."
		maps.Copy(schemas, s.Schemas)
		for _, route := range s.Routes {
			path := route.documentedPath()
			if paths[path] == nil {
				paths[path] = object{}
			}
			paths[path].(object)[strings.ToLower(route.Method)] = route.describe()
		}
	}
	return object{
		"openapi":    "3.1.0",
		"info":       object{"title": title, "version": server.Version, "description": description},
		"paths":      paths,
		"components": object{"schemas": schemas},
	}, nil
}

func (e endpoint) operation(path string) object {
	replies := object{
		"200":     object{"description": "Success", "content": content(cmp.Or(e.replyType, jsonType), e.reply)},
		"default": object{"description": "An error, or a health check's no", "content": content(jsonType, "Error")},
	}
	parameters := pathParameters(path)
	operation := object{"summary": e.summary, "tags": []string{protocolTag}, "operationId": operationID(path), "responses": replies}
	if e.request != "" {
		body := content(jsonType, e.request)
		operation["requestBody"] = object{"content": body}
		if e.request == "InferRequest" {
			body[binaryType] = object{}
			parameters = append(parameters, object{
				"name": wire.JSONLengthHeader, "in": "header", "schema": object{"type": "integer"},
				"description": "The size of the JSON, when binary tensor data follows it.",
			})
		}
	}
	if e.reply == "InferResponse" {
		replies["200"].(object)["content"].(object)[binaryType] = object{}
	}
	operation["parameters"] = parameters
	return operation
}

func operationID(path string) string {
	return strings.NewReplacer("/", "_", ".", "_", ":", "_", "{", "", "}", "").Replace(path[1:])
}

func content(mediaType, schema string) object {
	return object{mediaType: object{"schema": object{"$ref": "#/components/schemas/" + schema}}}
}
