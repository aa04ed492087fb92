package hubid

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestValid(t *testing.T) {
	for _, source := range []string{"org/name", "gpt2", "Qwen/Qwen2.5-0.5B", "a/b@v1.0", "a/b@refs/pr/1", "a/b@" + strings.Repeat("1", 40)} {
		assert.True(t, Valid(source), source)
	}
	for _, source := range []string{
		"", ".", "..", "./a", "../a", "/a/b", "a/b/c", "a/", "a b/c", "a--b/c", "a/b..c", "a/b.git", "model.onnx", "~/a",
		"https://huggingface.co/a/b", "a/b@", "a/b@../../x", "a/b@/x", "a/b@x\n", "a/b\n", "a/" + strings.Repeat("b", 97),
	} {
		assert.False(t, Valid(source), source)
	}
}
