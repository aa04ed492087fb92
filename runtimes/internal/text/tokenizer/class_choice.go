package tokenizer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// plainClass loads tokenizer.json as it is. Version 4 called it PreTrainedTokenizerFast.
const plainClass = "TokenizersBackend"

// modelConfig is what config.json says of the tokenizer.
type modelConfig struct {
	TokenizerClass string `json:"tokenizer_class"`
	ModelType      string `json:"model_type"`
	ModelName      any    `json:"model_name"`
	Version        any    `json:"transformers_version"`
}

// className chooses as AutoTokenizer does. saved is nil without a tokenizer.json.
func (c *config) className(saved *spec) string {
	declared := cmp.Or(c.TokenizerClass, c.model.TokenizerClass)
	declared = strings.TrimSuffix(strings.TrimSuffix(declared, "Fast"), "Tokenizer")
	registered := groupOf(modelTypesByClass, c.model.ModelType)
	modelName, _ := c.model.ModelName.(string)
	misnamed := listed(misnamingModelTypes, c.model.ModelType) || listed(misnamingModelTypes, modelName)
	switch {
	case declared == "":
		return cmp.Or(registered, plainClass)
	case c.hasOwnCode():
		return declared
	case registered == plainClass || registered != "" && misnamed:
		return registered
	case declared == "Llama" && !misnamed && saved.isByteLevel():
		return plainClass
	}
	return declared
}

// hasOwnCode reports whether auto_map names a Python class in the model's folder.
func (c *config) hasOwnCode() bool {
	byKind, isMap := c.AutoMap.(map[string]any)
	return isMap && byKind["AutoTokenizer"] != nil || !isMap && c.AutoMap != nil
}

func (c *config) chooseClass(saved *spec) error {
	name := c.className(saved)
	builder := cmp.Or(groupOf(aliasesByClass, name), name)
	class, implemented := classes[builder]
	const orAsSaved = "if its " + tokenizerFile + " gives the right tokens, set tokenizer_class to " + plainClass + " in " + configFile
	switch {
	case implemented:
	case listed(pythonClasses, name):
		return fmt.Errorf("tokenizer class %q is not supported: it runs steps that its files do not describe; %s", name+"Tokenizer", orAsSaved)
	case listed(rebuildingClasses, builder) && saved == nil:
		return fmt.Errorf("tokenizer class %q is supported only with a %s: load it in transformers, and call save_pretrained", name+"Tokenizer", tokenizerFile)
	case c.hasOwnCode() && !listed(rebuildingClasses, builder) && groupOf(modelTypesByClass, c.model.ModelType) == "":
		return fmt.Errorf("%s: auto_map: the tokenizer is Python code of the model's own, which is never run; remove auto_map and, %s", configFile, orAsSaved)
	default:
		class, builder = classes[plainClass], plainClass
	}
	c.class, c.name, c.typed = class, builder, listed(typedClasses, name)
	c.rebuilds = class.assemble != nil && (saved == nil || class.isPython || listed(rebuildingClasses, name) && !c.TrustRemoteCode)
	return nil
}

func listed(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// groupOf returns the key whose words include word, or "".
func groupOf(groups [][2]string, word string) string {
	for _, group := range groups {
		if listed(group[1], word) {
			return group[0]
		}
	}
	return ""
}
