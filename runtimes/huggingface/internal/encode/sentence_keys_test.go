//go:build integration

package encode

import (
	"testing"

	"github.com/ortserve/ortserve/runtimes/huggingface/internal/source"
	"github.com/ortserve/ortserve/runtimes/internal/keys"
	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestTablesCoverSentenceTransformers(t *testing.T) {
	keystest.Covers(t, "../../testdata/encoders/sentence_keys.py", map[string]keys.Table{
		source.ModulesFile: moduleEntryKeys, sentenceConfigFile: sentenceConfigKeys, "Transformer": transformerKeys, "Pooling": poolingKeys,
		"Dense": denseKeys, "Normalize": normalizeKeys, "LayerNorm": layerNormKeys, "Dropout": dropoutKeys, "LogitScore": logitScoreKeys,
	})
}
