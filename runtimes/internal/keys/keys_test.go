package keys

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var table = Table{
	Applied:  []string{"rope_scaling", "num_labels"},
	Harmless: []string{"attention_dropout"},
	Refused:  map[string][]string{"logit_scale": {"1"}, "clip_qkv": nil},
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		key     string
		value   any
		version any
		refusal string
	}{
		{key: "rope_scaling", value: "anything"},
		{key: "attention_dropout", value: 0.1, version: "99.0.0"},
		{key: "logit_scale", value: 1.0},
		{key: "clip_qkv", value: nil},
		{key: "_num_labels", value: 2, version: "99.0.0"},
		{key: "atention_dropout", value: 0.1},
		{key: "unsloth_fixed", value: true},
		{key: "unsloth_fixed", value: true, version: "4.57.6"},
		{key: "unsloth_fixed", value: true, version: Transformers.version + "0"},
		{key: "logit_scale", value: 0.5, refusal: "logit_scale: 0.5 is not supported"},
		{key: "clip_qkv", value: 8, refusal: "clip_qkv: 8 is not supported"},
		{key: "rope_scalling", value: 2, refusal: "did you mean rope_scaling?"},
		{key: "new_option", value: false, version: "5.100.0.dev0", refusal: "new_option: this key is unknown to transformers"},
	} {
		err := table.Check(map[string]any{c.key: c.value}, Transformers.At(c.version))
		if c.refusal == "" {
			assert.NoError(t, err, c.key)
		} else {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}

func TestWithGivesAKeyItsLaterFate(t *testing.T) {
	joined := table.With(Table{Applied: []string{"logit_scale"}, Refused: map[string][]string{"rope_scaling": nil}})
	assert.NoError(t, joined.Check(map[string]any{"logit_scale": 2}, Writer{}))
	assert.ErrorContains(t, joined.Check(map[string]any{"rope_scaling": 2}, Writer{}), "rope_scaling")
	assert.ErrorContains(t, table.Check(map[string]any{"logit_scale": 2}, Writer{}), "logit_scale")
}

func TestLibrariesAreThePinnedOnes(t *testing.T) {
	pins, err := os.ReadFile("../../../.ci/requirements/reference.txt")
	require.NoError(t, err)
	for _, library := range []Library{Transformers, SentenceTransformers, PEFT} {
		assert.Contains(t, strings.Fields(string(pins)), library.name+"=="+library.version)
	}
}
