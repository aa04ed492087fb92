package arch

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
)

func builtTypes() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(append(EncoderTypes(), VisionTypes()...), maps.Keys(generators())))))
}

// unbuiltType refuses a model_type for a use. It names the near types, or else all of them.
func unbuiltType(modelType, use string) error {
	built := builtTypes()
	if slices.Contains(built, modelType) {
		return fmt.Errorf("model_type %q is not supported %s", modelType, use)
	}
	near := slices.DeleteFunc(slices.Clone(built), func(other string) bool { return !isRelative(modelType, other) })
	if len(near) > 0 {
		return fmt.Errorf("model_type %.60q is not supported; the nearest that are, which compute otherwise, are %s", modelType, strings.Join(near, ", "))
	}
	return fmt.Errorf("model_type %.60q is not supported; the supported ones are %s", modelType, strings.Join(built, ", "))
}

// lineage is a type's name without its version or variant, as in "gemma" or "t5".
var lineage = regexp.MustCompile(`^.[0-9]?[a-z]{0,40}`)

// isRelative goes by names alone: mixtral is near mistral, and albert near bert.
func isRelative(modelType, built string) bool {
	modelType = strings.ToLower(modelType)
	given, known := lineage.FindString(modelType), lineage.FindString(built)
	const telling = 5
	return strings.Contains(modelType, known) || len(given) >= telling && edlib.OSADamerauLevenshteinDistance(given, known) <= 1
}
