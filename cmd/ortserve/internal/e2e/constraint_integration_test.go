//go:build integration

package e2e

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/cmd/ortserve/internal/servertest"
	v2 "github.com/ortserve/ortserve/v2"
)

func compileSchema(t *testing.T, schema []byte) *jsonschema.Schema {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	require.NoError(t, compiler.AddResource("urn:schema", document))
	return compiler.MustCompile("urn:schema")
}

func TestSampledTextsFitPydanticSchemas(t *testing.T) {
	const samples = 10
	var cases []struct {
		Name, Task string
		Schema     json.RawMessage
	}
	readJSON(t, moduleRoot+"runtimes/internal/generate/grammar/testdata/pydantic.json", &cases)
	require.Len(t, cases, 20)

	var requests []*v2.InferRequest
	for i, c := range cases {
		requests = append(requests, textRequest("smol", v2.Parameters{
			"json_schema": string(c.Schema), "temperature": 0.8, "seed": i, "n": samples, "max_new_tokens": 200, "return_full_text": false,
		}, "<|im_start|>user\n"+c.Task+" Reply in JSON.<|im_end|>\n<|im_start|>assistant\n"))
	}
	server := servertest.Start(t, "smol=HuggingFaceTB/SmolLM2-135M-Instruct")
	finished := 0
	for i, reply := range inferAll(t, server.REST, len(requests), requests) {
		schema, reasons := compileSchema(t, cases[i].Schema), outputStrings(t, reply, "finish_reason")
		for n, text := range outputStrings(t, reply, "generated_text") {
			if reasons[n] != "eos_token" {
				t.Logf("%s did not finish: %q", cases[i].Name, text)
				continue
			}
			finished++
			instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
			require.NoError(t, err, text)
			assert.NoError(t, schema.Validate(instance), text)
		}
	}
	t.Logf("%d of %d finished", finished, samples*len(cases))
	assert.GreaterOrEqual(t, finished, samples*len(cases)*95/100)
}

func TestTGIGrammars(t *testing.T) {
	server := servertest.Start(t, "distilbert/distilgpt2")
	for grammar, want := range map[string]string{
		`{"type": "regex", "value": " \\d{4}\\."}`: `^ \d{4}\.$`,
		`{"type": "json", "value": {"properties": {"a": {"type": "null"}, "z": {"type": "boolean"}}, "required": ["z", "a"]}}`: `^\{\s*"z": ?(true|false),\s*"a": ?null\s*\}$`,
	} {
		body := `{"inputs": "It was built in", "parameters": {"max_new_tokens": 150, "grammar": ` + grammar + `}}`
		reply := apiValue[map[string]any](t, callAPI(t, server.URL+"/generate", body))
		assert.Regexp(t, want, reply["generated_text"], reply)
	}
}

func TestARealEncoderDecoderPicksAmongChoices(t *testing.T) {
	server := servertest.Start(t, "flan=google/flan-t5-small")
	const question = "\nIs this review positive or negative?"
	for _, beams := range []int{1, 4} {
		reply, err := server.GRPC.Infer(t.Context(), textRequest("flan", v2.Parameters{"choices": `["positive", "negative"]`, "num_beams": beams},
			"Review: I loved this film, it was wonderful."+question, "Review: A dull and awful film. I hated it."+question))
		require.NoError(t, err)
		assert.Equal(t, []string{"positive", "negative"}, outputStrings(t, reply, "generated_text"))
	}
}
