package params

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
)

var (
	labellingImages = []string{codecs.TaskImageClassification}
	matchingImages  = []string{codecs.TaskZeroShotImageClassification}
	embeddingImages = []string{codecs.TaskImageFeatureExtraction}
	perceiving      = slices.Concat(labellingImages, matchingImages, embeddingImages)
)

// Media has the parameters of the tasks that read images.
var Media = []Parameter{
	{
		Name: "top_k",
		kind: integerKind, bounds: "gte=1", Builtin: 5, Tasks: labellingImages,
		Description: "Returns this many labels, best first.",
	},
	{
		Name: "candidate_labels",
		kind: labelsKind, limit: limitPhrases, KeepsList: true, Tasks: matchingImages,
		Description: "The labels to score. Required. A lone string is split at its commas.",
	},
	{
		Name: "hypothesis_template",
		kind: stringKind, limit: limitTemplate, Builtin: "This is a photo of {}.", Tasks: matchingImages,
		Description: "The sentence that each label is put into, at {}.",
	},
	{
		Name: "pool",
		kind: booleanKind, Builtin: false, Tasks: embeddingImages,
		Description: "Has output give each image's one vector, and not one for each of its patches.",
	},
	{
		Name: "normalize",
		kind: booleanKind, Builtin: false, Tasks: embeddingImages,
		Description: "Scales each image's one vector to unit length.",
	},
}
