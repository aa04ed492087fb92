package rest_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	v2 "github.com/ortserve/ortserve/v2"
	"github.com/ortserve/ortserve/v2/rest"
)

// schemas validates JSON against the parts of one OpenAPI document.
type schemas struct {
	t        *testing.T
	compiler *jsonschema.Compiler
}

func loadSchemas(t *testing.T, document string) schemas {
	var parsed any
	require.NoError(t, yaml.Unmarshal([]byte(document), &parsed))
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("mem:document", parsed))
	return schemas{t, compiler}
}

func (s schemas) validate(text string, pointer ...string) error {
	location := "mem:document#"
	for _, step := range pointer {
		location += "/" + url.PathEscape(strings.ReplaceAll(step, "/", "~1"))
	}
	schema, err := s.compiler.Compile(location)
	require.NoError(s.t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(s.t, err, text)
	return schema.Validate(value)
}

func (s schemas) require(name string, texts ...string) {
	require.NotEmpty(s.t, texts)
	for _, text := range texts {
		require.NoError(s.t, s.validate(text, "components", "schemas", name), text)
	}
}

const (
	documentPath = "/v2/docs/dataplane.json"
	detailedBody = `{"id":"7","text_input":"Hi","parameters":{"details":true,"colour":"red"}}`
)

type document struct {
	Paths map[string]map[string]struct{ OperationID string }
}

func TestEveryDocumentedRouteAnswersAsDocumented(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{})
	source := s.get(documentPath).body
	var api document
	require.NoError(t, json.Unmarshal([]byte(source), &api))
	require.Len(t, api.Paths, 30)
	documented, operationIDs := loadSchemas(t, source), map[string]bool{}

	for template, operations := range api.Paths {
		for method, operation := range operations {
			operationIDs[operation.OperationID] = true
			bodies := []string{""}
			switch {
			case strings.Contains(template, "/generate"):
				bodies = []string{detailedBody, inferBody}
			case method == "post":
				bodies = []string{inferBody}
			}
			for _, body := range bodies {
				if body != "" {
					require.NoError(t, documented.validate(body, "paths", template, method, "requestBody", "content", "application/json", "schema"))
				}
				for _, model := range []string{"writer", "echo", "absent"} {
					r := s.do(strings.ToUpper(method), strings.NewReplacer("{name}", model, "{version}", "1").Replace(template), strings.NewReader(body))
					require.True(t, r.status == http.StatusOK || model != "writer", "%s: %s", template, r.body)
					status, texts := "200", []string{r.body}
					mediaType, _, _ := strings.Cut(r.header.Get("Content-Type"), ";")
					switch {
					case r.status != http.StatusOK:
						status = "default"
					case mediaType == "text/event-stream":
						texts = r.events(t)
					case mediaType == "text/html":
						texts = []string{`"a page"`}
					}
					for _, text := range texts {
						assert.NoError(t, documented.validate(text, "paths", template, method, "responses", status, "content", mediaType, "schema"), text)
					}
				}
			}
		}
	}
	assert.Len(t, operationIDs, len(api.Paths))
}

func TestRareRepliesAreDocumented(t *testing.T) {
	s := serve(t, &fake{unready: true, stream: func(_ context.Context, _ *v2.InferRequest, send sender) error {
		_ = send(&v2.InferResponse{Outputs: []v2.Tensor{v2.NewTensor("y", []int64{2}, []float64{math.NaN(), math.Inf(1)})}})
		return errors.New("failed")
	}}, rest.Options{})
	documented := loadSchemas(t, s.get(documentPath).body)
	documented.require("InferEvent", s.post(inferPath+"_stream", inferBody).events(t)...)
	documented.require("Error", s.get("/v2/health/ready").body, s.get("/v2/models/loading/ready").body)
}

func TestDocumentHasTheParameters(t *testing.T) {
	s := serve(t, &fake{}, rest.Options{ParameterSchemas: map[string]any{
		"top_k": map[string]any{"type": "integer", "minimum": 0, "description": "Keep <k> tokens."},
	}})
	documented := loadSchemas(t, s.get(documentPath).body)
	documented.require("InferRequest", `{"parameters":{"top_k":5}}`)
	require.Error(t, documented.validate(`{"parameters":{"top_k":-5}}`, "components", "schemas", "InferRequest"))

	page := s.get("/v2/docs").body
	for _, part := range []string{`href="` + documentPath + `"`, "/v2/models/{name}/generate_stream", "top_k", "Keep &lt;k&gt; tokens."} {
		assert.Contains(t, page, part)
	}
}

func TestModelDocumentHasOnlyItsRoutes(t *testing.T) {
	var api document
	require.NoError(t, json.Unmarshal([]byte(serve(t, &fake{}, rest.Options{}).get("/v2/models/echo/versions/1/docs/dataplane.json").body), &api))
	assert.Contains(t, api.Paths, "/v2/models/echo/versions/1/infer")
	for path := range api.Paths {
		assert.True(t, strings.HasPrefix(path, "/v2/models/echo/versions/1"), path)
	}
}

func TestRepliesFollowTheSpecification(t *testing.T) {
	dir := os.Getenv("ORTSERVE_SPEC_DIR")
	if dir == "" {
		t.Skip("set ORTSERVE_SPEC_DIR to a folder with open_inference_rest.yaml and generate_rest.yaml")
	}
	load := func(name string) schemas {
		source, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		return loadSchemas(t, string(source))
	}
	s := serve(t, &fake{}, rest.Options{})

	core := load("open_inference_rest.yaml")
	core.require("metadata_server_response", s.get("/v2/").body)
	core.require("metadata_model_response", s.get("/v2/models/echo").body, s.get("/v2/models/writer").body)
	core.require("metadata_model_error_response", s.get("/v2/models/absent").body)
	core.require("inference_response", s.post(inferPath, inferBody).body, s.post(inferPath, `{"id":"7","parameters":{"a":1}}`).body)
	core.require("inference_response", s.post("/v2/models/writer/infer_stream", inferBody).events(t)...)
	core.require("inference_error_response", s.post(inferPath, "{").body)

	generate := load("generate_rest.yaml")
	for _, body := range []string{detailedBody, `{"text_input":"Hi"}`} {
		generate.require("GenerateRequest", body)
		generate.require("GenerateResponse", s.post(generatePath, body).body)
		generate.require("GenerateStreamResponse", s.post(generatePath+"_stream", body).events(t)...)
	}
	generate.require("GenerateErrorResponse", s.post(generatePath, "{}").body)
}
