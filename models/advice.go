package models

import (
	"slices"

	"github.com/ortserve/ortserve/codecs"
	"github.com/ortserve/ortserve/runtimes"
	v2 "github.com/ortserve/ortserve/v2"
)

// missingFiles ends the refusal of a model that would fit a route's tasks, had
// its export not left files out. For any other model it is empty.
func missingFiles(info runtimes.Info, tasks []string) string {
	takesTokens := slices.ContainsFunc(info.Inputs, func(input v2.TensorMetadata) bool { return input.Name == "input_ids" })
	switch {
	case info.Task == "" && takesTokens:
		return "; to send it text, serve a folder that also has the original model's config.json, tokenizer.json and tokenizer_config.json"
	case info.Task == codecs.TaskFeatureExtraction && slices.Contains(tasks, codecs.TaskSentenceEmbeddings):
		return "; for embeddings, copy the original model's modules.json, the folders that it lists (such as 1_Pooling), " +
			"sentence_bert_config.json and config_sentence_transformers.json, or set --task sentence-embeddings for the mean of the hidden states"
	default:
		return ""
	}
}
