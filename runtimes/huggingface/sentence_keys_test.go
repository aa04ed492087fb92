//go:build integration

package huggingface

import (
	"testing"

	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestTablesCoverSentenceTransformers(t *testing.T) {
	keystest.Covers(t, "testdata/encoders/sentence_keys.py", map[string]keys.Table{
		modulesFile: moduleEntryKeys, sentenceConfigFile: sentenceConfigKeys, "Transformer": transformerKeys, "Pooling": poolingKeys,
		"Dense": denseKeys, "Normalize": normalizeKeys, "LayerNorm": layerNormKeys, "Dropout": dropoutKeys,
	})
}
