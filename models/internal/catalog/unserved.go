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
	isAdapter := slices.Contains(names, "adapter_config.json") && !slices.Contains(names, "config.json")
	switch {
	case hasAny(".onnx", ".ort") || slices.Contains(names, runtimes.PythonHandler):
		return ""
	case isAdapter && slices.Contains(names, "modules.json"):
		return "a sentence-transformers model with a PEFT adapter in place of its weights: merge the adapter into the base model " +
			"that adapter_config.json names, with PEFT's merge_and_unload, save the whole model again, and serve that folder"
	case isAdapter:
		return "a PEFT adapter, not a whole model: merge it into the base model that adapter_config.json names, " +
			"with PEFT's merge_and_unload, save the model and its tokenizer with save_pretrained, and serve that folder"
	case hasAny(".gguf") && !hasAny(".safetensors", ".bin"):
		return "a model in GGUF, llama.cpp's format, which is not read here: serve the safetensors model that it was made from, " +
			"with --dtype int8 or int4 to quantize it"
	}
	return ""
}
