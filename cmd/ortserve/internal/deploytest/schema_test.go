//go:build integration && linux

package deploytest

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

func manifestFiles(t *testing.T) (files []string) {
	for _, platform := range []string{"kserve", "seldon-core-1", "seldon-core-2"} {
		found, err := filepath.Glob(checkout + "deploy/" + platform + "/*.yaml")
		require.NoError(t, err)
		require.NotEmpty(t, found)
		files = append(files, found...)
	}
	return files
}

func readYAML[T any](t *testing.T, file string) (value T) {
	data, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(data, &value), file)
	return value
}

// readCRDs returns each schema in dir by "GROUP/VERSION KIND".
func readCRDs(t *testing.T, dir string) map[string]*jsonschema.Schema {
	type definition struct {
		Kind string
		Spec struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Schema map[string]map[string]any
			}
		}
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.*_*.yaml"))
	require.NoError(t, err)
	schemas := map[string]*jsonschema.Schema{}
	for _, file := range files {
		crd := readYAML[definition](t, file)
		for _, version := range crd.Spec.Versions {
			schema := version.Schema["openAPIV3Schema"]
			refuseUnknownFields(schema)
			compiler := jsonschema.NewCompiler()
			compiler.DefaultDraft(jsonschema.Draft4)
			require.NoError(t, compiler.AddResource("crd.json", schema))
			schemas[crd.Spec.Group+"/"+version.Name+" "+crd.Spec.Names.Kind], err = compiler.Compile("crd.json")
			require.NoError(t, err, file)
		}
	}
	return schemas
}

// refuseUnknownFields is as strict as kubectl is.
func refuseUnknownFields(schema map[string]any) {
	properties, _ := schema["properties"].(map[string]any)
	if len(properties) > 0 && schema["x-kubernetes-preserve-unknown-fields"] != true {
		schema["additionalProperties"] = false
	}
	for _, property := range properties {
		refuseUnknownFields(property.(map[string]any))
	}
	if items, ok := schema["items"].(map[string]any); ok {
		refuseUnknownFields(items)
	}
}

// Seldon's manifests are checked too, if the folder holds their CRDs.
func TestManifestsFitTheirCRDs(t *testing.T) {
	dir := os.Getenv("ORTSERVE_SPEC_DIR")
	if dir == "" {
		t.Skip("set ORTSERVE_SPEC_DIR to a folder with KServe's CRDs")
	}
	schemas := readCRDs(t, dir)
	for _, file := range manifestFiles(t) {
		t.Run(strings.TrimPrefix(file, checkout), func(t *testing.T) {
			manifest := readYAML[map[string]any](t, file)
			kind := manifest["apiVersion"].(string) + " " + manifest["kind"].(string)
			if schemas[kind] == nil && strings.Contains(kind, "seldon.io") {
				t.Skip("this machine has no CRD of Seldon's for", kind)
			}
			require.Contains(t, schemas, kind)
			assert.NoError(t, schemas[kind].Validate(manifest))

			// The check can fail.
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			var misspelt map[string]any
			require.NoError(t, yaml.Unmarshal(bytes.Replace(text, []byte("\nspec:\n"), []byte("\nspec:\n  misspelt: 1\n"), 1), &misspelt))
			assert.ErrorContains(t, schemas[kind].Validate(misspelt), "misspelt")
		})
	}
}
