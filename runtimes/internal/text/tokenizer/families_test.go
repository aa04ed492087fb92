//go:build long

package tokenizer

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ortserve/ortserve/runtimes/internal/keys/keystest"
)

func TestRealVocabulariesInEachFamilysFormMatchTransformers(t *testing.T) {
	const unpack = "import sys; sys.path.append('../../../../bench'); import peer_files; print(peer_files.llama_cpp_source())"
	root, source := t.TempDir(), strings.TrimSpace(string(keystest.Python(t, "reference", "-c", unpack)))
	keystest.Python(t, "reference", "testdata/families.py", root, source)
	assert.Equal(t, 7, compareSetUps(t, root))
}
