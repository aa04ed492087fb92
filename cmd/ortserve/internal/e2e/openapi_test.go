package e2e

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
)

const documentPath = "/v2/docs/dataplane.json"

// apiDocument validates JSON against a server's OpenAPI document.
type apiDocument struct{ compiler *jsonschema.Compiler }

// loadDocument also gives a copy in which an object has no members but those that are listed.
func loadDocument(t *testing.T, server *servertest.Server) apiDocument {
	source, d := callAPI(t, server.URL+documentPath, nil).Body, apiDocument{jsonschema.NewCompiler()}
	for _, name := range []string{"mem:open", "mem:closed"} {
		parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
		require.NoError(t, err)
		if name == "mem:closed" {
			closeObjects(parsed)
		}
		require.NoError(t, d.compiler.AddResource(name, parsed))
	}
	return d
}

func closeObjects(value any) {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			closeObjects(item)
		}
	case map[string]any:
		for _, member := range v {
			closeObjects(member)
		}
		if v["properties"] != nil && v["additionalProperties"] == nil {
			v["additionalProperties"] = false
		}
	}
}

func (d apiDocument) schema(t *testing.T, document string, pointer ...string) *jsonschema.Schema {
	location := document + "#"
	for _, step := range pointer {
		location += "/" + url.PathEscape(strings.ReplaceAll(step, "/", "~1"))
	}
	schema, err := d.compiler.Compile(location)
	require.NoError(t, err)
	return schema
}

// checkCall requires a good request to be valid, and every member of its reply to be described. An empty body is a GET.
func (d apiDocument) checkCall(t *testing.T, path, body string, reply servertest.Reply) {
	method := "get"
	if body != "" {
		if method = "post"; reply.Status == http.StatusOK {
			validateJSON(t, d.schema(t, "mem:open", "paths", path, method, "requestBody", "content", "application/json", "schema"), body)
		}
	}
	d.checkReply(t, path, method, reply)
}

func (d apiDocument) checkReply(t *testing.T, path, method string, reply servertest.Reply) {
	status := "default"
	if reply.Status == http.StatusOK {
		status = "200"
	}
	schema := d.schema(t, "mem:closed", "paths", path, method, "responses", status, "content", reply.Header.Get("Content-Type"), "schema")
	for event := range strings.SplitSeq(strings.TrimSpace(reply.Body), "\n\n") {
		validateJSON(t, schema, regexp.MustCompile(`^(event: .*\n)?data: `).ReplaceAllString(event, ""))
	}
}

func validateJSON(t *testing.T, schema *jsonschema.Schema, text string) {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(strings.Replace(text, "[DONE]", `"[DONE]"`, 1)))
	require.NoError(t, err, text)
	assert.NoError(t, schema.Validate(value), "%s: %s", schema.Location, text)
}

func TestNoRouteIsMissingFromTheDocs(t *testing.T) {
	server := servertest.Start(t, "--log-level=debug", tinyModels+"llama")
	type operation struct {
		Summary, OperationID string
		RequestBody          any
		Responses            map[string]struct{ Content map[string]any }
	}
	document := apiValue[struct {
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]any }
	}](t, callAPI(t, server.URL+documentPath, nil))
	page, routes, operationIDs := callAPI(t, server.URL+"/v2/docs", nil).Body, registered(server, "rest"), map[string]bool{}
	for _, route := range routes {
		method, path, _ := strings.Cut(strings.ReplaceAll(route, ":.+}", "}"), " ")
		described := document.Paths[path][strings.ToLower(method)]
		require.NotEmpty(t, described.Summary, "describe %s in codecs/openapi", route)
		if !strings.HasSuffix(path, ":explain") {
			assert.NotEmpty(t, described.Responses["200"].Content, route)
			assert.Equal(t, method == http.MethodPost, described.RequestBody != nil, route)
		}
		assert.Contains(t, page, "<code>"+path+"</code>")
		operationIDs[described.OperationID] = true
	}
	assert.Len(t, operationIDs, len(routes))

	d := loadDocument(t, server)
	for name := range document.Components.Schemas {
		d.schema(t, "mem:open", "components", "schemas", name)
	}
	for _, reference := range regexp.MustCompile(`#/components/schemas/(\w+)`).FindAllStringSubmatch(callAPI(t, server.URL+documentPath, nil).Body, -1) {
		require.NotNil(t, document.Components.Schemas[reference[1]], reference[1])
	}
}
