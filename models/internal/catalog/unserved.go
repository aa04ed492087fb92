package catalog

import (
	"path"
	"slices"
	"strings"

	"github.com/ortserve/ortserve/runtimes"
)

// Unserved says what files with these names are and what to serve in their
// place, if they are a well-known kind of model that no runtime loads.
func Unserved(names []string) string {
	hasAny := func(extensions ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(extensions, strings.ToLower(path.Ext(name))) })
	}
	switch {
	case hasAny(".onnx", ".ort") || slices.Contains(names, runtimes.PythonHandler):
		return ""
	case hasAny(".gguf") && !hasAny(".safetensors", ".bin"):
		return "a model in GGUF, llama.cpp's format, which is not read here: serve the safetensors model that it was made from, " +
			"with --dtype int8 or int4 to quantize it"
	}
	return ""
}
