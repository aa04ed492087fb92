package huggingface

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ortserve/ortserve/runtimes"
	"github.com/ortserve/ortserve/runtimes/internal/ort/orttest"
)

func TestABorrowedTokenizerKeepsItsOwnClass(t *testing.T) {
	borrowed := tiny("gpt2").edited(t, nil)
	require.NoError(t, os.Remove(borrowed.path(configFile)))
	const text = "Cafe\u0301" // Qwen2's class would compose the accent.
	want, err := load(t, tiny("gpt2")).Tokenize(t.Context(), text, false)
	require.NoError(t, err)
	got, err := loadOn(t, orttest.Host(t), runtimes.Spec{Files: tiny("qwen2"), Tokenizer: borrowed}).Tokenize(t.Context(), text, false)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}
