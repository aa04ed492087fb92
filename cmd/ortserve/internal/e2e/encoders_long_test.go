//go:build long

package e2e

import (
	"path"
	"testing"
)

func TestLargeEncodersMatchTheReference(t *testing.T) {
	for _, model := range []string{
		"FacebookAI/xlm-roberta-base", "facebook/bart-large-mnli", "sentence-transformers/all-mpnet-base-v2", "answerdotai/ModernBERT-base",
	} {
		t.Run(path.Base(model), func(t *testing.T) { checkEncoder(t, model, readEncoderCases(t, model)) })
	}
}
